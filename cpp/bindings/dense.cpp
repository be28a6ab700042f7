#include "bindings/bindings.hpp"
#include "dense/cholesky.hpp"
#include "dense/factor.hpp"
#include "dense/rounded_gram.hpp"
#include "genotypes/missing_products.hpp"
#include "glm/newton_pass.hpp"
#include "ols/rank.hpp"
#include "ridge/leave_one_out.hpp"

namespace lsq {
namespace {

// The triangle of all columns, without any scaling that the factorisation added to avoid overflow.
Array2d triangle(Design design, double limit) {
  const Vector given = design.scale;
  Array2d r = factor(design, design.cols(), limit).triangle.entries().to_array();
  for (Index j = 0; j < design.scale.size(); ++j) {
    const double wanted = given.size() ? given[j] : 1.0;
    if (design.scale[j] != wanted) r.col(j) = r.col(j) / design.scale[j] * wanted;
  }
  return r;
}

std::pair<Indices, Array2d> echelon(Array2d r, const Vector& noise) {
  const Index responses = r.cols() - r.rows();
  Echelon result = echelon_form(std::move(r), Vector::Zero(responses), noise);
  return {std::move(result.kept), std::move(result.rows)};
}

Gram gram_of(const Design& design) {
  Design scaled = design;
  Gram products = gram(scaled, design.cols());
  if (scaled.scale.size() != design.scale.size() || scaled.scale != design.scale) throw NonFinite();
  return products;
}

Gram gram_from(const ArrayView& symmetric) {
  Gram products(symmetric.rows(), symmetric.rows());
  products.set(symmetric);
  return products;
}

// Uses up `products`.
std::optional<RidgeFactor> factor_of(Gram& products, const Array2d& u, const Array2d& v,
                                     double lambda, double limit) {
  return ridge_factor(std::exchange(products, Gram(0, 0)), u, v, lambda, limit);
}

Array2d entries_of(const RidgeFactor& factor) { return factor.entries().to_array(); }

PanelMatrix inverted(const ArrayView& r) {
  return Triangle(PanelMatrix::from(r), Vector()).inverse_transposed();
}

Array2d inverse_transposed(const ArrayView& r) { return inverted(r).to_array(); }

Vector inverse_diagonal(const ArrayView& r) { return column_squares(inverted(r), r.rows()); }

LeaveOneOutSums leave_rows_out(const Design& design, const Vector& weights, Array2d transform,
                               Array2d shrinkage, Array2d effects, bool interpolates,
                               Vector least_divisors, Vector common_divisors) {
  return leave_one_out(design, weights,
                       {std::move(transform), std::move(shrinkage), std::move(effects),
                        interpolates, std::move(least_divisors), std::move(common_divisors)});
}

}  // namespace

void bind_dense(py::module_& module) {
  module.def("triangle", &triangle, "design"_a, "condition_limit"_a = kRefinableCondition,
             Unlocked());
  module.def("trapezoid", &trapezoid, Unlocked());
  module.def("echelon", &echelon, Unlocked());
  py::class_<RidgeFactor>(module, "Triangle", py::module_local())
      .def_readonly("condition", &RidgeFactor::condition)
      .def("to_array", &entries_of, Unlocked())
      .def("solve_normal", &Triangle::solve_normal, Unlocked());
  py::class_<Gram>(module, "Gram", py::module_local())
      .def_static("of", &gram_of, Unlocked())
      .def_static("from_array", &gram_from, Unlocked())
      .def("to_array", &Gram::symmetric, Unlocked())
      .def("diagonal", &Gram::diagonal)
      .def("factor", &factor_of, Unlocked());
  py::class_<RoundedGram>(module, "RoundedGram", py::module_local())
      .def_readonly("products", &RoundedGram::products)
      .def_readonly("sums", &RoundedGram::sums)
      .def_readonly("squares", &RoundedGram::squares);
  module.def("rounded_gram", &rounded_gram, Unlocked());
  module.attr("rounding_pays") = kRoundingPays;
  py::class_<MissingProducts>(module, "MissingProducts", py::module_local())
      .def_readonly("with_values", &MissingProducts::with_values)
      .def_readonly("with_missing", &MissingProducts::with_missing);
  module.def("missing_products", &missing_products, Unlocked());
  module.def("residual_pass", &residual_pass, Unlocked());
  module.def("inverse_transposed", &inverse_transposed, Unlocked());
  module.def("inverse_diagonal", &inverse_diagonal, Unlocked());
  py::class_<LeaveOneOutSums>(module, "LeaveOneOutSums", py::module_local())
      .def_readonly("errors", &LeaveOneOutSums::errors)
      .def_readonly("squares", &LeaveOneOutSums::squares)
      .def_readonly("weight", &LeaveOneOutSums::weight)
      .def_readonly("skipped", &LeaveOneOutSums::skipped);
  module.def("leave_one_out", &leave_rows_out, "design"_a, "weights"_a, py::kw_only(),
             "transform"_a, "shrinkage"_a, "effects"_a, "interpolates"_a, "least_divisors"_a,
             "common_divisors"_a, Unlocked());
}

}  // namespace lsq
