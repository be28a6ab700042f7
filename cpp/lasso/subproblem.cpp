#include "lasso/subproblem.hpp"

#include "lasso/descent.hpp"

namespace lsq {
namespace {

// Where Newton's method does not fit in memory, descent gives up after this many sweeps.
constexpr Index kMaxSweeps = 200'000;

// Costs count entries read from the cache, never time, so the choice is reproducible. A scattered
// entry costs about six dense ones, and blocked arithmetic an eighth of one.
struct Costs {
  double sweep = 0;
  double newton_solve;
  double newton_start;

  Costs(const WorkingSet& set, Penalty penalty, const Vector& b) {
    const double n = set.problem().y.size();
    const double m = set.size();
    const double k = (b.array() != 0).count();
    for (Index s = 0; s < set.size(); ++s)
      sweep += set[s].sparse ? 40 + 6.0 * set[s].values.size() : 1.3 * n;
    const double factorization = k * k * k / 48;
    // About one column in forty enters or leaves between neighbours on a path.
    newton_solve = 3 * k * m + k * k * k / 160 + (penalty.l2 > 0 ? factorization : 0);
    newton_start = m * sweep / 8 + factorization;
  }
};

}  // namespace

bool Subproblem::solve(Penalty penalty, double tolerance, Vector& b) {
  const Costs costs(set_, penalty, b);
  const bool can_use_newton = newton_.fits();
  if (!can_use_newton || costs.newton_solve > expected_sweeps_ * costs.sweep) {
    // Descent may run until it has cost as much as switching to Newton's method would.
    const double patience = (costs.newton_start + costs.newton_solve) / costs.sweep;
    const DescentResult descent = coordinate_descent(
        set_, penalty, tolerance, can_use_newton ? static_cast<Index>(patience) : kMaxSweeps, b);
    expected_sweeps_ = std::max<double>(expected_sweeps_, descent.sweeps);
    if (descent.converged) return false;
    if (!can_use_newton) {
      throw NotConverged(
          "coordinate descent stalled, and the Gram matrix of the support exceeds the cache "
          "budget");
    }
  }
  newton_.solve(penalty, b);
  return true;
}

}  // namespace lsq
