// What the binding files share. A binding makes views, releases the GIL and makes one call.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "matrix/design.hpp"
#include "runtime/call.hpp"

namespace lsq {

namespace py = pybind11;
using namespace py::literals;

template <typename T>
using Contiguous = py::array_t<T, py::array::c_style>;

// Raises a pending Ctrl-C and reports progress. Takes the GIL itself.
void poll_python(const char* stage, double fraction);

// A call into the core: without the GIL, and open to interruption.
struct Released {
  py::gil_scoped_release release;
  Call call{poll_python};
};
using Unlocked = py::call_guard<Released>;

// A view of a 1-D or 2-D array of a type that DenseMatrix has, or of part of one.
using Subset = std::optional<Contiguous<Index>>;
std::unique_ptr<Matrix> dense_view(const py::array& array, const Subset& rows = {},
                                   const Subset& cols = {});

template <typename T>
std::span<const T> span_of(const std::optional<Contiguous<T>>& array) {
  return array ? std::span(array->data(), static_cast<std::size_t>(array->size()))
               : std::span<const T>();
}

template <typename T>
py::array_t<T> to_numpy(const std::vector<T>& values) {
  return py::array_t<T>(std::ssize(values), values.data());
}

void bind_runtime(py::module_& module);
void bind_matrix(py::module_& module);
void bind_ols(py::module_& module);
void bind_dense(py::module_& module);
void bind_mixed(py::module_& module);
void bind_genomics(py::module_& module);
void bind_lasso(py::module_& module);
void bind_absorb(py::module_& module);
void bind_scan(py::module_& module);
void bind_polygenic(py::module_& module);

}  // namespace lsq
