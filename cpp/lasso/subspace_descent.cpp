#include "lasso/subspace_descent.hpp"

#include <Eigen/Cholesky>

#include "lasso/certificate.hpp"
#include "runtime/call.hpp"

namespace lsq {
namespace {

// On two populations, keeping 2, 4 and 9 steps takes 42, 24 and 16 to converge.
constexpr Index kKeptSteps = 9;
// Rough products have four digits, so they may lower the gap by this factor.
constexpr double kRoughReduction = 1e-3;
// Nine digits of the residual can show a gap of this size, and leave a margin.
constexpr double kSmallestMediumGap = 5e-8;
// A combination of steps that has magnified their rounding errors by more than this is
// multiplied afresh.
constexpr double kMaxRounding = 30;
// The steps may be parallel. This ridge keeps their combination from magnifying rounding errors.
constexpr double kStepRidge = 1e-6;

// The terms of first and second order, in `length`, by which a step changes the criterion.
struct Change {
  double slope = 0;
  double curvature = 0;

  Change(const WorkingSet& set, Penalty penalty, const Vector& b, const Vector& products,
         const Vector& step, const Vector& fit)
      : curvature(fit.squaredNorm()) {
    for (Index s = 0; s < b.size(); ++s) {
      const double ridge = penalty.l2 * set[s].l2_factor;
      const bool keeps_sign = b[s] * (b[s] + step[s]) > 0;
      const double growth =
          keeps_sign ? (b[s] > 0 ? step[s] : -step[s]) : std::abs(b[s] + step[s]) - std::abs(b[s]);
      slope +=
          2 * (penalty.l1 * set[s].l1_factor * growth + (ridge * b[s] - products[s]) * step[s]);
      curvature += ridge * step[s] * step[s];
    }
  }

  // Exact for a length of 1, and below that an upper bound.
  double at(double length) const { return length * (slope + length * curvature); }
};

// `values` where `pattern` is 0, and 0 elsewhere.
Vector outside(const Vector& values, const Vector& pattern) {
  return (pattern.array() == 0).select(values, 0.0);
}

}  // namespace

SubspaceDescent::SubspaceDescent(const WorkingSet& set)
    : set_(set), blocks_(set), fit_products_(kKeptSteps, kKeptSteps) {}

SubspaceDescent::Step SubspaceDescent::rough_step(Vector b) const {
  if (b.isZero(0)) return {std::move(b), Vector::Zero(set_.problem().y.size())};
  return {b, set_.combination(b, Digits::kRough), b.norm()};
}

// The steps are forgotten if a column in them has left the set.
void SubspaceDescent::match_set() {
  blocks_.match_set();
  columns_.resize(set_.size(), WorkingSet::kEmpty);
  for (Step& step : steps_) step.b.conservativeResizeLike(Vector::Zero(set_.size()));
  for (Index s = 0; s < set_.size(); ++s) {
    if (std::exchange(columns_[s], set_[s].column) == set_[s].column) continue;
    if (std::ranges::any_of(steps_, [&](const Step& step) { return step.b[s] != 0; }))
      steps_.clear();
  }
}

void SubspaceDescent::update_fit_products(Index step) {
  ColumnPointers fits;
  for (const Step& other : steps_) fits.push_back(other.fit.data());
  Vector found(std::ssize(fits));
  dots(fits[step], fits, steps_[step].fit.size(), found.data());
  fit_products_.col(step).head(found.size()) = found;
  fit_products_.row(step).head(found.size()) = found.transpose();
}

void SubspaceDescent::keep_steps(const Indices& kept) {
  const Index count = std::ssize(kept);
  for (Index i = 0; i < count; ++i) std::swap(steps_[i], steps_[kept[i]]);
  steps_.resize(count);
  fit_products_.topLeftCorner(count, count) = fit_products_(kept, kept).eval();
}

// Takes out of each step the columns where b is 0, and forgets those that have no others.
void SubspaceDescent::confine(const Vector& b) {
  Indices kept;
  for (Index i = 0; i < std::ssize(steps_); ++i) {
    Step& step = steps_[i];
    Vector part = outside(step.b, b);
    step.b -= part;
    if (step.b.isZero(0)) continue;
    kept.push_back(i);
    if (step.rounding > kMaxRounding * step.b.norm()) {
      step = rough_step(std::move(step.b));
    } else if (part.isZero(0)) {
      continue;
    } else {
      step.fit -= rough_step(std::move(part)).fit;
    }
    update_fit_products(i);
  }
  keep_steps(kept);
}

void SubspaceDescent::remember(Step step) {
  if (std::ssize(steps_) == kKeptSteps) keep_steps(indices({1, kKeptSteps}));
  steps_.push_back(std::move(step));
  update_fit_products(std::ssize(steps_) - 1);
}

// `leaving`, and then the best combination of the steps for the signs of `proposal`. A coefficient
// that would lose its sign becomes 0.
SubspaceDescent::Step SubspaceDescent::accelerated(Penalty penalty, const Vector& b,
                                                   const Vector& products, const Vector& proposal,
                                                   const Step& leaving) const {
  const Index count = std::ssize(steps_);
  Array2d directions(b.size(), count);
  ColumnPointers fits;
  for (Index i = 0; i < count; ++i) {
    directions.col(i) = steps_[i].b;
    fits.push_back(steps_[i].fit.data());
  }
  Vector ridges(b.size());
  Vector slopes(b.size());
  for (Index s = 0; s < b.size(); ++s) {
    ridges[s] = proposal[s] == 0 ? 0 : penalty.l2 * set_[s].l2_factor;
    slopes[s] =
        products[s] - ridges[s] * b[s] - std::copysign(penalty.l1 * set_[s].l1_factor, proposal[s]);
  }
  Vector gradient = Vector::Zero(count);
  if (!leaving.b.isZero(0)) dots(leaving.fit.data(), fits, leaving.fit.size(), gradient.data());
  gradient = directions.transpose() * slopes - gradient;
  Array2d hessian = fit_products_.topLeftCorner(count, count);
  if (penalty.l2 > 0)
    hessian += directions.transpose().lazyProduct(ridges.asDiagonal() * directions);
  const Vector scales =
      (hessian.diagonal().array() > 0).select(hessian.diagonal().cwiseSqrt().cwiseInverse(), 0.0);
  hessian = scales.asDiagonal() * hessian * scales.asDiagonal();
  hessian.diagonal().setConstant(1 + kStepRidge);
  const Vector amounts = scales.cwiseProduct(hessian.ldlt().solve(scales.cwiseProduct(gradient)));

  Step step{leaving.b + directions * amounts, leaving.fit, leaving.rounding};
  for (Index i = 0; i < count; ++i)
    step.rounding = std::hypot(step.rounding, amounts[i] * steps_[i].rounding);
  add_combinations(fits, amounts, step.fit);
  const Vector end = b + step.b;
  const auto crosses = end.array() * proposal.array() < 0;
  if (crosses.any()) {
    const Step excess = rough_step(crosses.select(end, 0.0));
    step.fit -= excess.fit;
    step.rounding = std::hypot(step.rounding, excess.rounding);
    step.b = crosses.select(-b, step.b);
  }
  return step;
}

// The accelerated step, unless a line search toward the proposal does better.
SubspaceDescent::Step SubspaceDescent::next_step(Penalty penalty, const Vector& b,
                                                 const Vector& products) {
  const Vector proposal = blocks_.solve(penalty, b, products);
  confine(proposal);
  const Step leaving = rough_step(-outside(b, proposal));
  remember(rough_step(proposal - b - leaving.b));
  Step step = accelerated(penalty, b, products, proposal, leaving);

  const Step plain{proposal - b, steps_.back().fit + leaving.fit, (proposal - b).norm()};
  const Change change(set_, penalty, b, products, plain.b, plain.fit);
  const double length =
      change.slope < 0 ? std::min(-change.slope / (2 * change.curvature), 1.0) : 0;
  if (!(Change(set_, penalty, b, products, step.b, step.fit).at(1) <= 0.5 * change.at(length)))
    step = {length * plain.b, length * plain.fit, length * plain.rounding};
  steps_.back() = step;
  update_fit_products(std::ssize(steps_) - 1);
  return step;
}

DescentResult SubspaceDescent::solve(Penalty penalty, double tolerance, Index max_sweeps,
                                     Vector& b) {
  match_set();
  const Digits digits =
      careful_ || tolerance < kSmallestMediumGap ? Digits::kFull : Digits::kMedium;
  for (Index sweeps = 0; sweeps < max_sweeps;) {
    Vector residual = set_.residual(b, digits);
    Vector products = set_.products(residual, digits);
    double largest_gap = 0;
    for (bool is_rough = false; sweeps < max_sweeps; is_rough = true, ++sweeps) {
      const Certificate found = certify(set_, penalty, b, products, residual.squaredNorm());
      largest_gap = std::max(largest_gap, found.gap);
      const double trusted = kRoughReduction * largest_gap;
      const bool converged = found.gap <= tolerance || found.violation <= gradient_noise(b);
      if (converged && (!is_rough || (trusted <= tolerance && !careful_))) {
        confine(b);
        return {true, sweeps};
      }
      if (converged || found.gap < 0.1 * trusted) break;
      const Step step = next_step(penalty, b, products);
      if (step.b.isZero(0)) return {false, max_sweeps};
      b += step.b;
      residual -= step.fit;
      products -= set_.products(step.fit, Digits::kRough);
      checkpoint();
    }
  }
  return {false, max_sweeps};
}

}  // namespace lsq
