// A strided array in someone else's memory, or a subset of its rows and columns.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

// T is one of the types that dense.cpp lists. Strides count elements and may be zero or negative.
template <typename T>
class DenseMatrix final : public Matrix {
 public:
  // With `row_subset`, row i is the array's row row_subset[i]; columns likewise.
  DenseMatrix(const T* data, Index rows, Index cols, Index row_stride, Index col_stride,
              const Index* row_subset = nullptr, const Index* col_subset = nullptr)
      : Matrix(rows, cols),
        data_(data),
        row_stride_(row_stride),
        col_stride_(col_stride),
        row_subset_(row_subset),
        col_subset_(col_subset) {}

  void copy_tile(Range rows, Range cols, const TileTarget& target) const override;
  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override;
  double entry(Index i, Index j) const override { return row(i)[column_offset(j)]; }
  bool is_sparse() const override { return false; }
  bool is_row_major() const override {
    return cols() > 1 && std::abs(col_stride_) < std::abs(row_stride_);
  }
  double stored() const override { return static_cast<double>(rows()) * cols(); }
  double bytes() const override { return sizeof(T) * stored(); }

  Array2d times(const Vector& center, const ArrayView& b) const override;
  Array2d cross(const Vector& center, const ArrayView& v) const override;
  ColumnMoments moments(const Array2d& weights) const override;
  std::optional<Lines> lines() const override;

 private:
  const T* row(Index i) const { return data_ + (row_subset_ ? row_subset_[i] : i) * row_stride_; }
  Index column_offset(Index j) const { return (col_subset_ ? col_subset_[j] : j) * col_stride_; }

  const T* data_;
  Index row_stride_;
  Index col_stride_;
  const Index* row_subset_;
  const Index* col_subset_;
};

}  // namespace lsq
