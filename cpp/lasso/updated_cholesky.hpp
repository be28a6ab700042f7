// The Cholesky factor LL' of a matrix that gains and loses rows and columns, in O(k²) for each.
//
// A pivot is never allowed below 1e-13 of its diagonal entry. A dependent column thus adds a tiny
// ridge, and a Newton step runs far along the null direction until some coefficient reaches 0,
// which is the exchange that the lasso needs.
//
// L is stored in bands of rows. Each band is contiguous, and is one task of a pipeline. A removed
// row keeps its place, as a hole, until there are enough holes to repay moving the other rows.
#pragma once

#include "runtime/memory.hpp"

namespace lsq {

class UpdatedCholesky {
 public:
  // Writes the entries (i, j) of the matrix for i ≤ j.
  using Column = FunctionRef<void(Index j, double* upper_column)>;

  Index size() const { return std::ssize(rows_); }

  // Starts again, from a matrix of this order.
  void factor(Index size, Column column);
  // Appends rows and columns.
  void append(Index count, Column column);

  Vector solve(const Vector& rhs);
  // Drops an equation of the last system solved, and fixes its unknown at `value`.
  void remove(Index position, double value = 0);
  // Of what removals have left of that system, at half the cost of `solve`.
  Vector solution() const;

 private:
  // The rows of L in use, holes included.
  Index extent() const { return rows_.empty() ? 0 : rows_.back() + 1; }
  void reserve(Index rows);
  void set_pivot(Index row, double pivot);
  void append_block(Index width, Column column);
  void close_holes();
  // L⁻¹B and L⁻ᵀb in place. They have the rows of L, in whole bands, and get zeros at the holes.
  void forward_substitute(Eigen::Ref<Array2d> b) const;
  void back_substitute(Vector& b) const;

  std::vector<Buffer<double>> bands_;  // by columns, with zeros on and above the diagonal
  Vector pivots_;                      // the diagonal; 0 at a hole
  Vector reciprocals_;                 // of the pivots; 0 at a hole
  Vector half_solved_;                 // L⁻¹ times the last right-hand side
  Indices rows_;                       // of L, for each row of the matrix
};

}  // namespace lsq
