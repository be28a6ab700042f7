// One elastic-net problem on a shared matrix X, in normalised form:
//
//   minimise ‖y − Zb‖² + Σⱼ (2 l1 uⱼ |bⱼ| + l2 vⱼ bⱼ²),   zⱼ = (I − QQ') √w (xⱼ − centerⱼ) scaleⱼ.
//
// Q is an orthonormal basis of the weighted unpenalised columns, y is a unit vector orthogonal to
// it, and ‖zⱼ‖ ≤ 1. So the null model's criterion is 1. A fold is a problem with weight 0 on its
// held-out rows.
#pragma once

#include "glm/family.hpp"

namespace lsq {

// For a binomial or Poisson response, Σ weightsᵢ devianceᵢ / unit² takes the place of ‖y − Zb‖².
// There √w (η − offset) = unit · (Zb + Qa), and a is free. The null model's criterion is again 1.
struct Likelihood {
  Family family;
  Vector y;
  Vector weights;  // w over the mean variance of the null model, so the curvature starts near w
  Vector offset;
  Vector null_fit;  // (η − offset)/unit of the null model
  double unit;
};

struct LassoProblem {
  Vector root_weights;
  Array2d basis;  // Q; if any column is centred, its span includes √w
  Vector y;
  Vector center;
  Vector scale;      // 0 leaves a column out
  Vector l1_factor;  // u, positive
  Vector l2_factor;  // v
  // A fold imputes missing entries by its own means, while the shared screen reads the matrix's
  // values. That moves xⱼ'v by at most imputation_errorⱼ ‖v‖. Both are empty if nothing is missing.
  Vector imputed;
  Vector imputation_error;
  std::optional<Likelihood> likelihood = {};
  bool positive = false;  // whether b ≥ 0 is required

  // What a threshold is compared with. It is negative where only the bound keeps a column out.
  double steepness(double gradient) const { return positive ? gradient : std::abs(gradient); }
  template <typename Derived>
  auto steepness(const Eigen::ArrayBase<Derived>& gradients) const {
    return gradients.derived().max(gradients.derived() * (positive ? 1.0 : -1.0));
  }
};

struct Penalty {
  double l1;
  double l2;

  bool operator==(const Penalty&) const = default;
};

struct NotConverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The allowed b that minimises  curvature b² − 2 gradient b + 2 threshold |b|.  A gradient that
// passes the threshold by rounding alone, as that of an active column's duplicate does, gives 0.
inline double soft_threshold(const LassoProblem& problem, double gradient, double threshold,
                             double curvature) {
  const double excess = problem.steepness(gradient) - threshold;
  return excess > 1e-10 * threshold ? std::copysign(excess / curvature, gradient) : 0.0;
}

}  // namespace lsq
