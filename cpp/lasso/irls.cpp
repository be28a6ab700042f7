#include "lasso/irls.hpp"

#include <Eigen/Cholesky>

#include "lasso/certificate.hpp"
#include "lasso/qr_newton.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Rows in one task: their few vectors stay in the second-level cache.
constexpr Index kTaskRows = 4096;
// The cost of an exponential and the arithmetic around it.
constexpr double kFlopsPerRow = 100;
// New weights need about this many steps at each penalty, so only further ones count as wasted.
constexpr Index kUsefulSteps = 2;
// A Gram matrix and its factor cost about one step for every so many columns.
constexpr Index kColumnsPerStep = 20;
// A warm start needs under ten steps. After this many, the certificate decides what is next.
constexpr Index kMaxSteps = 200;
// Up to this change in η the score is updated linearly, with a relative error of its square.
constexpr double kLinearShift = 0.01;
// Combining steps may magnify their rounding errors by at most this.
constexpr double kMaxRounding = 1000;
// A step that moves η this far overflows nothing, and its bound refuses it.
constexpr double kLargestMove = 650;

double largest(const Vector& v) { return v.size() ? v.lpNorm<Eigen::Infinity>() : 0.0; }

// Picks the same rows of any vector.
struct Rows : Range {
  auto operator()(auto& vector) const { return vector.segment(begin, size()); }
};

// The sum of compute(rows) over the tasks.
auto sum_rows(Index n, double flops_per_row, const auto& compute) {
  const Range all{0, n};
  return parallel_sum(all.pieces(kTaskRows), flops_per_row * n,
                      [&](Index task) { return compute(Rows{all.piece(task, kTaskRows)}); });
}

void for_rows(Index n, FunctionRef<void(Rows)> body) {
  parallel_pieces({0, n}, kTaskRows, kFlopsPerRow * n, [&](Range rows) { body(Rows{rows}); });
}

}  // namespace

Irls::Irls(LassoProblem& problem, WorkingSet& set, Subproblem& subproblem)
    : problem_(problem),
      likelihood_(*problem.likelihood),
      set_(set),
      subproblem_(subproblem),
      prior_weights_(problem.root_weights.cwiseAbs2()),
      inverse_roots_((prior_weights_.array() > 0).select(problem.root_weights.cwiseInverse(), 0.0)),
      score_(problem.y.size()),
      residual_(problem.y.size()),
      curvature_(problem.y.size()),
      skews_(Vector::Ones(problem.y.size())) {
  unpenalized_ = inverse_roots_.asDiagonal() * problem.basis;
  unpenalized_sizes_ = unpenalized_.cwiseAbs().colwise().maxCoeff().transpose();
  restore(likelihood_.null_fit);
  reweight(curvature_);
  problem_.y = residual_;
  null_score_ = score_size_;
}

void Irls::restore(const Vector& fit) {
  fit_ = fit;
  ahead_.clear();
  rounding_ = kMaxRounding;
  last_step_ = path_step_ = steps_here_ = earlier_guess_ = guess_here_ = {};
  evaluate();
}

// Sets the score and curvature, after Newton steps in the unpenalised coefficients.
void Irls::evaluate() {
  const Index n = fit_.size();
  const Index rank = unpenalized_.cols();
  const double unit = likelihood_.unit;
  columns_.assign(columns_.size(), WorkingSet::kEmpty);
  for (Index step = 0; step < kMaxSteps; ++step) {
    // The Hessian of the unpenalised columns, with their gradient beside it.
    const Array2d sums = sum_rows(n, kFlopsPerRow + 2.0 * rank * rank, [&](Rows part) {
      const Vector eta = part(likelihood_.offset) + unit * part(fit_);
      evaluate_rows(likelihood_.family, part(likelihood_.y), eta, part(score_), part(curvature_));
      if (likelihood_.family == Family::kBinomial)
        part(skews_) = 1 - 2 * (part(likelihood_.y) - part(score_)).array();
      part(score_).array() *= part(likelihood_.weights).array() * (1 / unit);
      part(curvature_).array() *= part(likelihood_.weights).array();
      const auto columns = unpenalized_.middleRows(part.begin, part.size());
      Array2d right(part.size(), rank + 1);
      right.leftCols(rank) = part(curvature_).asDiagonal() * columns;
      right.col(rank) = part(score_);
      return column_dots(pointers_to(columns), pointers_to(right), part.size());
    });
    const Vector coefficients = Array2d(sums.leftCols(rank)).ldlt().solve(Vector(sums.col(rank)));
    last_shift_ = unit * unpenalized_sizes_.dot(coefficients.cwiseAbs());
    if (last_shift_ <= kLinearShift) {
      const Eigen::Array2d sizes = sum_rows(n, kFlopsPerRow, [&](Rows part) {
        const Vector shift = unpenalized_.middleRows(part.begin, part.size()) * coefficients;
        part(fit_) += shift;
        part(score_) -= part(curvature_).cwiseProduct(shift);
        part(residual_) = part(score_).cwiseProduct(part(inverse_roots_));
        return Eigen::Array2d(part(score_).lpNorm<1>(), part(residual_).squaredNorm());
      });
      score_size_ = sizes[0];
      rss_ = sizes[1];
      return;
    }
    const Vector shift = unpenalized_ * coefficients;
    const double size = unit * largest(shift);
    // This length minimises the bound on the deviance.
    if (size > 0) fit_ += std::log1p(size) / size * shift;
    checkpoint();
  }
  throw NotConverged("the unpenalised coefficients do not converge");
}

// The floors keep the working response, and the ratio of two weights, of a moderate size. They
// change no solution, because the gradient does not depend on the weights.
void Irls::reweight(const Vector& curvature) {
  const Index n = fit_.size();
  const double least = 1e-13 * curvature.sum() / prior_weights_.sum();
  const Vector roots = curvature.cwiseMax(1e-3 * likelihood_.unit * score_.cwiseAbs())
                           .cwiseMax(least * prior_weights_)
                           .cwiseSqrt();
  const Vector ratios = roots.cwiseProduct(inverse_roots_);
  problem_.root_weights = roots;
  inverse_roots_ = (roots.array() > 0).select(roots.cwiseInverse(), 0.0);
  for (Index k = 0; k < unpenalized_.cols(); ++k) {  // Gram–Schmidt, twice
    auto q = problem_.basis.col(k);
    q = roots.cwiseProduct(unpenalized_.col(k));
    for (Index j = 0; j < 2 * k; ++j) {
      const double* earlier = problem_.basis.col(j % k).data();
      axpy(-dot(earlier, q.data(), n), earlier, q.data(), n);
    }
    q.normalize();
  }
  residual_ = residual(score_);
  set_.reweight(ratios);
  subproblem_.forget_columns();
  wasted_steps_ = wasted_gradients_ = 0;
  fresh_weights_ = true;
}

// Brings the gradient up to date, for the slots that lack it.
void Irls::match_slots() {
  const Index m = set_.size();
  products_.conservativeResizeLike(Vector::Zero(m));
  columns_.resize(m, WorkingSet::kEmpty);
  Indices changed;
  for (Index s = 0; s < m; ++s) {
    if (std::exchange(columns_[s], set_[s].column) != set_[s].column) changed.push_back(s);
  }
  if (changed.empty()) return;
  const Array2d found = set_.products(residual_, changed);
  for (const Index s : changed) products_[s] = found(s, 0);
}

Vector Irls::fit_of(const Vector& b) const {
  return set_.combination(b).cwiseProduct(inverse_roots_);
}

// Takes out of `step` the columns where b is 0.
void Irls::confine(Step& step, const Vector& b) const {
  step.b.conservativeResizeLike(Vector::Zero(b.size()));
  const Vector outside = (b.array() == 0).select(step.b, 0.0);
  if (largest(outside) == 0) return;
  step.b -= outside;
  step.fit -= fit_of(outside);
}

// The best step from the end of `plain` along itself and the earlier steps, with the signs fixed.
Irls::Step Irls::accelerated(Penalty penalty, const Vector& b, const Step& plain) {
  const Vector end = b + plain.b;
  // Only a step in which some column leaves needs a confined copy.
  Step own = largest((end.array() == 0).select(b, 0.0)) > 0 ? plain : Step();
  std::vector<const Step*> steps;
  ColumnPointers fits;
  if (own.b.size() == 0 && largest(plain.b) > 0) {
    steps.push_back(&plain);
    fits.push_back(plain.fit.data());
  }
  for (Step* step : {&own, &last_step_, &path_step_, &earlier_guess_}) {
    if (step->b.size() == 0) continue;
    confine(*step, end);
    if (largest(step->b) == 0) continue;
    steps.push_back(step);
    fits.push_back(step->fit.data());
  }
  const Index count = std::ssize(steps);
  if (count == 0) return plain;
  const Array2d sums = sum_rows(fit_.size(), kFlopsPerRow, [&](Rows rows) {
    ColumnPointers parts = fits;
    for (const double*& part : parts) part += rows.begin;
    // The variance changes along the step, so its value half way gives the change in the score.
    const auto shift = rows(plain.fit).array();
    const Vector bent =
        shift * (1 + (likelihood_.unit / 2 * rows(skews_).array() * shift).max(-0.5).min(0.5));
    parts.push_back(bent.data());
    Array2d weighted(rows.size(), count);
    for (Index i = 0; i < count; ++i) {
      weighted.col(i) = Vector::Map(parts[i], rows.size())
                            .cwiseProduct(curvature_.segment(rows.begin, rows.size()));
    }
    return column_dots(pointers_to(weighted), parts, rows.size());
  });
  Array2d hessian = sums.leftCols(count);
  Vector gradient = -sums.col(count);
  for (const Index s : support_of(end)) {
    const double ridge = penalty.l2 * set_[s].l2_factor;
    const double slope =
        products_[s] - ridge * end[s] - std::copysign(penalty.l1 * set_[s].l1_factor, end[s]);
    for (Index i = 0; i < count; ++i) {
      gradient[i] += slope * steps[i]->b[s];
      for (Index j = 0; j < count; ++j) hessian(i, j) += ridge * steps[i]->b[s] * steps[j]->b[s];
    }
  }
  hessian.diagonal() *= 1 + 1e-6;  // the steps may be parallel
  const Vector amounts = hessian.ldlt().solve(gradient);

  Step result{end, Vector(fit_.size()), plain.rounding};
  for_rows(fit_.size(), [&](Rows part) {
    part(result.fit) = part(plain.fit);
    for (Index i = 0; i < count; ++i) part(result.fit) += amounts[i] * part(steps[i]->fit);
  });
  for (Index i = 0; i < count; ++i) {
    result.b += amounts[i] * steps[i]->b;
    result.rounding += amounts[i] * steps[i]->rounding;
  }
  confine(result, (result.b.array() * end.array()).max(0.0));
  result.b -= b;
  return result;
}

// Whether `length` times the step lowers the criterion, by the bound in family.hpp.
bool Irls::descends(Penalty penalty, const Vector& b, const Step& step, double length) const {
  double slope = 0;
  double second_order = 0;
  for (const Index s : support_of(step.b)) {
    const double change = length * step.b[s];
    const double ridge = penalty.l2 * set_[s].l2_factor;
    const bool keeps_sign = b[s] * (b[s] + change) > 0;
    const double growth =
        keeps_sign ? (b[s] > 0 ? change : -change) : std::abs(b[s] + change) - std::abs(b[s]);
    slope += 2 * (penalty.l1 * set_[s].l1_factor * growth + (ridge * b[s] - products_[s]) * change);
    second_order += ridge * change * change;
  }
  const double unit = likelihood_.unit;
  // A row that moves by t adds at most V · 2 (exp(t) − 1 − t), or V t² (1 + t/2) up to t = 1.
  const double rows = sum_rows(fit_.size(), kFlopsPerRow, [&](Rows part) {
    const Eigen::ArrayXd t = ((length * unit) * part(step.fit).array().abs()).min(kLargestMove);
    if (t.maxCoeff() <= 1) return (part(curvature_).array() * t.square() * (1 + t / 2)).sum();
    return 2 * (part(curvature_).array() * (t.exp() - 1 - t)).sum();
  });
  return slope + second_order + rows / (unit * unit) <= 0;
}

double Irls::safe_length(Penalty penalty, const Vector& b, const Step& step) const {
  // Rounding hides the gain of a step that moves η by less than this. With fresh weights, one that
  // moves it by under 0.1 needs no test.
  const double shortest = (by_qr_ ? 0.1 : 1e-10) / (likelihood_.unit * largest(step.fit));
  double length = 1;
  while (length > shortest && !descends(penalty, b, step, length)) length /= 2;
  return length;
}

Irls::Step Irls::qr_step(Penalty penalty, const Vector& b) const {
  Vector end = b;
  Vector residual = residual_;
  qr_newton(set_, penalty, end, residual);
  const Step step{end - b, (residual_ - residual).cwiseProduct(inverse_roots_)};
  const double length = safe_length(penalty, b, step);
  return {length * step.b, length * step.fit};
}

// That of a new product with Z; see `Step`.
std::complex<double> Irls::fresh_rounding() {
  ++steps_taken_;
  return std::polar(1.0, steps_taken_ * steps_taken_);
}

// Solves the least-squares problem.
Irls::Step Irls::next_step(Penalty penalty, double tolerance, const Vector& b) {
  const Index n = fit_.size();
  Vector fitted(n);
  for_rows(n,
           [&](Rows part) { part(fitted) = part(fit_).cwiseProduct(part(problem_.root_weights)); });
  set_.project(fitted.data());
  for_rows(n, [&](Rows part) { part(problem_.y) = part(fitted) + part(residual_); });
  subproblem_.retarget(b, products_);
  Vector end = b;
  exact_ = subproblem_.solve(penalty, tolerance, end);
  // Taking the fit from the whole of b keeps rounding errors from adding up along the path.
  Step plain{end - b, set_.combination(end), fresh_rounding() - rounding_};
  for_rows(n, [&](Rows part) {
    part(plain.fit) = (part(plain.fit) - part(fitted)).cwiseProduct(part(inverse_roots_));
  });
  Step faster = accelerated(penalty, b, plain);
  if (guess_here_.b.size() == 0) guess_here_ = plain;
  if (std::abs(rounding_ + faster.rounding) <= kMaxRounding && descends(penalty, b, faster, 1))
    return faster;
  const double length = safe_length(penalty, b, plain);
  if (length < 1 && !fresh_weights_) wasted_steps_ += set_.size();
  return {length * plain.b, length * plain.fit, length * plain.rounding};
}

void Irls::take(Step step, Vector& b) {
  last_step_ = std::move(step);
  b += last_step_.b;
  rounding_ += last_step_.rounding;
  if (steps_here_.b.size() == 0) steps_here_.fit.setZero(fit_.size());
  steps_here_.b.conservativeResizeLike(Vector::Zero(b.size()));
  steps_here_.b += last_step_.b;
  steps_here_.rounding += last_step_.rounding;
  for_rows(fit_.size(), [&](Rows part) {
    part(fit_) += part(last_step_.fit);
    part(steps_here_.fit) += part(last_step_.fit);
  });
  fresh_weights_ = false;
  evaluate();
  checkpoint();
}

void Irls::take_point_ahead(Vector& b) {
  Lookahead::Point point = std::move(ahead_.front());
  ahead_.erase(ahead_.begin());
  point.b.conservativeResizeLike(Vector::Zero(b.size()));
  point.fit -= fit_;
  take({point.b - b, std::move(point.fit), fresh_rounding() - rounding_}, b);
  products_ = std::move(point.products);
  columns_ = std::move(point.columns);
}

// Near separation the whole criterion is small, and the gap must be small beside it.
double Irls::target(double tolerance) const {
  return margin_ * tolerance * std::min(1.0, 10 * score_size_ / null_score_);
}

// The Gram matrix holds the support and a few more.
Index Irls::gram_order(const Vector& b) const {
  return std::min<Index>({set_.size(), fit_.size(), nonzeros(b) * 5 / 4});
}

// The weights that the fit would have at `l1`, if it went on as it did at the last penalty.
Vector Irls::expected_curvature(double l1) const {
  if (steps_here_.b.size() == 0) return curvature_;
  const double steps = extrapolation(earlier_l1_, penalty_.l1, l1);
  // An extreme row must not get a weight far from any that it will have.
  const Vector change = (likelihood_.unit * steps * steps_here_.fit).cwiseMax(-1).cwiseMin(1);
  const Vector eta = likelihood_.offset + likelihood_.unit * fit_ + change;
  Vector residual(eta.size());
  Vector variance(eta.size());
  evaluate_rows(likelihood_.family, likelihood_.y, eta, residual, variance);
  return variance.cwiseProduct(likelihood_.weights);
}

void Irls::look_ahead(std::span<const Penalty> penalties, double tolerance, const Vector& b,
                      Lookahead::Admit admit) {
  // Both sides are flops for each row. Weighting a column again costs as much as 30 products.
  const Index order = gram_order(b);
  if (4 * set_.size() * wasted_gradients_ > order * (order + 30)) {
    reweight(expected_curvature(penalties[penalties.size() / 2].l1));
    fresh_weights_ = false;
  }
  Lookahead lookahead(set_, subproblem_, inverse_roots_);
  Lookahead::Point last{penalty_, b, fit_};
  Lookahead::Point earlier = last;
  if (steps_here_.b.size() > 0) {
    earlier.penalty.l1 = earlier_l1_;
    earlier.b.head(steps_here_.b.size()) -= steps_here_.b;
    earlier.fit -= steps_here_.fit;
  }
  // The margin is for the target, which falls along the path.
  const double goal = 0.7 * target(tolerance);
  ahead_ = lookahead.solve(std::move(earlier), std::move(last), penalties, goal, admit);
  wasted_gradients_ +=
      std::max<Index>(lookahead.gradients() - kUsefulSteps * std::ssize(ahead_), 0);
}

void Irls::solve(Penalty penalty, double tolerance, Vector& b) {
  if (penalty != penalty_) {
    earlier_l1_ = penalty_.l1;
    penalty_ = penalty;
    path_step_ = std::exchange(steps_here_, {});
    earlier_guess_ = std::exchange(guess_here_, {});
    last_step_ = {};
    steps_at_penalty_ = 0;
  }
  if (!ahead_.empty() && ahead_.front().penalty == penalty) take_point_ahead(b);
  for (bool moved = true;;) {
    match_slots();
    const Certificate found = certify(set_, penalty, b, products_, rss_);
    const double goal = target(tolerance);
    const double noise = by_qr_ ? 0 : margin_ * gradient_noise(b);
    const bool optimal = found.gap <= goal || found.violation <= noise || !moved;
    if (optimal && last_shift_ * last_shift_ <= 0.01 * tolerance) return;
    if (++steps_at_penalty_ % kMaxSteps == 0) return;

    if (steps_at_penalty_ > kUsefulSteps) ++wasted_steps_;
    // Where the working set is far larger than the support, weighting its columns costs the most.
    const Index order = gram_order(b);
    const Index patience = 1 + (order + set_.size() / (order + 1)) / kColumnsPerStep;
    if (!fresh_weights_ && (by_qr_ || !exact_ || wasted_steps_ > patience)) reweight(curvature_);
    Step step = by_qr_ ? qr_step(penalty, b)
                       : next_step(penalty, std::max(0.03 * found.gap, 0.3 * goal), b);
    // A true Newton step lowers the criterion by its squared length.
    moved = by_qr_ ? curvature_.dot(step.fit.cwiseAbs2()) > 0.01 * goal
                   : largest(step.b) > 4 * kEpsilon * largest(b);
    take(std::move(step), b);
  }
}

void Irls::release_slots(const Vector& b) {
  for (Step* step : {&last_step_, &path_step_, &steps_here_, &earlier_guess_, &guess_here_}) {
    if (step->b.size() > 0) confine(*step, b);
  }
}

double Irls::row_gap(const Vector& fit, const Vector& score, double rho) const {
  const double unit = likelihood_.unit;
  const double sum = sum_rows(fit.size(), kFlopsPerRow, [&](Rows part) {
    const Vector eta = part(likelihood_.offset) + unit * part(fit);
    const Vector residual = (unit / rho) * part(score).cwiseQuotient(part(likelihood_.weights));
    return divergence(likelihood_.family, part(likelihood_.y), eta, residual,
                      part(likelihood_.weights));
  });
  return sum / (unit * unit);
}

Vector Irls::along_basis(const Vector& fit) const {
  const Vector weighted = fit.cwiseProduct(prior_weights_);
  Vector along(unpenalized_.cols());
  dots(weighted.data(), pointers_to(unpenalized_), fit.size(), along.data());
  return likelihood_.unit * along;
}

}  // namespace lsq
