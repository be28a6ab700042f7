#include "bindings/bindings.hpp"
#include "runtime/limits.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

void run_tasks(Index count, const py::function& task) {
  const Released released;
  parallel_for(count, kInfinity, [&](Index i) {
    const py::gil_scoped_acquire acquire;
    task(i);
  });
}

}  // namespace

void poll_python(const char* stage, double fraction) {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  if (stage != nullptr) py::module_::import("lsq.runtime.progress").attr("report")(stage, fraction);
}

void bind_runtime(py::module_& module) {
  module.attr("level") = LSQ_LEVEL;
  module.attr("lanes") = kLanes;
  module.attr("compiler") = __VERSION__;
  module.attr("eigen_version") =
      py::make_tuple(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  module.def("thread_count", &thread_count);
  module.def("exchange_thread_count", &exchange_thread_count);
  module.def("checkpoint", [] { checkpoint(); }, Unlocked());
  module.def("require_memory", &require_memory);
  module.def("available_memory", &available_memory, "root"_a = "");
  module.def("cpu_quota", &cpu_quota, "root"_a = "");
  module.def("run_tasks", &run_tasks);

  py::class_<TraceEvent>(module, "TraceEvent", py::module_local())
      .def_property_readonly("kind", [](const TraceEvent& event) { return int{event.kind}; })
      .def_readonly("seconds", &TraceEvent::seconds)
      .def_readonly("object", &TraceEvent::object)
      .def_readonly("step", &TraceEvent::step)
      .def_property_readonly("file", [](const TraceEvent& event) { return event.loop.file; })
      .def_property_readonly("line", [](const TraceEvent& event) { return event.loop.line; });
  module.def("start_trace", &start_trace);
  module.def("stop_trace", &stop_trace);

  py::register_local_exception<NonFinite>(module, "NonFinite", PyExc_ValueError);
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const OutOfMemory& refusal) {
      py::set_error(PyExc_MemoryError, refusal.what());
    }
  });
}

}  // namespace lsq
