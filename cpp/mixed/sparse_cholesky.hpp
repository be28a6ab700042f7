// The Cholesky factor of a sparse matrix whose last columns fill in, and its selected inverse.
//
// Nested groupings keep the factor sparse to the end. Crossed ones leave a dense tail once the
// largest is eliminated, and that tail goes to the blocked dense kernels. The pattern is analysed
// once, and each factorisation reuses it.
//
// Without the tail, the elimination tree is a forest. Its trees touch none of each other's columns,
// so a task takes some whole trees. What they owe to the tail is then gathered by the tail's own
// columns, each in a fixed order, so no two tasks write to one entry.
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

  // The factor of a symmetric matrix, or none if it is not positive definite.
  static std::optional<SparseCholesky> of(const SparseMatrix& matrix);
  static std::optional<SparseCholesky> of(const ArrayView& matrix);

  // The multiply-adds of one factorisation, with a scattered one counted at its cost.
  double flops() const;
  static double flops_for(const SparseMatrix& matrix) { return analyzed(matrix).flops(); }

  Place place(Index i, Index j) const;

  // The matrix is written through `at`, between `set_diagonal` and `factor`. After `invert`, `at`
  // reads the entries of its inverse instead.
  void set_diagonal(double value);  // and every other entry to 0
  double& at(Place where) {
    return where.column < 0 ? values_[where.row] : (*tail_)(where.row, where.column);
  }
  // Returns the log determinant, or NaN if the matrix is not positive definite.
  double factor();
  void invert();

  RowMajor solve(const RowMajor& rhs) const;

 private:
  // An entry of a sparse column whose row is in the tail.
  struct TailEntry {
    std::int32_t column;
    std::int32_t index;  // into `rows_`
  };

  static SparseCholesky analyzed(const SparseMatrix& matrix);
  void analyze(const std::vector<Entry>& entries);
  void divide_into_tasks();
  Index tail_size() const { return size_ - tail_start_; }
  // visit(a, b, entry) for the entries at rows_[a] ≤ rows_[b], where a and b run over the rows
  // below the diagonal of column j and rows_[a] is not in the tail.
  template <typename Visit>
  void for_each_sparse_pair(Index j, const Visit& visit);
  // body(column, its entries) for each column of the tail, in parallel.
  void for_each_tail_column(double flops,
                            FunctionRef<void(Index, std::span<const TailEntry>)> body) const;
  double eliminate(Index j);
  void invert_column(Index j);

  Index size_;
  Index tail_start_ = 0;
  std::vector<std::int32_t> position_;  // of each original row in the elimination order
  Indices starts_{0};                   // of each sparse column in `rows_`
  Indices tail_starts_;                 // of the part of each sparse column that is in the tail
  std::vector<std::int32_t> rows_;      // each column's diagonal first
  std::vector<std::vector<std::int32_t>> tasks_;     // the sparse columns of each, in order
  std::vector<std::vector<TailEntry>> by_tail_row_;  // the same entries, by their row
  double sparse_flops_ = 0;
  Vector values_;  // of the matrix, or of its inverse
  Vector factor_;
  std::optional<Gram> tail_;
  std::optional<Triangle> tail_factor_;
};

}  // namespace lsq
