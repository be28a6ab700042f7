#include "lasso/follower.hpp"

#include "lasso/certificate.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A longer span saves passes over X and needs a larger pool, which is read at every penalty.
constexpr Index kLongestSpan = 12;
constexpr Index kSmallestPool = 2048, kColumnsPerPoolColumn = 16;
// A column whose expected pull is under this share of the threshold stays out of the pool.
constexpr double kLikelyPull = 0.6;
constexpr std::int8_t kCleared = 127;

// Keeps the `count` candidates with the largest values.
void keep_largest(Indices& candidates, Index count, const Vector& values) {
  if (std::ssize(candidates) <= count) return;
  std::nth_element(candidates.begin(), candidates.begin() + count, candidates.end(),
                   [&](Index a, Index b) { return values[a] > values[b]; });
  candidates.resize(count);
}

Index nonzeros(const Vector& b) { return (b.array() != 0).count(); }

}  // namespace

Follower::Follower(const Matrix& x, const Screen& screen, LassoProblem problem, double budget)
    : problem_(std::move(problem)),
      screen_(screen),
      set_(x, problem_, budget),
      subproblem_(set_),
      reach_(problem_.scale.cwiseQuotient(problem_.l1_factor)),
      scores_(x.cols()),
      first_suspected_(x.cols(), kCleared) {}

void Follower::schedule(std::vector<Penalty> penalties, double tolerance, Index most_nonzero) {
  penalties_ = std::move(penalties);
  tolerance_ = tolerance;
  most_nonzero_ = most_nonzero;
  next_ = 0;
}

void Follower::add(Indices columns) {
  columns_added_ += std::ssize(columns);
  set_.add(std::move(columns));
  b_.conservativeResizeLike(Vector::Zero(set_.size()));
}

Vector Follower::pool_pulls(const Vector& residual) const {
  const Array2d v = residual.cwiseProduct(problem_.root_weights);
  const double norm = v.norm();
  Vector pulls(std::ssize(pool_));
  screen_.products(pool_, v, [&](Index first, const Array2d& dots, const Vector& errors) {
    for (Index c = 0; c < dots.rows(); ++c) {
      const Index j = pool_[first + c];
      const double error = errors[c] + (problem_.fill_slack.size() ? problem_.fill_slack[j] : 0.0);
      pulls[first + c] = (std::abs(dots(c, 0)) + error * norm) * reach_[j];
    }
  });
  return pulls;
}

// Only the strongest join: among correlated columns, a few take the pull off all the others.
bool Follower::add_from_pool(double l1) {
  Indices chosen;
  for (Index c = 0; c < pulls_.size(); ++c) {
    if (pulls_[c] > l1 && !set_.contains(pool_[c])) chosen.push_back(c);
  }
  if (chosen.empty()) return false;
  keep_largest(chosen, 32 + set_.size() / 4, pulls_);
  for (Index& c : chosen) c = pool_[c];
  add(std::move(chosen));
  return true;
}

// Between kinks the path is linear in l1, so an iterative solver starts from the extrapolation.
void Follower::predict_start(Penalty penalty) {
  auto earlier = std::exchange(before_, {{l1_of_b_, b_}});
  if (!exact_ && earlier && earlier->first > l1_of_b_) {
    const double ratio = std::min((l1_of_b_ - penalty.l1) / (earlier->first - l1_of_b_), 1.0);
    earlier->second.conservativeResizeLike(Vector::Zero(b_.size()));
    const Vector predicted = b_ + ratio * (b_ - earlier->second);
    b_ = (predicted.array() * b_.array() > 0).select(predicted, 0.0);
  }
  l1_of_b_ = penalty.l1;
}

Follower::Trial Follower::solve_with_pool(Penalty penalty) {
  predict_start(penalty);
  add_from_pool(penalty.l1);
  // An iterative solver first works roughly, until the working set is complete.
  const double tight = 0.9 * tolerance_;
  for (double tolerance = std::max(tight, 1e-4);;) {
    exact_ = subproblem_.solve(penalty, tolerance, b_);
    Vector residual = set_.residual(b_);
    pulls_ = pool_pulls(residual);
    if (!add_from_pool(penalty.l1) && (exact_ || tolerance == tight)) {
      const double norm = residual.cwiseProduct(problem_.root_weights).norm();
      return {penalty, b_, std::move(residual), norm};
    }
    tolerance = tight;
  }
}

Array2d Follower::propose() {
  trials_.clear();
  if (!started_) {
    trials_.push_back(
        {{0, 0}, {}, problem_.y, problem_.y.cwiseProduct(problem_.root_weights).norm()});
  }
  for (Index k = next_; k < std::min(next_ + span_, std::ssize(penalties_)); ++k) {
    trials_.push_back(solve_with_pool(penalties_[k]));
    if (nonzeros(b_) > most_nonzero_) break;
  }
  Array2d v(problem_.y.size(), pool_is_everything_ ? 0 : std::ssize(trials_));
  for (Index t = 0; t < v.cols(); ++t)
    v.col(t) = trials_[t].residual.cwiseProduct(problem_.root_weights);
  return v;
}

void Follower::inspect(Index first, const ArrayView& dots, Vector errors) {
  const Index count = dots.rows(), last = dots.cols() - 1;
  if (problem_.fill_slack.size()) errors += problem_.fill_slack.segment(first, count);
  const auto reach = reach_.segment(first, count).array();
  auto scores = scores_.segment(first, count).array();
  const auto pulls = [&](Index t) {
    return (dots.col(t).array().abs() + errors.array() * trials_[t].weighted_norm) * reach;
  };
  scores = pulls(last);
  if (!started_) return;

  Eigen::ArrayXd strongest = Eigen::ArrayXd::Zero(count);
  for (Index t = 0; t <= last; ++t)
    strongest = strongest.max(pulls(t) * (1 / trials_[t].penalty.l1));
  const double l1 = trials_[last].penalty.l1;
  const Index base = std::max<Index>(last - 2, 0);
  const double l1_ahead = penalties_[std::min(next_ + last + span_, std::ssize(penalties_) - 1)].l1;
  if (const double behind = trials_[base].penalty.l1 - l1; behind > 0) {
    const double ahead = std::min((l1 - l1_ahead) / behind, 4.0);
    scores = scores.max(((1 + ahead) * dots.col(last) - ahead * dots.col(base)).array().abs() *
                        reach * (l1 / l1_ahead));
  }
  for (Index c = 0; c < count; ++c) {
    std::int8_t trial = kCleared;
    if (strongest[c] > 1 - 4 * kEpsilon) {
      scores[c] += strongest[c] * l1_max_;  // a suspect goes to the head of the next pool
      for (trial = 0; trial < last && pulls(trial)[c] <= trials_[trial].penalty.l1;) ++trial;
    }
    first_suspected_[first + c] = trial;
  }
}

// The scores are upper bounds on the pulls at b = 0, so few columns need exact values.
void Follower::find_l1_max() {
  for (Index batch = 8;; batch *= 2) {
    Indices candidates;
    for (Index j = 0; j < scores_.size(); ++j) {
      if (scores_[j] > l1_max_ && !set_.contains(j)) candidates.push_back(j);
    }
    if (candidates.empty()) return;
    keep_largest(candidates, batch, scores_);
    add(std::move(candidates));
    const Array2d products = set_.products(problem_.y);
    for (Index s = 0; s < set_.size(); ++s)
      l1_max_ = std::max(l1_max_, std::abs(products(s, 0)) / set_[s].l1_factor);
  }
}

// Loads the columns that the pass could not clear, for as many trials as that stays cheap, and
// returns the number of those trials.
Index Follower::add_suspects() {
  std::vector<Indices> suspects(trials_.size());
  for (Index j = 0; j < scores_.size() && !pool_is_everything_; ++j) {
    if (first_suspected_[j] != kCleared && !set_.contains(j))
      suspects[first_suspected_[j]].push_back(j);
  }
  Indices loaded;
  Index trial = 0;
  for (; trial < std::ssize(trials_); ++trial) {
    if (std::ssize(loaded) + std::ssize(suspects[trial]) > 64 + set_.size() / 4) break;
    loaded.insert(loaded.end(), suspects[trial].begin(), suspects[trial].end());
  }
  add(std::move(loaded));
  return trial;
}

// Where a threshold is so small that rounding in the gradient spoils the dual point, the
// optimality residual stands in for the gap.
std::optional<double> Follower::certified_gap(const Trial& trial, const Vector& products) const {
  const Certificate found =
      certify(set_, trial.penalty, trial.b, products, trial.residual.squaredNorm());
  if (found.gap <= tolerance_) return found.gap;
  const double noise = 16 * gradient_noise(trial.b);
  const double spoiled =
      std::pow(noise / found.smallest_threshold, 2) + noise * (trial.b.lpNorm<1>() - 100);
  if (spoiled > tolerance_ && found.violation <= std::min(noise, tolerance_))
    return found.violation;
  return std::nullopt;
}

void Follower::accept(const Trial& trial, double gap) {
  Indices support = support_of(trial.b);
  std::sort(support.begin(), support.end(),
            [&](Index a, Index b) { return set_[a].column < set_[b].column; });
  for (const Index s : support) {
    solutions_.columns.push_back(set_[s].column);
    solutions_.values.push_back(trial.b[s] * problem_.scale[set_[s].column]);
  }
  solutions_.starts.push_back(std::ssize(solutions_.columns));
  solutions_.gaps.push_back(gap);
  retries_ = 0;
  ++next_;
  if (std::ssize(support) > most_nonzero_) penalties_.resize(next_);
}

void Follower::drop_idle_columns(const Vector& products, double l1) {
  if (set_.size() <= 64) return;
  for (Index s = 0; s < set_.size(); ++s) {
    const bool idle = b_[s] == 0 && std::abs(products[s]) < 0.9 * l1 * set_[s].l1_factor;
    if (idle && set_[s].column != WorkingSet::kEmpty) set_.remove(s);
  }
}

void Follower::choose_pool() {
  if (pool_is_everything_) return;
  const Index p = scores_.size(), size = std::max(kSmallestPool, p / kColumnsPerPoolColumn);
  pool_is_everything_ = p <= 2 * size;
  pool_.clear();
  for (Index j = 0; j < p; ++j) {
    const bool likely = scores_[j] > kLikelyPull * l1_of_b_ && !set_.contains(j);
    if (reach_[j] > 0 && (pool_is_everything_ || likely)) pool_.push_back(j);
  }
  if (pool_is_everything_) return;
  keep_largest(pool_, size, scores_);
  for (Index s = 0; s < set_.size(); ++s) {
    if (set_[s].column != WorkingSet::kEmpty && b_[s] == 0) pool_.push_back(set_[s].column);
  }
  std::sort(pool_.begin(), pool_.end());
}

void Follower::conclude() {
  if (!std::exchange(started_, true)) {
    find_l1_max();
    l1_of_b_ = l1_max_;
    choose_pool();
    pulls_ = scores_(pool_);
    return;
  }
  const Index known = columns_added_, checkable = add_suspects();
  Array2d residuals(problem_.y.size(), checkable);
  for (Index t = 0; t < checkable; ++t) residuals.col(t) = trials_[t].residual;
  const Array2d products = set_.products(residuals);
  Index passed = 0;
  for (; passed < checkable; ++passed) {
    const auto gap = certified_gap(trials_[passed], products.col(passed));
    if (!gap) break;
    accept(trials_[passed], *gap);
  }

  const Trial& resume = trials_[std::min(passed, std::ssize(trials_) - 1)];
  if (passed == std::ssize(trials_)) {
    span_ = std::min(span_ + 2, kLongestSpan);
    drop_idle_columns(products.col(passed - 1), resume.penalty.l1);
  } else {
    span_ = std::max(passed, (span_ + 1) / 2);
    b_.setZero().head(resume.b.size()) = resume.b;
    l1_of_b_ = resume.penalty.l1;
    before_.reset();
    if (passed == 0 && checkable > 0 && columns_added_ == known) {
      if (++retries_ > 8) throw NotConverged("rounding keeps the duality gap above tol");
      subproblem_.refine_from(b_, products.col(0));
    }
  }
  if (pool_is_everything_ && passed == std::ssize(trials_)) return;
  choose_pool();
  pulls_ = pool_pulls(resume.residual);
}

}  // namespace lsq
