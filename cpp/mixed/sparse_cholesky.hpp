// The Cholesky factor of a sparse matrix whose last columns fill in, and its selected inverse.
//
// Nested groupings keep the factor sparse to the end. Crossed ones leave a dense tail once the
// largest is eliminated, and that tail goes to the blocked dense kernels. The pattern is analysed
// once, and each factorisation reuses it.
#pragma once

#include <span>

#include "dense/gram.hpp"
#include "matrix/sparse.hpp"

namespace lsq {

class SparseCholesky {
 public:
  // An entry's place: in the sparse columns if `column` is negative, and otherwise in the tail.
  struct Place {
    std::int32_t row;
    std::int32_t column;
  };
  using Entry = std::pair<std::int32_t, std::int32_t>;

  // `entries` holds the off-diagonal pattern, in either half. With `reorder`, the elimination
  // follows an approximate minimum degree order, and otherwise the given one.
  SparseCholesky(Index size, const std::vector<Entry>& entries, bool reorder);

  // The factor of I + A, for a positive semi-definite A.
  static SparseCholesky of_identity_plus(const SparseMatrix& a);

  Place place(Index i, Index j) const;

  // The matrix is written through `at`, between `set_identity` and `factor`. After `invert`, `at`
  // reads the entries of its inverse instead.
  void set_identity();
  double& at(Place where) {
    return where.column < 0 ? values_[where.row] : (*tail_)(where.row, where.column);
  }
  // Returns the log determinant, or NaN if the matrix is not positive definite.
  double factor();
  void invert();

  RowMajor solve(const RowMajor& rhs) const;

 private:
  void analyze(const std::vector<Entry>& entries);
  std::span<const std::int32_t> below(Index j) const {
    return {&rows_[starts_[j] + 1], static_cast<std::size_t>(starts_[j + 1] - starts_[j] - 1)};
  }
  // visit(a, b, entry) for the entries at rows a ≤ b of column j's pattern.
  template <typename Visit>
  void for_each_pair(Index j, const Visit& visit);

  Index size_;
  Index tail_start_ = 0;
  std::vector<std::int32_t> position_;  // of each original row in the elimination order
  Indices starts_{0};
  std::vector<std::int32_t> rows_;  // each column's diagonal first
  std::vector<double> values_;
  std::vector<double> factor_;
  std::optional<Gram> tail_;
  std::optional<Triangle> tail_factor_;
};

}  // namespace lsq
