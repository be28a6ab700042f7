// Compressed sparse columns in someone else's memory, with sorted and distinct row indices.
// Only `sparse_transpose` and `sparse_rows_times` accept them in any order.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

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

  // Only a mostly filled column can have a mean far above its spread, so the others can be centred
  // implicitly without losing digits.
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

}  // namespace lsq
