// Compressed sparse matrices in someone else's memory, with sorted and distinct indices.
//
// Products take time in proportion to the stored entries. A column is centred after its product,
// unless it is mostly filled; see `SparseMatrix::is_filled`.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

struct SparseArrays;

// Compressed columns.
class SparseMatrix final : public Matrix {
 public:
  SparseMatrix(Index rows, Indices starts, const std::int32_t* row_indices, const double* values)
      : Matrix(rows, std::ssize(starts) - 1),
        starts_(std::move(starts)),
        row_indices_(row_indices),
        values_(values) {}

  bool is_within_shape() const;

  void copy_tile(Range rows, Range cols, const TileTarget& target) const override;
  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override;
  double entry(Index i, Index j) const override;
  bool is_sparse() const override { return true; }
  double stored() const override { return static_cast<double>(starts_[cols()]); }
  double bytes() const override { return 12 * stored(); }

  Array2d times(const Vector& center, const ArrayView& b) const override;
  Array2d cross(const Vector& center, const ArrayView& v) const override;
  Gram gram(const GramOptions& options) const override;
  bool has_fast_gram() const override;

  SparseArrays transposed() const;

  // Only a mostly filled column can have a mean far above its standard deviation, so the others
  // can be centred after a product without losing digits.
  bool is_filled(Index j) const { return 2 * (starts_[j + 1] - starts_[j]) > rows(); }

  // The stored entries of a column, or of some of its rows.
  ColumnView column(Index j) const { return entries({starts_[j], starts_[j + 1]}); }
  ColumnView column(Index j, Range rows) const {
    return entries({find(rows.begin, j), find(rows.end, j)});
  }

  std::span<const std::int32_t> row_indices(Range cols) const {
    return {row_indices_ + starts_[cols.begin], row_indices_ + starts_[cols.end]};
  }

 private:
  ColumnView entries(Range at) const {
    return {
        {values_ + at.begin, static_cast<std::size_t>(at.size())}, row_indices_ + at.begin, true};
  }

  // The position of the first entry of column j at or below row i.
  Index find(Index i, Index j) const;

  Indices starts_;
  const std::int32_t* row_indices_;
  const double* values_;
};

// Compressed columns that own their memory.
struct SparseArrays {
  Index rows;
  Indices starts;
  Eigen::VectorXi row_indices;
  Vector values;

  SparseMatrix view() const { return {rows, starts, row_indices.data(), values.data()}; }
};

// Compressed rows, for a matrix that is multiplied once, as in a prediction. Anything that reads it
// more often should convert it to columns first.
class SparseRowMatrix final : public Matrix {
 public:
  explicit SparseRowMatrix(SparseMatrix transpose)
      : Matrix(transpose.cols(), transpose.rows()), transpose_(std::move(transpose)) {}

  void copy_tile(Range rows, Range cols, const TileTarget& target) const override;
  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override;
  double entry(Index i, Index j) const override { return transpose_.entry(j, i); }
  bool is_sparse() const override { return true; }
  bool is_row_major() const override { return true; }
  double stored() const override { return transpose_.stored(); }
  double bytes() const override { return transpose_.bytes(); }

  Array2d times(const Vector& center, const ArrayView& b) const override;

 private:
  SparseMatrix transpose_;
};

}  // namespace lsq
