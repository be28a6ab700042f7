// One pass over a design that gives its triangle, by the fastest route that keeps the digits.
#pragma once

#include "dense/gram.hpp"
#include "matrix/design.hpp"

namespace lsq {

// Up to this condition estimate a Cholesky factor is as good as Householder's.
inline constexpr double kHarmlessCondition = 16;
// Up to this one, (R'R)⁻¹ keeps about 13 digits, and refinement restores the coefficients in full.
inline constexpr double kRefinableCondition = 1024;

struct Factor {
  Triangle triangle;
  Vector norms;               // of the columns of the design
  double condition_estimate;  // see Triangle::condition_estimate
  bool by_cholesky;

  // Whether the coefficients and residual sums are as accurate as Householder's with no refinement.
  bool needs_no_refinement() const;
};

// The first `pivots` columns are A and the others B. Where squares would overflow or underflow,
// these functions multiply `design.scale` by powers of two and start again, unless the design is a
// transpose, whose caller scales it. They throw NonFinite.
Gram gram(Design& design, Index pivots);

// Tries Cholesky on large problems, and keeps it up to `condition_limit`.
Factor factor(Design& design, Index pivots, double condition_limit);

// [R Z] over one row with the residual norm of each response, for a design without a scale. These
// rows have every cross-product of the design, except those of one response with another.
Array2d trapezoid(Design design, Index pivots, double condition_limit);

}  // namespace lsq
