// Weighted means and standard deviations of columns, in one pass and at any magnitude.
#pragma once

#include "matrix/lines.hpp"
#include "matrix/matrix.hpp"

namespace lsq {

// Matrix::moments for one set of weights, by a sweep along the contiguous `rows` of x.
ColumnMoments moments_by_rows(const Matrix& x, const Lines& rows, const Vector& weights);

struct Standardized {
  Array2d z;
  Vector mean;
  Vector scale;  // the standard deviation with divisor n − ddof, or 1 for a constant column
};

Standardized standardize(const Matrix& x, Index ddof);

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
