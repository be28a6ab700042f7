#include "lasso/subproblem.hpp"

#include "lasso/certificate.hpp"
#include "lasso/descent.hpp"

namespace lsq {
namespace {

// Where Newton's method does not fit in memory, descent gives up after this many sweeps.
constexpr Index kMaxSweeps = 200'000;

// Costs count entries read from the cache, never time, so the choice is reproducible. A scattered
// entry costs about six dense ones, and blocked arithmetic an eighth of one.
struct Costs {
  struct Method {
    double start;  // to build its matrices
    double solve;  // at each penalty after that
  };

  double sweep = 0;
  Method newton;
  Method dual;

  Costs(const WorkingSet& set, Penalty penalty, const Vector& b, double members) {
    const double n = set.problem().y.size();
    const double m = set.size();
    const double k = nonzeros(b);
    for (Index s = 0; s < set.size(); ++s)
      sweep += set[s].sparse ? 40 + 6.0 * set[s].values.size() : 1.3 * n;
    const double factorization = k * k * k / 48;
    // About one column in forty enters or leaves between neighbours on a path.
    newton.solve = 3 * k * members + k * k * k / 160 + (penalty.l2 > 0 ? factorization : 0);
    newton.start = members * members / std::max(m, 1.0) * sweep / 8 + factorization;
    // About three steps, each of which factors again, and a dozen products in all.
    dual.solve = 3 * n * n * n / 48 + k * n * n / 160 + 6 * sweep;
    dual.start = k * n * n / 16;
    if (!set.packed()) return;
    // Each new column of the Gram matrix costs about a step of descent, and so does decoding it.
    sweep = 0.4 * n * m;
    newton.start = (40 + m / 2) * sweep + factorization;
    newton.solve += (60 + m / 10) * sweep;
  }
};

// The least l1, from that of `penalty` up, which no gradient of the support passes. A column that
// is under it is likely to fall back along with the support.
double level_of_support(const WorkingSet& set, Penalty penalty, const Vector& b,
                        const Vector& products) {
  double l1 = penalty.l1;
  for (const Index s : support_of(b)) {
    const double gradient = products[s] - penalty.l2 * set[s].l2_factor * b[s];
    l1 = std::max(l1, set.problem().steepness(gradient) / set[s].l1_factor);
  }
  return l1;
}

}  // namespace

bool Subproblem::solve(Penalty penalty, double tolerance, Vector& b) {
  partial_ = false;
  const Costs costs(set_, penalty, b, newton_.most_members(b));
  const bool can_use_newton = newton_.fits(b);
  const bool use_dual = penalty.l2 > dual_fails_below_ && dual_newton_.fits() &&
                        (!can_use_newton || costs.dual.solve < costs.newton.solve);
  const bool can_be_exact = use_dual || can_use_newton;
  const Costs::Method exact = use_dual ? costs.dual : costs.newton;
  if (!can_be_exact || exact.solve > expected_sweeps_ * costs.sweep) {
    // Descent may run until it has cost as much as switching to Newton's method would.
    const auto patience = static_cast<Index>((exact.start + exact.solve) / costs.sweep);
    const Index sweeps = can_be_exact ? patience : kMaxSweeps;
    const DescentResult descent = set_.packed()
                                      ? subspace_.solve(penalty, tolerance, sweeps, b)
                                      : coordinate_descent(set_, penalty, tolerance, sweeps, b);
    expected_sweeps_ = std::max<double>(expected_sweeps_, descent.sweeps);
    if (descent.converged) return false;
    if (!can_be_exact) {
      throw NotConverged(
          "coordinate descent stalled, and the Gram matrix of the support exceeds the cache "
          "budget");
    }
  }
  if (!use_dual) {
    if (target_) {
      const double l1 = level_of_support(set_, penalty, target_->b, target_->products);
      newton_.invite_violators(l1, target_->b, target_->products);
      newton_.refine_from(target_->b, target_->products);
    }
    newton_.solve(penalty, b);
    partial_ = true;
    return true;
  }
  if (dual_newton_.solve(penalty, b)) return true;
  dual_fails_below_ = penalty.l2;
  return solve(penalty, tolerance, b);
}

bool Subproblem::invite_violators(double l1, const Vector& b, const Vector& residual) {
  const Indices slots = newton_.non_members();
  return !slots.empty() && newton_.invite_violators(l1, b, set_.products(residual, slots));
}

void Subproblem::forget_columns() {
  subspace_.forget_columns();
  newton_.forget_columns();
  dual_newton_.forget_columns();
}

void Subproblem::refine_from(const Vector& b, const Vector& products) {
  if (set_.packed() && subspace_.become_careful()) return;
  dual_fails_below_ = kInfinity;
  newton_.refine_from(b, products);
}

}  // namespace lsq
