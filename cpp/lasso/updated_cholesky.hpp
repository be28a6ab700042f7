// The Cholesky factor LL' of a matrix that gains and loses rows and columns, in O(k²) for each.
//
// A pivot is never allowed below 1e-13 of its diagonal entry. A dependent column thus adds a tiny
// ridge, and a Newton step runs far along the null direction until some coefficient reaches 0,
// which is the exchange that the lasso needs.
#pragma once

#include "runtime/types.hpp"

namespace lsq {

// The order of a square array with space for `size` to grow. An odd number of cache lines in a
// column keeps the entries of a row in different cache sets.
inline Index capacity_for(Index size) { return (ceil_div(size + size / 4 + 32, 8) | 1) * 8; }

class UpdatedCholesky {
 public:
  Index size() const { return size_; }

  // Starts again, from the matrix whose entry (i, j) is given for i ≤ j.
  void factor(Index size, FunctionRef<void(Index j, double* upper_column)> column);

  // Appends rows and columns; see `factor` for `column`.
  void append(Index count, FunctionRef<void(Index j, double* upper_column)> column);
  void remove(Index position);

  Vector solve(Vector rhs) const;

 private:
  void reserve(Index size);

  Array2d lower_;
  Index size_ = 0;
};

}  // namespace lsq
