// How far a solution can be from optimal.
//
// The elastic net is a lasso on Z with the rows √(l2 vⱼ) eⱼ' added. With that problem's residual r̃
// and gradient cⱼ = zⱼ'r − l2 vⱼ bⱼ, the point r̃/ρ is dual
// feasible for ρ = max(1, maxⱼ |cⱼ|/(l1 uⱼ)). Written without cancellation, the duality gap is
//
//   ‖r̃‖² (1 − 1/ρ)² + 2 Σⱼ (l1 uⱼ |bⱼ| − bⱼ cⱼ/ρ).
//
// Under b ≥ 0 the dual bounds cⱼ only from above, so ρ has cⱼ in place of |cⱼ|.
#pragma once

#include "lasso/working_set.hpp"

namespace lsq {

// The rounding error in zⱼ'r, for unit columns and a unit y, where r is taken as given.
inline constexpr double kCarriedNoise = 8 * kEpsilon;
// The same where r is computed from b.
inline double gradient_noise(const Vector& b) { return kCarriedNoise * (1 + b.lpNorm<1>()); }

// Only nearly dependent unit columns need coefficients this large to fit a unit y. A small error in
// the optimality conditions can then hide a large one in the criterion.
inline bool nearly_cancels(const Vector& b) { return b.norm() > 100; }

inline Index nonzeros(const Vector& b) { return (b.array() != 0).count(); }

// Keeps the `count` indices with the largest values, such as the worst violators.
inline void keep_largest(Indices& chosen, Index count, const Vector& values) {
  if (std::ssize(chosen) <= count) return;
  std::nth_element(chosen.begin(), chosen.begin() + count, chosen.end(),
                   [&](Index a, Index b) { return values[a] > values[b]; });
  chosen.resize(count);
}

struct Certificate {
  double gap;
  double violation;           // the largest error in the optimality conditions
  double smallest_threshold;  // min l1 uⱼ
  double rho;
};

// Over the working set, from Z'r and ‖r‖². Slots past the end of b are at 0.
inline Certificate certify(const WorkingSet& set, Penalty penalty, const Vector& b,
                           const Eigen::Ref<const Vector>& products, double rss) {
  Certificate result{0, 0, kInfinity, 1};
  double& rho = result.rho;
  double l1_term = 0;  // Σ l1 uⱼ |bⱼ|
  double inner = 0;    // Σ bⱼ cⱼ
  for (Index s = 0; s < products.size(); ++s) {
    if (set[s].squared_norm == 0) continue;
    const double coefficient = s < b.size() ? b[s] : 0.0;
    const double threshold = penalty.l1 * set[s].l1_factor;
    const double ridge = penalty.l2 * set[s].l2_factor;
    const double gradient = products[s] - ridge * coefficient;
    const double steepness = set.problem().steepness(gradient);
    rho = std::max(rho, steepness / threshold);
    rss += ridge * coefficient * coefficient;
    l1_term += threshold * std::abs(coefficient);
    inner += coefficient * gradient;
    result.violation =
        std::max(result.violation,
                 coefficient == 0 ? steepness - threshold
                                  : std::abs(gradient - std::copysign(threshold, coefficient)));
    result.smallest_threshold = std::min(result.smallest_threshold, threshold);
  }
  result.gap = std::max(rss * (1 - 1 / rho) * (1 - 1 / rho) + 2 * (l1_term - inner / rho), 0.0);
  return result;
}

}  // namespace lsq
