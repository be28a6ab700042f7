#include "bindings/bindings.hpp"
#include "dense/gram.hpp"
#include "matrix/bsplines.hpp"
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

// SciPy's index arrays have 32 or 64 bits.
Indices widened(const py::array& array) {
  const auto copy = [](const auto& typed) {
    return Indices(typed.data(), typed.data() + typed.size());
  };
  using Narrow = Contiguous<std::int32_t>;
  return Narrow::check_(array) ? copy(py::reinterpret_borrow<Narrow>(array))
                               : copy(Contiguous<Index>(array));
}

std::unique_ptr<SparseMatrix> sparse(Index rows, const py::array& starts,
                                     const Contiguous<std::int32_t>& row_indices,
                                     const Contiguous<double>& values) {
  Indices own = widened(starts);
  if (own.empty() || own[0] != 0 || !std::is_sorted(own.begin(), own.end()) ||
      own.back() > std::min(row_indices.size(), values.size())) {
    throw py::value_error(
        "the sparse matrix is damaged: its index pointers lie outside its entries");
  }
  auto x = std::make_unique<SparseMatrix>(rows, std::move(own), row_indices.data(), values.data());
  if (!x->is_within_shape())
    throw py::value_error("the sparse matrix is damaged: it has indices outside its shape");
  return x;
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

// The view for the first of the types that the array has, or null.
template <typename... Types>
std::unique_ptr<Matrix> view_among(const py::array& array, const Subset& rows, const Subset& cols) {
  std::unique_ptr<Matrix> view;
  (void)(... ||
         (py::array_t<Types>::check_(array) && (view = typed_view<Types>(array, rows, cols))));
  return view;
}

void require_size(Index size, Index expected) {
  if (size != expected) throw std::invalid_argument("an array does not match the matrix in shape");
}

using OptionalVector = std::optional<Vector>;

Vector per_column(const Matrix& x, const OptionalVector& given, double otherwise) {
  if (!given) return Vector::Constant(x.cols(), otherwise);
  require_size(given->size(), x.cols());
  return *given;
}

Array2d times_of(const Matrix& x, const ArrayView& b, const OptionalVector& center) {
  require_size(b.rows(), x.cols());
  return x.times(per_column(x, center, 0), b);
}

Array2d cross_of(const Matrix& x, const ArrayView& v, const OptionalVector& center) {
  require_size(v.rows(), x.rows());
  return x.cross(per_column(x, center, 0), v);
}

Gram gram_of(const Matrix& x, const OptionalVector& center, const OptionalVector& scale,
             const OptionalVector& weights, bool by_rows) {
  if (weights) require_size(weights->size(), x.rows());
  return x.gram(
      {per_column(x, center, 0), per_column(x, scale, 1), weights.value_or(Vector()), by_rows});
}

Vector norms_of(const Matrix& x, const OptionalVector& center) {
  return x.norms(per_column(x, center, 0));
}

auto moments_of(const Matrix& x, const std::optional<Array2d>& weights) {
  if (weights) require_size(weights->rows(), x.rows());
  ColumnMoments found = weights ? x.moments(*weights) : x.moments(Array2d::Ones(x.rows(), 1));
  return std::pair(std::move(found.mean), std::move(found.sd));
}

// In the order that SciPy's constructors take.
auto for_scipy(SparseArrays found) {
  return std::tuple(std::move(found.values), std::move(found.row_indices),
                    Counts(Counts::Map(found.starts.data(), std::ssize(found.starts))));
}

auto transposed(const SparseMatrix& x) { return for_scipy(x.transposed()); }

auto bsplines(const Vector& points, const Vector& knots, Index degree) {
  return for_scipy(bspline_matrix(points, knots, degree));
}

// Reads the same arrays as the compressed rows of the transpose.
std::unique_ptr<Matrix> as_rows(const SparseMatrix& x) {
  return std::make_unique<SparseRowMatrix>(x);
}

// For a result or a side array, which is too short to repay releasing the GIL.
double largest_in(const py::array& array) { return largest_entry(*dense_view(array)); }

// Evenly spaced entries, from at most `count` rows and columns.
Array2d lattice(const Matrix& x, Index count) {
  const Index down = 1 + x.rows() / count, across = 1 + x.cols() / count;
  return Array2d::NullaryExpr(ceil_div(x.rows(), down), ceil_div(x.cols(), across),
                              [&](Index i, Index j) { return x.entry(i * down, j * across); });
}

Array2d sums_by_group(const Design& a, const Vector& factors, const Subset& groups, Index count,
                      const Subset& starts) {
  const Released released;
  return group_sums(a, factors, span_of(groups), count, span_of(starts));
}

auto standardized(const Matrix& x, Index ddof) {
  Standardized found = standardize(x, ddof);
  return std::tuple(std::move(found.z), std::move(found.mean), std::move(found.scale));
}

}  // namespace

std::unique_ptr<Matrix> dense_view(const py::array& array, const Subset& rows, const Subset& cols) {
  const bool aligned = array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  if (aligned && (array.ndim() == 1 || array.ndim() == 2)) {
    auto view = view_among<double, float, std::int64_t, std::int32_t, std::int8_t, std::uint8_t>(
        array, rows, cols);
    if (view) return view;
  }
  throw py::type_error("expected an aligned 1-D or 2-D array of a type that the core reads");
}

void bind_matrix(py::module_& module) {
  py::class_<Matrix>(module, "Matrix", py::module_local())
      .def("moments", &moments_of, Unlocked())
      .def("times", &times_of, Unlocked())
      .def("cross", &cross_of, Unlocked())
      .def("gram", &gram_of, Unlocked())
      .def("has_fast_gram", &Matrix::has_fast_gram)
      .def("norms", &norms_of, "center"_a = py::none(), Unlocked())
      .def("largest", &largest_entry, Unlocked())
      .def("lattice", &lattice)
      .def("standardized", &standardized, Unlocked())
      .def("to_array", py::overload_cast<const Matrix&>(&materialize), Unlocked());
  py::class_<SparseMatrix, Matrix>(module, "Sparse", py::module_local())
      .def("transposed", &transposed, Unlocked())
      .def("as_rows", &as_rows, py::keep_alive<0, 1>());
  module.def("dense", &dense_view, "array"_a.noconvert(), "rows"_a.noconvert() = py::none(),
             "cols"_a.noconvert() = py::none(), py::keep_alive<0, 1>(), py::keep_alive<0, 3>(),
             py::keep_alive<0, 2>());
  module.def("sparse", &sparse, "rows"_a, "starts"_a, "row_indices"_a.noconvert(),
             "values"_a.noconvert(), py::keep_alive<0, 3>(), py::keep_alive<0, 4>());
  module.def("bspline_matrix", &bsplines, Unlocked());
  module.def("largest", &largest_in);
  module.def("group_sums", &sums_by_group, "a"_a, "factors"_a, "groups"_a, "count"_a,
             "starts"_a = py::none());
  py::class_<Design>(module, "Design", py::module_local())
      .def(py::init(&make_design), "blocks"_a, "intercept"_a = false, "shift"_a = py::none(),
           "scale"_a = py::none(), "weights"_a.noconvert() = py::none(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 6>())
      .def_property_readonly("shape", [](const Design& a) { return std::pair(a.rows(), a.cols()); })
      .def_readonly("shift", &Design::shift)
      .def("shift_to_data", &Design::shift_to_data)
      .def("transposed", &Design::transposed, py::keep_alive<0, 1>())
      .def("cross", &cross, Unlocked())
      .def(
          "times", [](const Design& a, const ArrayView& b) { return cross(a.transposed(), b); },
          Unlocked())
      .def("row_squares", &row_squares_of_product, Unlocked())
      .def("to_array", py::overload_cast<const Design&>(&materialize), Unlocked());
}

}  // namespace lsq
