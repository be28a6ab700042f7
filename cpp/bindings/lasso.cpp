#include "bindings/bindings.hpp"
#include "lasso/solver.hpp"

namespace lsq {
namespace {

py::list solve(LassoSolver& solver, const Array2d& l1, const Array2d& l2, double tolerance,
               Index most_nonzero) {
  const auto paths = [&] {
    const Released released;
    return solver.solve(l1, l2, tolerance, most_nonzero);
  }();
  py::list result;
  for (const LassoSolutions& path : paths) {
    result.append(py::make_tuple(to_numpy(path.values), to_numpy(path.columns),
                                 to_numpy(path.starts), to_numpy(path.gaps)));
  }
  return result;
}

// Uses up `problems`.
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
  py::class_<LassoProblem>(module, "LassoProblem", py::module_local())
      .def(py::init<Vector, Array2d, Vector, Vector, Vector, Vector, Vector, Vector, Vector>());
  py::class_<Screen>(module, "Screen", py::module_local())
      .def_property_readonly("bytes", &Screen::bytes);
  module.def("screen", &make_screen, py::keep_alive<0, 1>(), Unlocked());
  py::class_<LassoSolver>(module, "LassoSolver", py::module_local())
      .def(py::init(&make_solver), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("l1_max", &LassoSolver::l1_max)
      .def("solve", &solve);
}

}  // namespace lsq
