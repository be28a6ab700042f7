#include "lasso/path_solver.hpp"

#include "lasso/certificate.hpp"
#include "lasso/qr_newton.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// At one candidate in 16 columns, screening them through a batch costs about one pass over X.
constexpr Index kColumnsPerCandidate = 16;
// Screening this many costs little beside a solve, so there is no gain in having fewer.
constexpr Index kMinCandidates = 2048;
// A column whose expected gradient is under this share of l1 is not worth screening.
constexpr double kCandidateGradient = 0.6;
// The extrapolation that invites columns to Newton's method goes this many steps ahead. On the mice
// of GEMMA's example, it cuts the solves for each penalty from 2.3 to 1.3.
constexpr double kStepsAhead = 2;
// An inactive column above this share of l1 is likely to enter soon, so it stays in the working
// set.
constexpr double kRetainedGradient = 0.9;
// Above this share the 16-bit screen could not clear it, so it stays however many others do.
constexpr double kTiedGradient = 0.995;
// Iterative refinement converges in two or three steps, or not at all.
constexpr Index kMaxRefinements = 8;
constexpr std::int8_t kNoViolation = 127;

}  // namespace

PathSolver::PathSolver(const Matrix& x, const Screen& screen, LassoProblem problem, double budget)
    : problem_(std::move(problem)),
      screen_(screen),
      set_(x, problem_, budget, screen.calls()),
      subproblem_(set_),
      gradient_scale_(problem_.scale.cwiseQuotient(problem_.l1_factor)),
      priorities_(x.cols()),
      first_violation_(x.cols(), kNoViolation) {
  if (problem_.likelihood) irls_.emplace(problem_, set_, subproblem_);
}

void PathSolver::schedule(std::vector<Penalty> penalties, double tolerance, Index max_nonzero) {
  penalties_ = std::move(penalties);
  tolerance_ = tolerance;
  max_nonzero_ = max_nonzero;
  next_ = 0;
}

void PathSolver::add(Indices columns) {
  columns_added_ += std::ssize(columns);
  set_.add(std::move(columns));
  b_.conservativeResizeLike(Vector::Zero(set_.size()));
}

// What X multiplies to give the gradient.
Vector PathSolver::weighted(const Vector& residual) const {
  if (irls_) return residual;
  return residual.cwiseProduct(problem_.root_weights);
}

// Those whose last gradient was under `least` keep it.
void PathSolver::screen_candidates(const Vector& residual, double least) {
  Indices positions;
  Indices outside;
  positions.reserve(candidates_.size());
  outside.reserve(candidates_.size());
  for (Index c = 0; c < std::ssize(candidates_); ++c) {
    if (candidate_gradients_[c] < least) continue;
    candidate_gradients_[c] = 0;
    if (set_.contains(candidates_[c])) continue;
    positions.push_back(c);
    outside.push_back(candidates_[c]);
  }
  if (outside.empty()) return;
  const Array2d v = weighted(residual);
  const double norm = v.norm();
  const bool imputes = problem_.imputation_error.size() > 0;
  screen_.products(outside, v, [&](Index first, const Array2d& products, const Vector& errors) {
    for (Index c = 0; c < products.rows(); ++c) {
      const Index j = outside[first + c];
      const double error = errors[c] + (imputes ? problem_.imputation_error[j] : 0.0);
      candidate_gradients_[positions[first + c]] =
          (problem_.steepness(products(c, 0)) + error * norm) * gradient_scale_[j];
    }
  });
}

// Only the worst violators join, because among correlated columns a few of them bring the
// gradients of all the others back under l1.
bool PathSolver::add_violating_candidates(double l1, Index limit) {
  Indices chosen;
  for (Index c = 0; c < candidate_gradients_.size(); ++c) {
    if (candidate_gradients_[c] > l1 && !set_.contains(candidates_[c])) chosen.push_back(c);
  }
  if (chosen.empty()) return false;
  keep_largest(chosen, limit, candidate_gradients_);
  for (Index& c : chosen) c = candidates_[c];
  add(std::move(chosen));
  return true;
}

// How many columns entered the support at the last penalty.
Index PathSolver::recent_entries() const {
  if (!previous_) return nonzeros(b_) / 8;
  const auto before = previous_->b.array();
  return nonzeros(b_) - (b_.head(before.size()).array() != 0 && before != 0).count();
}

// Between kinks the path is linear in l1. An iterative solver starts from the extrapolation, and
// Newton's method takes in the columns that it shows are about to enter.
void PathSolver::extrapolate_start(Penalty penalty) {
  auto earlier = std::exchange(previous_, PathPoint{l1_of_b_, b_, residual_of_b_});
  const double l1 = std::exchange(l1_of_b_, penalty.l1);
  if (irls_ || !earlier || earlier->l1 <= l1) return;
  const double ratio = std::min((l1 - penalty.l1) / (earlier->l1 - l1), 1.0);
  if (!exact_) {
    earlier->b.conservativeResizeLike(Vector::Zero(b_.size()));
    const Vector predicted = b_ + ratio * (b_ - earlier->b);
    b_ = (predicted.array() * b_.array() > 0).select(predicted, 0.0);
  } else if (subproblem_.is_partial()) {
    const double reach = kStepsAhead * ratio;
    // The margin keeps out the duplicates of active columns, whose gradients equal l1.
    const double l1_ahead = (l1 + reach * (l1 - earlier->l1)) * (1 + 1e-9);
    subproblem_.invite_violators(l1_ahead, b_,
                                 residual_of_b_ + reach * (residual_of_b_ - earlier->residual));
  }
}

PathSolver::Trial PathSolver::make_trial(Penalty penalty, Vector residual) const {
  const double norm = weighted(residual).norm();
  return {penalty, b_, std::move(residual), irls_ ? irls_->fit() : Vector(), norm};
}

// Returns the residual, or with a likelihood the score.
Vector PathSolver::solve_on_working_set(Penalty penalty, double tolerance) {
  if (irls_) {
    exact_ = false;
    irls_->solve(penalty, tolerance, b_);
    return irls_->score();
  }
  exact_ = by_qr_ || subproblem_.solve(penalty, tolerance, b_);
  const bool may_be_final = exact_ || tolerance <= tolerance_;
  Vector residual = set_.residual(b_, may_be_final ? Digits::kFull : Digits::kRough);
  if (by_qr_) qr_newton(set_, penalty, b_, residual);
  return residual;
}

void PathSolver::look_ahead(std::span<const Penalty> penalties) {
  const auto admit = [&](const Vector& score, Penalty penalty) {
    screen_candidates(score);
    return add_violating_candidates(kRetainedGradient * penalty.l1, 32 + set_.size());
  };
  admit(irls_->score(), penalties.back());
  if (irls_->can_look_ahead()) irls_->look_ahead(penalties, 0.9 * tolerance_, b_, admit);
}

PathSolver::Trial PathSolver::solve_on_candidates(Penalty penalty) {
  // The gradients are still those of the last penalty, so this is only a guess at what will enter.
  // Where columns share a factor, nearly all of them would pass it.
  add_violating_candidates(penalty.l1, std::min(8 + 4 * recent_entries(), 32 + nonzeros(b_) / 2));
  extrapolate_start(penalty);
  // The margin leaves space for rounding in the final certificate.
  const double tight = 0.9 * tolerance_;
  // The first solve only has to show which columns are missing, so it may be rough.
  const double rough = irls_ && irls_->has_looked_ahead() ? tight : std::max(tight, 1e-4);
  double least_screened = -kInfinity;
  for (double tolerance = rough;; tolerance = tight) {
    Vector residual = solve_on_working_set(penalty, tolerance);
    screen_candidates(residual, least_screened);
    // Later solves move the gradients little, and the pass over X catches any exception.
    if (!all_are_candidates_) least_screened = kRetainedGradient * penalty.l1;
    const Index limit = 32 + set_.size() / 4;
    bool grew = add_violating_candidates(penalty.l1, limit);
    if (!irls_ && !by_qr_ && subproblem_.is_partial()) {
      // The exact gradients may show that the screen's violators were none.
      grew = subproblem_.invite_violators(penalty.l1, b_, residual) ||
             add_violating_candidates(penalty.l1, limit);
    }
    if (grew || (!exact_ && tolerance != tight)) continue;
    residual_of_b_ = residual;
    return make_trial(penalty, std::move(residual));
  }
}

Array2d PathSolver::solve_batch() {
  trials_.clear();
  if (!started_) trials_.push_back(make_trial({0, 0}, irls_ ? irls_->score() : problem_.y));
  const Index count = std::min(batch_size_, std::ssize(penalties_) - next_);
  const auto batch = std::span(penalties_).subspan(next_, count);
  if (irls_ && count > 2 && irls_->can_look_ahead()) look_ahead(batch);
  for (const Penalty penalty : batch) {
    trials_.push_back(solve_on_candidates(penalty));
    if (nonzeros(b_) > max_nonzero_) break;
  }
  Array2d v(problem_.y.size(), all_are_candidates_ ? 0 : std::ssize(trials_));
  for (Index t = 0; t < v.cols(); ++t) v.col(t) = weighted(trials_[t].residual);
  return v;
}

void PathSolver::screen_block(Index first, const ArrayView& products, Vector errors) {
  const Index count = products.rows();
  const Index last = products.cols() - 1;
  if (problem_.imputation_error.size()) errors += problem_.imputation_error.segment(first, count);
  const auto scale = gradient_scale_.segment(first, count).array();
  auto priorities = priorities_.segment(first, count).array();
  const auto gradient_bounds = [&](Index t) {
    return (problem_.steepness(products.col(t).array()) +
            errors.array() * trials_[t].weighted_norm) *
           scale;
  };
  priorities = gradient_bounds(last);
  if (!started_) return;

  // Extrapolates each gradient to the end of the next batch, along the line through two recent
  // trials and at most four times as far as they are apart. It is rescaled to compare with this l1.
  const double l1 = trials_[last].penalty.l1;
  const Index base = std::max<Index>(last - 2, 0);
  const Index end = std::min(next_ + last + batch_size_, std::ssize(penalties_) - 1);
  const double l1_ahead = penalties_[end].l1;
  if (const double behind = trials_[base].penalty.l1 - l1; behind > 0) {
    const double ahead = std::min((l1 - l1_ahead) / behind, 4.0);
    const auto expected = (1 + ahead) * products.col(last) - ahead * products.col(base);
    priorities = priorities.max(problem_.steepness(expected.array()) * scale * (l1 / l1_ahead));
  }

  Eigen::ArrayXd worst_ratio = Eigen::ArrayXd::Zero(count);
  for (Index t = 0; t <= last; ++t)
    worst_ratio.head(count) = worst_ratio.max(gradient_bounds(t) * (1 / trials_[t].penalty.l1));
  for (Index c = 0; c < count; ++c) {
    std::int8_t trial = kNoViolation;
    if (worst_ratio[c] > 1 - 4 * kEpsilon) {
      priorities[c] += worst_ratio[c] * l1_max_;  // ahead of every column that violates nothing
      trial = 0;
      while (trial < last && gradient_bounds(trial)[c] <= trials_[trial].penalty.l1) ++trial;
    }
    first_violation_[first + c] = trial;
  }
}

// The priorities are upper bounds on the gradients at b = 0, so few columns need exact values.
void PathSolver::find_l1_max() {
  for (Index count = 8;; count *= 2) {
    Indices larger;
    for (Index j = 0; j < priorities_.size(); ++j) {
      if (priorities_[j] > l1_max_ && !set_.contains(j)) larger.push_back(j);
    }
    if (larger.empty()) return;
    keep_largest(larger, count, priorities_);
    add(std::move(larger));
    const Array2d products = set_.products(problem_.y);
    for (Index s = 0; s < set_.size(); ++s)
      l1_max_ = std::max(l1_max_, problem_.steepness(products(s, 0)) / set_[s].l1_factor);
  }
}

// Adds to the working set the columns that the screen could not clear, trial by trial while they
// are few. Returns the number of trials that can now be certified on the working set alone.
Index PathSolver::add_possible_violators() {
  std::vector<Indices> violators(trials_.size());
  for (Index j = 0; j < priorities_.size() && !all_are_candidates_; ++j) {
    if (first_violation_[j] != kNoViolation && !set_.contains(j))
      violators[first_violation_[j]].push_back(j);
  }
  Indices chosen;
  Index trial = 0;
  for (; trial < std::ssize(trials_); ++trial) {
    if (std::ssize(chosen) + std::ssize(violators[trial]) > 64 + set_.size() / 4) break;
    chosen.insert(chosen.end(), violators[trial].begin(), violators[trial].end());
  }
  add(std::move(chosen));
  return trial;
}

// Where a threshold is so small that rounding in the gradient spoils the dual point, the largest
// violation of the optimality conditions stands in for the gap. Coefficients that nearly cancel
// must first have been refined by QR, because their rounding would excuse a large violation.
std::optional<double> PathSolver::certified_gap(const Trial& trial, const Vector& products) const {
  Certificate found =
      certify(set_, trial.penalty, trial.b, products, irls_ ? 0 : trial.residual.squaredNorm());
  if (irls_) found.gap += irls_->row_gap(trial.fit, trial.residual, found.rho);
  if (found.gap <= tolerance_) return found.gap;
  if (nearly_cancels(trial.b) && !by_qr_) return std::nullopt;
  const double noise = 16 * (nearly_cancels(trial.b) ? kCarriedNoise : gradient_noise(trial.b));
  const double gap_from_rounding =
      std::pow(noise / found.smallest_threshold, 2) + noise * (trial.b.lpNorm<1>() - 100);
  if (gap_from_rounding > tolerance_ && found.violation <= std::min(noise, tolerance_))
    return found.violation;
  return std::nullopt;
}

// The slots where b is not zero, in the order of X.
Indices PathSolver::sorted_support(const Vector& b) const {
  Indices support = support_of(b);
  std::ranges::sort(support, {}, [&](Index s) { return set_[s].column; });
  return support;
}

void PathSolver::accept(const Trial& trial, const Indices& support, double gap) {
  for (const Index s : support) {
    solutions_.columns.push_back(set_[s].column);
    solutions_.values.push_back(trial.b[s] * problem_.scale[set_[s].column]);
  }
  solutions_.starts.push_back(std::ssize(solutions_.columns));
  solutions_.gaps.push_back(gap);
  if (irls_) {
    for (const double along : irls_->along_basis(trial.fit))
      solutions_.along_basis.push_back(along);
  }
  refinements_ = 0;
  ++next_;
  if (std::ssize(support) > max_nonzero_) penalties_.resize(next_);
}

// `products` has the gradients of the first trials. Returns how many of them pass in a row.
Index PathSolver::accept_certified(const Array2d& products) {
  const Index count = products.cols();
  std::vector<std::optional<double>> gaps(count);
  std::vector<Indices> supports(count);
  const double flops = 400.0 * (set_.size() + (irls_ ? problem_.y.size() : 0)) * count;
  parallel_for(count, flops, [&](Index t) {
    gaps[t] = certified_gap(trials_[t], products.col(t));
    supports[t] = sorted_support(trials_[t].b);
  });
  Index passed = 0;
  for (; passed < count && gaps[passed]; ++passed)
    accept(trials_[passed], supports[passed], *gaps[passed]);
  return passed;
}

// After a batch that passed. Once the support is a fair share of X, a pass costs less than the
// solves that are lost when a long batch fails.
Index PathSolver::next_batch_size() const {
  const Index repaid = std::max<Index>(priorities_.size() / (2 * nonzeros(b_) + 1), 4);
  const Index size = std::min(batch_size_ + 2, screen_.longest_batch());
  return all_are_candidates_ ? size : std::min(size, repaid);
}

void PathSolver::drop_inactive_columns(const Vector& products, double l1) {
  if (set_.size() <= 64) return;
  if (irls_) irls_->release_slots(b_);
  Indices inactive;
  Vector ratios(set_.size());
  for (Index s = 0; s < set_.size(); ++s) {
    if (b_[s] == 0 && set_[s].column != WorkingSet::kEmpty) inactive.push_back(s);
    ratios[s] = problem_.steepness(products[s]) / (l1 * set_[s].l1_factor);
  }
  Indices nearest = inactive;
  keep_largest(nearest, 64 + nonzeros(b_) / 2, ratios);
  std::vector<bool> is_nearest(set_.size());
  for (const Index s : nearest) is_nearest[s] = true;
  for (const Index s : inactive) {
    if (ratios[s] < (is_nearest[s] ? kRetainedGradient : kTiedGradient)) set_.remove(s);
  }
}

// The priority that about `count` columns outside the working set reach, from a sample of them.
double PathSolver::least_priority(Index count) const {
  constexpr Index kStride = 13;  // a prime, in case the columns of X come in a pattern
  const double floor = kCandidateGradient * l1_of_b_;
  std::vector<double> sample;
  for (Index j = 0; j < priorities_.size(); j += kStride) {
    if (priorities_[j] > floor && !set_.contains(j)) sample.push_back(priorities_[j]);
  }
  if (std::ssize(sample) <= count / kStride) return floor;
  std::ranges::nth_element(sample, sample.begin() + count / kStride, std::greater());
  return sample[count / kStride];
}

void PathSolver::choose_candidates() {
  if (all_are_candidates_) return;
  const Index p = priorities_.size();
  const Index count = std::max(kMinCandidates, p / kColumnsPerCandidate);
  all_are_candidates_ = p <= 2 * count;
  const double least = all_are_candidates_ ? -kInfinity : least_priority(count);
  candidates_.resize(p);
  Index chosen = 0;
  for (Index j = 0; j < p; ++j) {
    candidates_[chosen] = j;
    const bool is_eligible = gradient_scale_[j] > 0 && (all_are_candidates_ || !set_.contains(j));
    if (is_eligible) chosen += all_are_candidates_ || priorities_[j] >= least;
  }
  candidates_.resize(chosen);
  candidate_gradients_.setZero(chosen);
}

// Prepares another attempt at b_, whose gradient is `products`.
void PathSolver::counter_rounding(const Vector& products) {
  if (++refinements_ > kMaxRefinements)
    throw NotConverged("rounding keeps the duality gap above tol");
  by_qr_ |= nearly_cancels(b_);
  if (irls_) {
    irls_->tighten();
    if (by_qr_) irls_->use_qr();
  } else if (!by_qr_) {
    subproblem_.refine_from(b_, products);
  }
}

void PathSolver::check_batch() {
  if (!std::exchange(started_, true)) {
    find_l1_max();
    l1_of_b_ = l1_max_;
    residual_of_b_ = trials_[0].residual;
    choose_candidates();
    candidate_gradients_ = priorities_(candidates_);
    return;
  }
  const Index added_before = columns_added_;
  const Index checkable = add_possible_violators();
  Array2d residuals(problem_.y.size(), checkable);
  for (Index t = 0; t < checkable; ++t)
    residuals.col(t) = irls_ ? irls_->residual(trials_[t].residual) : trials_[t].residual;
  const Array2d products = set_.products(residuals);
  const Index passed = accept_certified(products);

  const bool all_passed = passed == std::ssize(trials_);
  const Trial& resume = all_passed ? trials_.back() : trials_[passed];
  if (all_passed) {
    batch_size_ = next_batch_size();
    drop_inactive_columns(products.col(passed - 1), resume.penalty.l1);
    if (all_are_candidates_) return;
  } else {
    batch_size_ = std::max(passed, (batch_size_ + 1) / 2);
    b_.setZero().head(resume.b.size()) = resume.b;
    l1_of_b_ = resume.penalty.l1;
    residual_of_b_ = resume.residual;
    previous_.reset();
    if (irls_) irls_->restore(resume.fit);
    // With no column missing, only rounding can have failed the first trial.
    if (passed == 0 && checkable > 0 && columns_added_ == added_before)
      counter_rounding(products.col(0));
  }
  choose_candidates();
  screen_candidates(resume.residual);
}

}  // namespace lsq
