#include "bindings/bindings.hpp"
#include "scan/logistic_scan.hpp"
#include "scan/mixed_scan.hpp"
#include "scan/range_watch.hpp"

namespace lsq {
namespace {

LogisticResults scan_binary(const Matrix& x, Vector y, Vector logits, Array2d basis,
                            const ArrayView& mixed_factor, double variance_ratio,
                            double inflation) {
  return logistic_scan(x, {std::move(y), std::move(logits), std::move(basis), mixed_factor,
                           variance_ratio, inflation});
}

}  // namespace

void bind_scan(py::module_& module) {
  py::class_<ScanResults>(module, "ScanResults", py::module_local())
      .def_readonly("mean", &ScanResults::mean)
      .def_readonly("n", &ScanResults::rows)
      .def_readonly("df", &ScanResults::df)
      .def_readonly("beta", &ScanResults::beta)
      .def_readonly("se", &ScanResults::se)
      .def_readonly("status", &ScanResults::status);
  py::class_<LogisticResults, ScanResults>(module, "LogisticResults", py::module_local())
      .def_readonly("log_p", &LogisticResults::log_p)
      .def_readonly("n_cases", &LogisticResults::cases);
  py::class_<RangeWatch, Matrix>(module, "RangeWatch", py::module_local())
      .def(py::init<const Matrix&>(), py::keep_alive<1, 2>())
      .def_property_readonly("saw_other_values", &RangeWatch::saw_other_values);
  py::class_<TraitGap>(module, "TraitGap", py::module_local())
      .def(py::init([](Index traits, const Counts& rows, const Matrix* x) {
             return TraitGap{traits, {rows.begin(), rows.end()}, x};
           }),
           py::keep_alive<1, 4>());
  module.def("linear_scan", &linear_scan, Unlocked());
  module.def("linear_scan_with_gaps", &linear_scan_with_gaps, Unlocked());
  module.def("mixed_model_scan", &mixed_model_scan, Unlocked());
  module.def("logistic_scan", &scan_binary, Unlocked());
}

}  // namespace lsq
