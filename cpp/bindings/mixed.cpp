#include "bindings/bindings.hpp"
#include "mixed/optimizer.hpp"

namespace lsq {
namespace {

// The level of each row, the number of levels, and the columns.
using GivenTerm = std::tuple<Contiguous<Index>, Index, py::array_t<double, py::array::f_style>>;

// Holds the arrays that its terms are views of.
struct OwningEffects : RandomEffects {
  using RandomEffects::RandomEffects;
  std::vector<GivenTerm> arrays;
};

std::unique_ptr<OwningEffects> make_effects(std::vector<GivenTerm> given) {
  std::vector<RandomTerm> terms;
  for (const auto& [groups, levels, columns] : given) {
    terms.push_back({std::span(groups.data(), static_cast<std::size_t>(groups.size())), levels,
                     Array2d::Map(columns.data(), columns.shape(0), columns.shape(1))});
  }
  const Released released;
  auto effects = std::make_unique<OwningEffects>(std::move(terms));
  effects->arrays.swap(given);
  return effects;
}

std::unique_ptr<Criterion> make_criterion(OwningEffects& effects, const ArrayView& data,
                                          bool reml) {
  const Released released;
  return std::make_unique<Criterion>(effects, data, reml);
}

}  // namespace

void bind_mixed(py::module_& module) {
  py::class_<SparseCholesky>(module, "SparseCholesky", py::module_local())
      .def_static("of", py::overload_cast<const SparseMatrix&>(&SparseCholesky::of), Unlocked())
      .def_static("of", py::overload_cast<const ArrayView&>(&SparseCholesky::of), Unlocked())
      .def_static("flops_for", &SparseCholesky::flops_for, Unlocked())
      .def("solve", &SparseCholesky::solve, Unlocked());
  py::class_<OwningEffects>(module, "RandomEffects", py::module_local())
      .def(py::init(&make_effects))
      .def("factor", &RandomEffects::factor, Unlocked())
      .def("solve", &RandomEffects::solve, Unlocked())
      .def("scaled", &RandomEffects::scaled, Unlocked())
      .def("scaled_transposed", &RandomEffects::scaled, Unlocked())  // Λ is symmetric
      .def("cross", &RandomEffects::cross, Unlocked())
      .def("inverse_blocks", &RandomEffects::inverse_blocks, Unlocked());
  py::class_<Optimum>(module, "MixedOptimum", py::module_local())
      .def_readonly("factors", &Optimum::factors)
      .def_readonly("value", &Optimum::value)
      .def_readonly("triangle", &Optimum::triangle)
      .def_readonly("conditional_modes", &Optimum::conditional_modes)
      .def_readonly("residuals", &Optimum::residuals)
      .def_readonly("converged", &Optimum::converged)
      .def_readonly("singular", &Optimum::singular)
      .def_readonly("unbounded", &Optimum::unbounded)
      .def_readonly("starts", &Optimum::starts);
  py::class_<Curvature>(module, "MixedCurvature", py::module_local())
      .def_readonly("hessian", &Curvature::hessian)
      .def_readonly("steps", &Curvature::steps)
      .def_readonly("above", &Curvature::above)
      .def_readonly("below", &Curvature::below);
  py::class_<Criterion>(module, "MixedCriterion", py::module_local())
      .def(py::init(&make_criterion), "effects"_a, "data"_a.noconvert(), "reml"_a,
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("component_gram", &Criterion::component_gram, Unlocked())
      .def("minimize", &minimize, Unlocked())
      .def(
          "curvature",
          [](Criterion& criterion, const PerTerm& factors) {
            return criterion.curvature(criterion.coordinates(factors));
          },
          Unlocked());
}

}  // namespace lsq
