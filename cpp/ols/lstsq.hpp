// min ‖Ax − b‖ under NumPy's rank rule, for the matrices whose full rank can be proved.
//
// σ₁ ≤ ‖R‖_F and σₚ ≥ 1/‖R⁻¹‖_F, so ‖R‖_F ‖R⁻¹‖_F · rcond < 1 proves that no singular value is cut,
// with no SVD. Otherwise the caller finishes from the SVD of the small triangle.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

// Refinement takes a pass per right-hand side; for more of them Householder's method is cheaper.
inline constexpr Index kMostRefined = 4;
// Householder's solution is refined from a condition number of 1e3, and up to 1e13, past which
// the steps no longer converge.
inline constexpr double kRefineFrom = 1e6, kRefineUpTo = 1e26;

struct Lstsq {
  bool solved;
  Array2d x;         // if solved
  Vector rss;        // of a tall problem, at full rank
  Array2d triangle;  // [R Q'b] of a tall A; R of A' for a wide one
};

// Throws NonFinite. A wide A gets the solution of least norm.
Lstsq lstsq(const Matrix& a, const Matrix& b, double rcond);

}  // namespace lsq
