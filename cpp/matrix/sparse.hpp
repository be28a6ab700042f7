// Compressed sparse columns in someone else's memory, with sorted and distinct row indices.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

class SparseMatrix final : public Matrix {
 public:
  SparseMatrix(Index rows, Index cols, const Index* starts, const std::int32_t* row_indices,
               const double* values)
      : Matrix(rows, cols), starts_(starts), row_indices_(row_indices), values_(values) {}

  void copy_tile(Range rows, Range cols, const TileTarget& target) const override;
  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override;
  double entry(Index i, Index j) const override;
  bool is_sparse() const override { return true; }
  double stored() const override { return static_cast<double>(starts_[cols()]); }

 private:
  // The position of the first entry of column j at or below row i.
  Index find(Index i, Index j) const;

  const Index* starts_;
  const std::int32_t* row_indices_;
  const double* values_;
};

}  // namespace lsq
