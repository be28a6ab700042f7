#include "bindings/bindings.hpp"
#include "polygenic/passes.hpp"

namespace lsq {

void bind_polygenic(py::module_& module) {
  py::class_<StandardizedCalls>(module, "StandardizedCalls", py::module_local())
      .def(py::init<const PackedMatrix&, Vector, Counts>(), py::keep_alive<1, 2>())
      .def("cross", &standardized_cross, Unlocked())
      .def("kinship_times", &kinship_times, Unlocked())
      .def("variational_pass", &variational_pass, Unlocked());
  py::class_<EffectPrior>(module, "EffectPrior", py::module_local())
      .def(py::init<double, double, double, double, double, Index>(), "share"_a, "large"_a,
           "small"_a, "noise"_a, "efficiency"_a, "left_out"_a);
  module.attr("SWEEP_BLOCK") = kSweepBlock;
}

}  // namespace lsq
