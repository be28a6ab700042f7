// A sparse column is centred after its product; see `SparseMatrix::visit_columns` for why it may
// be.
#include "matrix/centred_products.hpp"

#include "matrix/columns.hpp"
#include "matrix/packed.hpp"
#include "matrix/products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

Design centred(const Matrix& x, const Vector& center) {
  Design design({&x}, false);
  design.shift = center;
  return design;
}

Vector deviations(ColumnView column, double center) {
  return Vector::Map(column.values.data(), column.size()).array() - center;
}

RowMajor times_columns(const Matrix& x, const Vector& center, const RowMajor& b, Range columns) {
  const Index n = x.rows(), width = b.cols();
  RowMajor result = RowMajor::Zero(n, width);
  Eigen::RowVectorXd offset = Eigen::RowVectorXd::Zero(width);
  x.visit_columns(indices(columns), [&](Index c, ColumnView column) {
    const Index j = columns.begin + c;
    if (column.sparse) {
      offset += center[j] * b.row(j);
      if (width == 1) return sparse_axpy(b(j, 0), column, result.data());
      for (Index k = 0; k < column.size(); ++k)
        result.row(column.rows[k]) += column.values[k] * b.row(j);
    } else if (width == 1) {
      Vector::Map(result.data(), n).array() +=
          (Vector::Map(column.values.data(), n).array() - center[j]) * b(j, 0);
    } else {
      result.noalias() += deviations(column, center[j]) * b.row(j);
    }
    if (c % 256 == 0) checkpoint();
  });
  if (width == 1) {
    result.array() -= offset[0];
  } else {
    result.rowwise() -= offset;
  }
  return result;
}

}  // namespace

Array2d centred_times(const Matrix& x, const Vector& center, const Array2d& b) {
  if (b.rows() != x.cols()) throw std::invalid_argument("the shapes of a product do not match");
  if (const auto lines = x.lines(); lines && b.cols() == 1)
    return sweep_product(*lines, center, b, false);
  const bool packed = dynamic_cast<const PackedMatrix*>(&x) != nullptr;
  if (!x.is_sparse() && !(packed && b.cols() == 1))
    return cross(centred(x, center).transposed(), b);
  // Each block of columns fills a result of its own, so it must hold many entries per row.
  const double per_row = x.stored() / (x.rows() + 1024);
  const Index blocks = std::clamp<Index>(static_cast<Index>(per_row / 16), 1, 16);
  require_memory(8.0 * (blocks + 1) * x.rows() * b.cols());
  const RowMajor factors = b;
  return parallel_sum(blocks, 8 * x.stored() * b.cols(), [&](Index block) {
    return times_columns(x, center, factors,
                         {x.cols() * block / blocks, x.cols() * (block + 1) / blocks});
  });
}

Array2d centred_cross(const Matrix& x, const Vector& center, const Array2d& v) {
  if (v.rows() != x.rows()) throw std::invalid_argument("the shapes of a product do not match");
  if (const auto lines = x.lines(); lines && v.cols() == 1)
    return sweep_product(*lines, center, v, true);
  if (!x.is_sparse()) return cross(centred(x, center), v);
  const RowMajor by_rows = v;
  const Eigen::RowVectorXd sums = v.colwise().sum();
  Array2d result = checked_array(x.cols(), v.cols());
  x.for_each_column([&](Index j, ColumnView column) {
    if (!column.sparse) {
      result.row(j) = deviations(column, center[j]).transpose().lazyProduct(v);
    } else if (v.cols() == 1) {
      result(j, 0) = sparse_dot(column, v.data()) - center[j] * sums[0];
    } else {
      Eigen::RowVectorXd row = -center[j] * sums;
      for (Index k = 0; k < column.size(); ++k)
        row += column.values[k] * by_rows.row(column.rows[k]);
      result.row(j) = row;
    }
  });
  return result;
}

}  // namespace lsq
