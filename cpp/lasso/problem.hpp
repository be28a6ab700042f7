// One elastic-net problem on a shared matrix X, in normalised form:
//
//   minimise ‖y − Zb‖² + Σⱼ (2 l1 uⱼ |bⱼ| + l2 vⱼ bⱼ²),   zⱼ = (I − QQ') √w (xⱼ − centerⱼ) scaleⱼ.
//
// Q is an orthonormal basis of the weighted unpenalised columns, y is a unit vector orthogonal to
// it, and ‖zⱼ‖ ≤ 1. So the null model's criterion is 1. A fold is a problem with weight 0 on its
// held-out rows.
#pragma once

#include "runtime/types.hpp"

namespace lsq {

struct LassoProblem {
  Vector root_weights;
  Array2d basis;  // Q; if any column is centred, its span includes √w
  Vector y;
  Vector center;
  Vector scale;      // 0 leaves a column out
  Vector l1_factor;  // u, positive
  Vector l2_factor;  // v
  // Where X has missing entries: this problem's value for them, and how far that can move xⱼ'v, per
  // unit of ‖v‖, from what the screen finds with the matrix's own value. Otherwise both are empty.
  Vector fill;
  Vector fill_slack;
};

struct Penalty {
  double l1;
  double l2;
};

struct NotConverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The minimiser of  curvature b² − 2 pull b + 2 threshold |b|.  A pull that passes the threshold by
// rounding alone, as a duplicate of an active column's does, leaves b at 0.
inline double soft_threshold(double pull, double threshold, double curvature) {
  const double excess = std::abs(pull) - threshold;
  return excess > 1e-10 * threshold ? std::copysign(excess / curvature, pull) : 0.0;
}

}  // namespace lsq
