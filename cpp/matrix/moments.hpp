// Weighted means and standard deviations of columns, in one pass and at any magnitude.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

// Non-negative row weights, with what every column's moments need to know about them.
struct RowWeights {
  Vector values;
  double total;
  Index positive;  // rows with a positive weight
  Index heaviest;

  explicit RowWeights(Vector weights);
};

struct Moments {
  double mean;
  double sd;  // divisor Σw; exactly 0 for a column that is constant on the weighted rows
};

// Missing entries count as the mean of the others. Throws NonFinite, also for a value in a row of
// weight 0.
Moments moments(ColumnView column, const RowWeights& weights);

// One column of means and of standard deviations for each column of `weights`, in one pass.
std::pair<Array2d, Array2d> column_moments(const Matrix& x, const Array2d& weights);

struct Standardized {
  Array2d z;
  Vector mean;
  Vector scale;  // the standard deviation with divisor n − ddof, or 1 for a constant column
};

Standardized standardize(const Matrix& x, Index ddof);

// Euclidean norms of the columns, which neither overflow nor underflow. A NaN gives NaN.
Vector column_norms(const Matrix& x);

// The largest |xᵢⱼ|, or infinity if an entry is not finite.
double largest_entry(const Matrix& x);

// A power of two that brings `magnitude` near 1. Scaling by it is exact.
double unit_scale(double magnitude);

// The largest |x − shift| in a column of `rows` entries. Throws NonFinite.
double largest_deviation(ColumnView column, Index rows, double shift);

// Whether sums of squares of numbers of this size, and products of two such sums' roots, are safe
// from overflow and underflow.
inline bool safely_squared(double magnitude) { return magnitude > 1e-110 && magnitude < 1e110; }

}  // namespace lsq
