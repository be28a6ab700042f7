#include "bindings/bindings.hpp"
#include "mixed/random_effects.hpp"

namespace lsq {
namespace {

std::unique_ptr<RandomEffects> make_effects(std::vector<std::tuple<Counts, Index, Array2d>> given) {
  const Released released;
  std::vector<RandomTerm> terms;
  for (auto& [groups, levels, columns] : given)
    terms.push_back({std::move(groups), levels, std::move(columns)});
  return std::make_unique<RandomEffects>(terms);
}

}  // namespace

void bind_mixed(py::module_& module) {
  py::class_<SparseCholesky>(module, "SparseCholesky", py::module_local())
      .def_static("of_identity_plus", &SparseCholesky::of_identity_plus, Unlocked())
      .def("solve", &SparseCholesky::solve, Unlocked());
  py::class_<RandomEffects>(module, "RandomEffects", py::module_local())
      .def(py::init(&make_effects))
      .def("factor", &RandomEffects::factor, Unlocked())
      .def("solve", &RandomEffects::solve, Unlocked())
      .def("scaled", &RandomEffects::scaled, Unlocked())
      .def("gram_times", &RandomEffects::gram_times, Unlocked())
      .def("log_determinant_gradient", &RandomEffects::log_determinant_gradient, Unlocked())
      .def("inverse_blocks", &RandomEffects::inverse_blocks, Unlocked());
}

}  // namespace lsq
