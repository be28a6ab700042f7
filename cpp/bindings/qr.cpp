#include "bindings/bindings.hpp"
#include "qr/leverage.hpp"
#include "qr/lstsq.hpp"
#include "qr/many.hpp"
#include "qr/ols.hpp"
#include "qr/rank.hpp"

namespace lsq {
namespace {

// Small results are copied, which costs less than the capsule that lets NumPy own a large one.
template <typename Dense>
py::object give(Dense& values) {
  return values.size() < 1024 ? py::cast(values, py::return_value_policy::copy)
                              : py::cast(std::move(values));
}

py::tuple solve_lstsq(const py::array& a, const py::array& b, double rcond) {
  const auto a_view = dense_view(a), b_view = dense_view(b);
  Lstsq result = [&] {
    const Released released;
    return lstsq(*a_view, *b_view, rcond);
  }();
  py::object x = py::none();
  if (result.solved) {
    const std::vector<Index> shape =
        b.ndim() == 1 ? Indices{result.x.rows()} : Indices{result.x.rows(), result.x.cols()};
    Contiguous<double> array(shape);
    RowMajor::Map(array.mutable_data(), result.x.rows(), result.x.cols()) = result.x;
    x = std::move(array);
  }
  return py::make_tuple(x, give(result.rss), give(result.triangle));
}

py::tuple solve_ols(const Design& design, const Vector& precision, bool with_leverage) {
  Ols fit = [&] {
    const Released released;
    return ols(design, precision, with_leverage);
  }();
  return py::make_tuple(to_numpy(fit.kept), give(fit.shift), give(fit.scale), give(fit.noise),
                        give(fit.triangle), give(fit.inverse), give(fit.aliases), give(fit.params),
                        give(fit.unit_se), fit.level, fit.residual_norm, fit.perfect,
                        give(fit.residuals), give(fit.leverage));
}

auto solve_many(const Design& design, const Vector& precision, const Array2d& q,
                const Array2d& to_params, const Matrix& responses, double response_precision) {
  ManyFits fits = ols_many({design, precision, q, to_params}, responses, response_precision);
  const auto sizes = fits.extreme_sizes();
  return std::tuple(std::move(fits.params), std::move(fits.unit_se), std::move(fits.sigma2),
                    std::move(fits.rows), std::move(fits.df), sizes);
}

// The triangle of all columns, and their noise if `precision` is given.
std::pair<Array2d, Vector> triangle(Design design, double limit,
                                    const std::optional<Vector>& precision) {
  const Vector given = design.scale;
  const Factor found = factor(design, design.cols(), limit);
  Array2d r = found.triangle.entries().to_array();
  Vector noise = precision ? column_noise(design, found, *precision) : Vector::Zero(r.cols());
  for (Index j = 0; j < design.scale.size(); ++j) {
    const double wanted = given.size() ? given[j] : 1.0;
    if (design.scale[j] == wanted) continue;
    r.col(j) = r.col(j) / design.scale[j] * wanted;
    noise[j] = noise[j] / design.scale[j] * wanted;
  }
  return {std::move(r), std::move(noise)};
}

std::pair<Indices, Array2d> echelon(Array2d r, const Vector& noise) {
  const Index responses = r.cols() - r.rows();
  Echelon result = echelon_form(std::move(r), Vector::Zero(responses), noise);
  return {std::move(result.kept), std::move(result.rows)};
}

Vector leverage_given(const Design& design, const Array2d& r, const Indices& kept) {
  return leverage(design, Triangle(PanelMatrix::from(r), Vector()), kept);
}

}  // namespace

void bind_qr(py::module_& module) {
  module.def("lstsq", &solve_lstsq);
  module.def("ols", &solve_ols);
  module.def("ols_many", &solve_many, Unlocked());
  module.def("triangle", &triangle, "design"_a, "amplification_limit"_a = kRefinableAmplification,
             "precision"_a = py::none(), Unlocked());
  module.def("trapezoid", &trapezoid, Unlocked());
  module.def("echelon", &echelon, Unlocked());
  module.def("leverage", py::overload_cast<Design, const Vector&>(&leverage), Unlocked());
  module.def("leverage_given", &leverage_given, Unlocked());
}

}  // namespace lsq
