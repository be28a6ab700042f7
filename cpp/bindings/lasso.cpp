#include "bindings/bindings.hpp"
#include "lasso/solver.hpp"

namespace lsq {
namespace {

using OptionalVector = std::optional<Vector>;

LassoProblem make_problem(Vector root_weights, Array2d basis, Vector y, Vector center, Vector scale,
                          Vector l1_factor, Vector l2_factor, const OptionalVector& imputed,
                          const OptionalVector& imputation_error,
                          std::optional<Likelihood> likelihood, bool positive) {
  return {.root_weights = std::move(root_weights),
          .basis = std::move(basis),
          .y = std::move(y),
          .center = std::move(center),
          .scale = std::move(scale),
          .l1_factor = std::move(l1_factor),
          .l2_factor = std::move(l2_factor),
          .imputed = imputed.value_or(Vector()),
          .imputation_error = imputation_error.value_or(Vector()),
          .likelihood = std::move(likelihood),
          .positive = positive};
}

Likelihood make_likelihood(const std::string& family, Vector y, Vector weights, Vector offset,
                           Vector null_fit, double unit) {
  return {.family = family_named(family),
          .y = std::move(y),
          .weights = std::move(weights),
          .offset = std::move(offset),
          .null_fit = std::move(null_fit),
          .unit = unit};
}

template <auto Field>
auto field_as_array(const LassoSolutions& solutions) {
  return to_numpy(solutions.*Field);
}

// Moves the arrays out of `problems`, which are left empty.
std::unique_ptr<LassoSolver> make_solver(const Matrix& x, const Screen& screen,
                                         const std::vector<LassoProblem*>& problems,
                                         double budget) {
  const Released released;
  std::vector<LassoProblem> owned;
  for (LassoProblem* problem : problems) owned.push_back(std::move(*problem));
  return std::make_unique<LassoSolver>(x, screen, std::move(owned), budget);
}

}  // namespace

void bind_lasso(py::module_& module) {
  py::register_local_exception<NotConverged>(module, "NotConverged", PyExc_ValueError);
  py::class_<Likelihood>(module, "LassoLikelihood", py::module_local())
      .def(py::init(&make_likelihood), py::kw_only(), "family"_a, "y"_a, "weights"_a, "offset"_a,
           "null_fit"_a, "unit"_a);
  py::class_<LassoProblem>(module, "LassoProblem", py::module_local())
      .def(py::init(&make_problem), py::kw_only(), "root_weights"_a, "basis"_a, "y"_a, "center"_a,
           "scale"_a, "l1_factor"_a, "l2_factor"_a, "imputed"_a = py::none(),
           "imputation_error"_a = py::none(), "likelihood"_a = py::none(), "positive"_a = false);
  py::class_<LassoSolutions>(module, "LassoSolutions", py::module_local())
      .def_property_readonly("values", &field_as_array<&LassoSolutions::values>)
      .def_property_readonly("columns", &field_as_array<&LassoSolutions::columns>)
      .def_property_readonly("starts", &field_as_array<&LassoSolutions::starts>)
      .def_property_readonly("gaps", &field_as_array<&LassoSolutions::gaps>)
      .def_property_readonly("along_basis", &field_as_array<&LassoSolutions::along_basis>);
  py::class_<Screen>(module, "Screen", py::module_local())
      .def_property_readonly("bytes", &Screen::bytes)
      .def_property_readonly("keeps_packed",
                             [](const Screen& screen) { return screen.calls() != nullptr; });
  module.def("packed_screen", &make_packed_screen, py::keep_alive<0, 1>(), Unlocked());
  module.def("screen", &make_screen, py::keep_alive<0, 1>(), Unlocked());
  py::class_<LassoSolver>(module, "LassoSolver", py::module_local())
      .def(py::init(&make_solver), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("l1_max", &LassoSolver::l1_max)
      .def("solve", &LassoSolver::solve, Unlocked());
}

}  // namespace lsq
