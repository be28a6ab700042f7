#include "lasso/newton.hpp"

#include "lasso/certificate.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// The Gram matrix, and the touched half of a factor that may grow as large.
double bytes_for(Index capacity) { return 12.0 * capacity * capacity; }

}  // namespace

bool NewtonSolver::fits() const {
  return set_.size() <= std::max<Index>(gram_.rows(), 256) ||
         bytes_for(capacity_for(set_.size())) - bytes_for(gram_.rows()) <= set_.spare_bytes();
}

void NewtonSolver::leave_factor(Index position) {
  factor_.remove(position);
  active_.erase(active_.begin() + position);
}

void NewtonSolver::forget_columns() {
  gram_columns_.clear();
  active_.clear();
  gradient_point_.setZero();
}

void NewtonSolver::extend_gram() {
  const Index m = set_.size();
  const Index known = std::ssize(gram_columns_);
  if (m > gram_.rows()) {
    Array2d grown = checked_array(capacity_for(m), capacity_for(m));
    parallel_pieces({0, known}, 32, 8.0 * known * known, [&](Range cols) {
      grown.block(0, cols.begin, known, cols.size()) =
          gram_.block(0, cols.begin, known, cols.size());
    });
    set_.reserve_bytes(bytes_for(grown.rows()) - bytes_for(gram_.rows()));
    gram_ = std::move(grown);
  }
  for (Index i = std::ssize(active_) - 1; i >= 0; --i) {
    if (gram_columns_[active_[i]] != set_[active_[i]].column) leave_factor(i);
  }
  gram_columns_.resize(m, WorkingSet::kEmpty);
  for (Vector* vector : {&null_gradient_, &gradient_, &gradient_point_})
    vector->conservativeResizeLike(Vector::Zero(m));
  // Finds the slots with a new column, and takes their old columns' share out of the gradient.
  Indices fresh;
  Indices ready;
  for (Index s = 0; s < m; ++s) {
    if (s < known && gram_columns_[s] == set_[s].column) {
      ready.push_back(s);
      continue;
    }
    if (gradient_point_[s] != 0)
      axpy(gradient_point_[s], gram_.col(s).data(), gradient_.data(), known);
    gradient_point_[s] = 0;
    gram_columns_[s] = set_[s].column;
    if (s >= known || set_[s].column != WorkingSet::kEmpty) fresh.push_back(s);
  }
  const Range all{0, std::ssize(fresh)};
  const Index n = set_.problem().y.size();
  const Index width = std::clamp<Index>(2'000'000 / n, 6, 96);  // a copy of at most 16 MB
  for (Index piece = 0; piece < all.pieces(width); ++piece) {
    const Range range = all.piece(piece, width);
    const auto slots = std::span(fresh).subspan(range.begin, range.size());
    const Array2d z = set_.explicit_columns(slots);
    // The products with later pieces come from those pieces, by symmetry.
    ready.insert(ready.end(), slots.begin(), slots.end());
    const Array2d products = set_.products(z, ready);
    parallel_pieces({0, m}, 64, 64.0 * products.size(), [&](Range cols) {
      gram_(slots, Eigen::seqN(cols.begin, cols.size())) =
          products.middleRows(cols.begin, cols.size()).transpose();
    });
    parallel_for(range.size(), 16.0 * (m + n) * range.size(), [&](Index c) {
      const Index s = slots[c];
      gram_.col(s).head(m) = products.col(c);
      null_gradient_[s] = dot(z.col(c).data(), set_.problem().y.data(), n);
      gradient_[s] = null_gradient_[s] - products.col(c).dot(gradient_point_);
    });
    checkpoint();
  }
}

void NewtonSolver::update_gradient(const Vector& b) {
  const Indices support = support_of(b);
  ColumnPointers columns;
  for (const Index s : support) columns.push_back(gram_.col(s).data());
  gradient_ = null_gradient_ - linear_combination(columns, b(support), null_gradient_.size());
  gradient_point_ = b;
}

void NewtonSolver::refine_from(const Vector& b, const Vector& products) {
  if (!fits()) return;
  extend_gram();
  update_gradient(b);
  null_gradient_ += products - gradient_;
  gradient_ = products;
}

// Makes the factor that of the support of b. A new l2, or many departures, make it cheaper to
// factor again than to update.
void NewtonSolver::match_factor(Penalty penalty, const Vector& b) {
  const auto leaving =
      std::count_if(active_.begin(), active_.end(), [&](Index s) { return b[s] == 0; });
  if (penalty.l2 != factor_l2_ || leaving > 8 + std::ssize(active_) / 8) active_.clear();
  factor_l2_ = penalty.l2;
  for (Index i = std::ssize(active_) - 1; i >= 0; --i) {
    if (b[active_[i]] == 0) leave_factor(i);
  }
  const Index kept = std::ssize(active_);
  std::vector<bool> present(b.size());
  for (const Index s : active_) present[s] = true;
  for (const Index s : support_of(b)) {
    if (!present[s]) active_.push_back(s);
  }
  const auto column = [&](Index j, double* upper) {
    const double* source = gram_.col(active_[j]).data();
    for (Index i = 0; i <= j; ++i) upper[i] = source[active_[i]];
    upper[j] += penalty.l2 * set_[active_[j]].l2_factor;
  };
  if (kept == 0) {
    factor_.factor(std::ssize(active_), column);
  } else {
    factor_.append(std::ssize(active_) - kept, column);
  }
}

Vector NewtonSolver::active_gradient(Penalty penalty, const Vector& b) const {
  return Vector::NullaryExpr(std::ssize(active_), [&](Index i) {
    const Index s = active_[i];
    return gradient_[s] - penalty.l2 * set_[s].l2_factor * b[s] -
           std::copysign(penalty.l1 * set_[s].l1_factor, b[s]);
  });
}

// Minimises over the active columns with their signs fixed. `rhs` is the `active_gradient`.
//
// Where the full step changes some signs, it either stops at the first coefficient that reaches 0,
// or goes all the way and sets them all to 0, whichever gives the lower criterion. Both leave a
// gradient that is known without a product with the whole Gram matrix.
void NewtonSolver::newton_steps(double l2, Vector rhs, Vector& b) {
  while (!active_.empty()) {
    const Vector start = b(active_);
    const Vector step = factor_.solve(rhs);
    Vector moved = start + step;
    Indices crossing;
    for (Index i = 0; i < step.size(); ++i) {
      if (moved[i] * start[i] <= 0) crossing.push_back(i);
    }
    if (crossing.empty()) {
      b(active_) = moved;
      return;
    }
    Index first = 0;
    const double length = (-start(crossing).array() / step(crossing).array()).minCoeff(&first);
    Vector clipped_rhs = Vector::Zero(rhs.size());
    for (const Index i : crossing) {
      clipped_rhs += moved[i] * gram_.col(active_[i])(active_);
      clipped_rhs[i] += moved[i] * l2 * set_[active_[i]].l2_factor;
    }
    // How far each choice leaves the criterion above its value after the full step.
    const double excess_if_clipped = moved(crossing).dot(clipped_rhs(crossing));
    const double excess_if_stopped = (1 - length) * (1 - length) * step.dot(rhs);
    if (excess_if_clipped < 0.5 * excess_if_stopped) {  // the margin is for rounding
      rhs = std::move(clipped_rhs);
    } else {
      moved = start + length * step;
      moved[crossing[first]] = 0;
      rhs *= 1 - length;
    }
    b(active_) = (moved.array() * start.array() > 0).select(moved, 0.0);
    rhs = rhs(support_of(b(active_))).eval();
    for (Index i = step.size() - 1; i >= 0; --i) {
      if (b[active_[i]] == 0) leave_factor(i);
    }
    checkpoint();
  }
}

// One step of coordinate descent for each violator. The worst goes first, so that
// of several correlated columns only those that are needed enter.
bool NewtonSolver::enter_violators(Penalty penalty, Vector& b) {
  const double noise = gradient_noise(b);
  std::vector<std::pair<double, Index>> violators;
  for (Index s = 0; s < b.size(); ++s) {
    const double excess = set_.problem().steepness(gradient_[s]) - penalty.l1 * set_[s].l1_factor;
    if (b[s] == 0 && excess > noise && set_[s].squared_norm > 0) violators.emplace_back(-excess, s);
  }
  std::sort(violators.begin(), violators.end());
  bool entered = false;
  for (const auto& [excess, s] : violators) {
    gradient_point_[s] = b[s] =
        soft_threshold(set_.problem(), gradient_[s], penalty.l1 * set_[s].l1_factor,
                       set_[s].squared_norm + penalty.l2 * set_[s].l2_factor);
    if (b[s] == 0) continue;
    axpy(-b[s], gram_.col(s).data(), gradient_.data(), b.size());
    entered = true;
  }
  return entered;
}

void NewtonSolver::solve(Penalty penalty, Vector& b) {
  extend_gram();
  if (gradient_point_ != b) update_gradient(b);
  double last_error = kInfinity;
  // Each round lowers the criterion, so the limit is met only where rounding makes rounds cycle.
  Index stalled = 0;
  for (Index round = 0; round < 100 + 4 * b.size() && stalled < 4; ++round) {
    match_factor(penalty, b);
    Vector rhs = active_gradient(penalty, b);
    if (rhs.lpNorm<Eigen::Infinity>() > gradient_noise(b)) {
      newton_steps(penalty.l2, std::move(rhs), b);
      update_gradient(b);
    }
    const double error = active_gradient(penalty, b).lpNorm<Eigen::Infinity>();
    const bool settled = error <= gradient_noise(b);
    if (enter_violators(penalty, b)) {
      last_error = kInfinity;
    } else if (settled) {
      return;
    } else {
      if (error > 0.9 * last_error) ++stalled;
      last_error = error;
    }
    checkpoint();
  }
}

}  // namespace lsq
