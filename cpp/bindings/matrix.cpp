#include "bindings/bindings.hpp"
#include "matrix/dense.hpp"
#include "matrix/moments.hpp"
#include "matrix/products.hpp"
#include "matrix/sparse.hpp"

namespace lsq {
namespace {

template <typename T>
std::unique_ptr<Matrix> typed_view(const py::array& array, const Subset& rows, const Subset& cols) {
  constexpr auto kSize = static_cast<Index>(sizeof(T));
  const bool matrix = array.ndim() == 2;
  return std::make_unique<DenseMatrix<T>>(
      static_cast<const T*>(array.data()), rows ? rows->size() : array.shape(0),
      cols     ? cols->size()
      : matrix ? array.shape(1)
               : 1,
      array.strides(0) / kSize, matrix ? array.strides(1) / kSize : 0,
      rows ? rows->data() : nullptr, cols ? cols->data() : nullptr);
}

std::unique_ptr<Matrix> sparse(Index rows, const Contiguous<Index>& starts,
                               const Contiguous<std::int32_t>& row_indices,
                               const Contiguous<double>& values) {
  return std::make_unique<SparseMatrix>(rows, starts.size() - 1, starts.data(), row_indices.data(),
                                        values.data());
}

Design make_design(const py::tuple& blocks, bool intercept, const std::optional<Vector>& shift,
                   const std::optional<Vector>& scale,
                   const std::optional<Contiguous<double>>& weights) {
  Design design(blocks.cast<std::vector<const Matrix*>>(), intercept);
  design.shift = shift.value_or(Vector());
  design.scale = scale.value_or(Vector());
  if ((shift && shift->size() != design.cols()) || (scale && scale->size() != design.cols()) ||
      (weights && weights->size() != design.rows())) {
    throw py::value_error("a shift, scale or weight vector does not match the design");
  }
  design.set_weights(span_of(weights));
  return design;
}

// One column of means and of standard deviations for each column of weights, in one pass.
std::pair<Array2d, Array2d> column_moments(const Matrix& matrix, const Array2d& weights) {
  if (weights.rows() != matrix.rows()) throw std::invalid_argument("one weight per row is needed");
  std::vector<RowWeights> sets;
  for (const auto column : weights.colwise()) sets.emplace_back(column);
  Array2d mean(matrix.cols(), weights.cols()), sd(matrix.cols(), weights.cols());
  matrix.for_each_column([&](Index j, ColumnView column) {
    for (Index s = 0; s < weights.cols(); ++s) {
      const Moments found = moments(column, sets[s]);
      mean(j, s) = found.mean;
      sd(j, s) = found.sd;
    }
  });
  return {std::move(mean), std::move(sd)};
}

}  // namespace

std::unique_ptr<Matrix> dense_view(const py::array& array, const Subset& rows, const Subset& cols) {
  const bool aligned = array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  if (aligned && (array.ndim() == 1 || array.ndim() == 2)) {
    if (py::array_t<double>::check_(array)) return typed_view<double>(array, rows, cols);
    if (py::array_t<float>::check_(array)) return typed_view<float>(array, rows, cols);
    if (py::array_t<std::int8_t>::check_(array)) return typed_view<std::int8_t>(array, rows, cols);
    if (py::array_t<std::uint8_t>::check_(array))
      return typed_view<std::uint8_t>(array, rows, cols);
  }
  throw py::type_error("expected an aligned 1-D or 2-D array of float64, float32, int8 or uint8");
}

void bind_matrix(py::module_& module) {
  py::class_<Matrix>(module, "Matrix", py::module_local())
      .def("moments", &column_moments, Unlocked());
  module.def("dense", &dense_view, "array"_a.noconvert(), "rows"_a.noconvert() = py::none(),
             "cols"_a.noconvert() = py::none(), py::keep_alive<0, 1>(), py::keep_alive<0, 3>(),
             py::keep_alive<0, 2>());
  module.def("sparse", &sparse, "rows"_a, "starts"_a.noconvert(), "row_indices"_a.noconvert(),
             "values"_a.noconvert(), py::keep_alive<0, 2>(), py::keep_alive<0, 3>(),
             py::keep_alive<0, 4>());

  module.def("group_sums", [](const Design& a, const Vector& factors,
                              const Contiguous<Index>& groups, Index count) {
    const std::span labels(groups.data(), static_cast<std::size_t>(groups.size()));
    const Released released;
    return group_sums(a, factors, labels, count);
  });

  py::class_<Design>(module, "Design", py::module_local())
      .def(py::init(&make_design), "blocks"_a, "intercept"_a = false, "shift"_a = py::none(),
           "scale"_a = py::none(), "weights"_a.noconvert() = py::none(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 6>())
      .def_property_readonly("shape", [](const Design& a) { return std::pair(a.rows(), a.cols()); })
      .def_readonly("shift", &Design::shift)
      .def_property_readonly("scale",
                             [](const Design& a) -> Vector {
                               return a.scale.size() ? a.scale : Vector::Ones(a.cols());
                             })
      .def("shift_to_data", &Design::shift_to_data)
      .def("transposed", &Design::transposed, py::keep_alive<0, 1>())
      .def("cross", &cross, Unlocked())
      .def(
          "times", [](const Design& a, const Array2d& b) { return cross(a.transposed(), b); },
          Unlocked())
      .def(
          "rows",
          [](const Design& a, Index begin, Index end) {
            return materialize(a, {std::clamp<Index>(begin, 0, a.rows()), std::min(end, a.rows())});
          },
          Unlocked());
}

}  // namespace lsq
