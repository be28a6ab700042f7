// The minimum of a mixed model's criterion, which is not convex.
//
// A descent takes a few of MacKay's fixed-point steps, which find the scale of each term, and then
// Newton steps. It has converged when a step predicts no further decrease and no direction has
// negative curvature. Descents run from several starts, as many as `minimize` describes.
#pragma once

#include "mixed/criterion.hpp"

namespace lsq {

// An eigenvalue of Λ under this is set to 0. It is lme4's limit for a singular fit.
inline constexpr double kSmallestFactor = 1e-4;
// Effects this many times the residual standard deviation leave only rounding in it.
inline constexpr double kLargestFactor = 1e7;

struct Optimum {
  PerTerm factors;
  double value;
  Array2d triangle;
  RowMajor conditional_modes;
  Vector residuals;
  bool converged;
  bool singular;   // some Λ has an eigenvalue of 0
  bool unbounded;  // some Λ has reached kLargestFactor
  int starts;
};

// Local minima arise where few data inform a variance, and where terms compete for the same
// variation. So a small model gets every start, and so does one that the caller knows to have
// `competing_terms`. A large one gets fewer in step with its cost: at least one, or two if the
// first ends singular.
Optimum minimize(Criterion& criterion, bool competing_terms);

}  // namespace lsq
