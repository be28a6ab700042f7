#include "lasso/newton.hpp"

#include "lasso/certificate.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Up to this many slots for each active one, their part of the Gram matrix costs less than checking
// them from the residual would. With a likelihood, the columns that will enter are harder to
// foresee, and the limit covers the working set of independent columns.
double slots_per_active(const LassoProblem& problem) { return problem.likelihood ? 1.75 : 1.2; }

// A column enters with this share of its step of coordinate descent, which gives it only a sign.
// The other gradients then stay at 0, and the next Newton step saves a triangular solve.
constexpr double kEntryShare = 1e-20;

// Of several correlated violators few enter, but checking the others again costs about as much as
// this many columns of the Gram matrix.
Index most_invited(const Vector& b) { return 24 + nonzeros(b) / 8; }

// The order of a square array with space for `size` to grow. An odd number of cache lines in a
// column keeps the entries of a row in different cache sets.
Index capacity_for(Index size) { return (ceil_div(size + size / 4 + 32, 8) | 1) * 8; }

// The Gram matrix, and a triangular factor that may grow as large.
double bytes_for(Index capacity) { return 12.0 * capacity * capacity; }

}  // namespace

bool NewtonSolver::takes_all(const Vector& b) const {
  return set_.size() <= 64 + slots_per_active(set_.problem()) * nonzeros(b);
}

Index NewtonSolver::most_members(const Vector& b) const {
  if (takes_all(b)) return set_.size();
  const Indices others = non_members();
  const Index joining = nonzeros(b(others)) + most_invited(b);
  return std::min(set_.size(), std::ssize(members_) + joining);
}

bool NewtonSolver::fits(const Vector& b) const {
  const Index size = most_members(b);
  return size <= std::max<Index>(gram_.rows(), 256) ||
         bytes_for(capacity_for(size)) - bytes_for(gram_.rows()) <= set_.spare_bytes();
}

void NewtonSolver::leave_factor(Index position, double step) {
  factor_.remove(position, step);
  active_.erase(active_.begin() + position);
}

void NewtonSolver::forget_columns() {
  members_.clear();
  active_.clear();
  gradient_point_.setZero();
}

Indices NewtonSolver::non_members() const {
  std::vector<char> is_member(set_.size());
  for (const Member& member : members_) {
    if (member.squared_norm > 0 && member.column == set_[member.slot].column)
      is_member[member.slot] = true;
  }
  Indices slots;
  for (Index s = 0; s < set_.size(); ++s) {
    if (!is_member[s] && set_[s].squared_norm > 0) slots.push_back(s);
  }
  return slots;
}

bool NewtonSolver::invite_violators(double l1, const Vector& b, const Vector& products) {
  Vector excesses(products.size());
  Indices violators;
  const double noise = gradient_noise(b);
  for (const Index s : non_members()) {
    excesses[s] = set_.problem().steepness(products[s]) - l1 * set_[s].l1_factor;
    if (excesses[s] > noise) violators.push_back(s);
  }
  // Duplicates have the same excess, and without a ridge term only one of them enters.
  if (factor_l2_ == 0) {
    std::ranges::stable_sort(violators, {}, [&](Index s) { return excesses[s]; });
    const auto are_tied = [&](Index s, Index t) { return excesses[t] - excesses[s] <= noise; };
    violators.erase(std::unique(violators.begin(), violators.end(), are_tied), violators.end());
  }
  // Correlated columns are often neighbours, so the worst overall would be copies of one another.
  // The worst of each run in column order is taken instead.
  std::sort(violators.begin(), violators.end(),
            [&](Index s, Index t) { return set_[s].column < set_[t].column; });
  const Index count = std::ssize(violators);
  const Index runs = std::min(count, most_invited(b));
  invited_.clear();
  for (Index run = 0; run < runs; ++run) {
    invited_.push_back(*std::max_element(
        violators.begin() + run * count / runs, violators.begin() + (run + 1) * count / runs,
        [&](Index s, Index t) { return excesses[s] < excesses[t]; }));
  }
  return !invited_.empty();
}

Vector NewtonSolver::by_member(const Vector& by_slot) const {
  return Vector::NullaryExpr(std::ssize(members_), [&](Index i) {
    return members_[i].squared_norm > 0 ? by_slot[members_[i].slot] : 0.0;
  });
}

// Frees the places whose columns have left the working set, and returns all that are free.
Indices NewtonSolver::release_places() {
  const auto has_left = [&](Index i) {
    return members_[i].column != set_[members_[i].slot].column;
  };
  for (Index i = std::ssize(active_) - 1; i >= 0; --i) {
    if (has_left(active_[i])) leave_factor(i);
  }
  const Index count = std::ssize(members_);
  Indices places;
  for (Index i = count - 1; i >= 0; --i) {
    if (members_[i].squared_norm > 0 && !has_left(i)) continue;
    if (gradient_point_[i] != 0)
      axpy(gradient_point_[i], gram_.col(i).data(), gradient_.data(), count);
    gradient_point_[i] = 0;
    members_[i].squared_norm = 0;
    places.push_back(i);
  }
  return places;
}

// Gives places to the support of b and the invited slots, or to all slots if few are inactive.
void NewtonSolver::admit(const Vector& b) {
  std::vector<bool> invited(set_.size(), takes_all(b));
  for (const Index s : std::exchange(invited_, {})) invited[s] = true;
  const Index known = std::ssize(members_);
  Indices free = release_places();
  Indices fresh;
  for (const Index s : non_members()) {
    if (b[s] == 0 && !invited[s]) continue;
    if (free.empty()) {
      free.push_back(std::ssize(members_));
      members_.emplace_back();
    }
    const WorkingSet::Slot& slot = set_[s];
    members_[free.back()] = {s, slot.column, slot.squared_norm, slot.l1_factor, slot.l2_factor};
    fresh.push_back(free.back());
    free.pop_back();
  }
  const Index m = std::ssize(members_);
  if (m > gram_.rows()) {
    Array2d grown = checked_array(capacity_for(m), capacity_for(m));
    parallel_pieces({0, known}, 32, 8.0 * known * known, [&](Range cols) {
      grown.block(0, cols.begin, known, cols.size()) =
          gram_.block(0, cols.begin, known, cols.size());
    });
    set_.reserve_bytes(bytes_for(grown.rows()) - bytes_for(gram_.rows()));
    gram_ = std::move(grown);
  }
  for (Vector* vector : {&null_gradient_, &gradient_, &gradient_point_})
    vector->conservativeResizeLike(Vector::Zero(m));
  if (!fresh.empty()) extend_gram(fresh);
}

// Fills in the Gram matrix and the gradient at the `fresh` places, which are in rising order.
void NewtonSolver::extend_gram(const Indices& fresh) {
  const Index m = std::ssize(members_);
  Indices slots;  // of every place
  Indices ready;
  for (Index i = 0; i < m; ++i) {
    slots.push_back(members_[i].slot);
    if (members_[i].squared_norm > 0 && !std::binary_search(fresh.begin(), fresh.end(), i))
      ready.push_back(members_[i].slot);
  }
  const Range all{0, std::ssize(fresh)};
  const Index n = set_.problem().y.size();
  const Index width = std::clamp<Index>(2'000'000 / n, 6, 96);  // a copy of at most 16 MB
  for (Index piece = 0; piece < all.pieces(width); ++piece) {
    const Range range = all.piece(piece, width);
    const auto places = std::span(fresh).subspan(range.begin, range.size());
    // The products with later pieces come from those pieces, by symmetry.
    for (const Index i : places) ready.push_back(slots[i]);
    const Array2d z = set_.explicit_columns(std::span(ready).last(places.size()));
    const Array2d products = set_.products(z, ready);
    parallel_pieces({0, m}, 64, 64.0 * m * range.size(), [&](Range cols) {
      for (Index j = cols.begin; j < cols.end; ++j)
        gram_.col(j)(places) = products.row(slots[j]).transpose();
    });
    parallel_for(range.size(), 16.0 * (m + n) * range.size(), [&](Index c) {
      const Index i = places[c];
      auto column = gram_.col(i).head(m);
      column = products.col(c)(slots);
      null_gradient_[i] = dot(z.col(c).data(), set_.problem().y.data(), n);
      gradient_[i] = null_gradient_[i] - column.dot(gradient_point_);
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
  if (!fits(b)) return;
  admit(b);
  update_gradient(by_member(b));
  const Vector accurate = by_member(products);
  null_gradient_ += accurate - gradient_;
  gradient_ = accurate;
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
    upper[j] += penalty.l2 * members_[active_[j]].l2_factor;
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
    return gradient_[s] - penalty.l2 * members_[s].l2_factor * b[s] -
           std::copysign(penalty.l1 * members_[s].l1_factor, b[s]);
  });
}

// Minimises over the active columns with their signs fixed. `rhs` is the `active_gradient`.
//
// Where the full step changes some signs, it either stops at the first coefficient that reaches 0,
// or goes all the way and sets them all to 0, whichever gives the lower criterion. Both leave a
// gradient that is known without a product with the whole Gram matrix.
void NewtonSolver::newton_steps(double l2, Vector rhs, Vector& b) {
  const Vector origin = b;  // from which the factor's solutions are measured
  for (Vector step = factor_.solve(rhs);; step = factor_.solution() + (origin - b)(active_)) {
    const Vector start = b(active_);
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
      clipped_rhs[i] += moved[i] * l2 * members_[active_[i]].l2_factor;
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
      if (b[active_[i]] == 0) leave_factor(i, -origin[active_[i]]);
    }
    checkpoint();
  }
}

// A trial sweep of coordinate descent picks among the violators. The worst goes first, so that of
// several correlated columns only those that are needed enter.
bool NewtonSolver::enter_violators(Penalty penalty, Vector& b) {
  const double noise = gradient_noise(b);
  std::vector<std::pair<double, Index>> violators;
  for (Index s = 0; s < b.size(); ++s) {
    const double excess =
        set_.problem().steepness(gradient_[s]) - penalty.l1 * members_[s].l1_factor;
    if (b[s] == 0 && excess > noise && members_[s].squared_norm > 0)
      violators.emplace_back(-excess, s);
  }
  std::sort(violators.begin(), violators.end());
  bool entered = false;
  Vector gradient = gradient_;
  for (const auto& [excess, s] : violators) {
    const double step =
        soft_threshold(set_.problem(), gradient[s], penalty.l1 * members_[s].l1_factor,
                       members_[s].squared_norm + penalty.l2 * members_[s].l2_factor);
    if (step == 0) continue;
    axpy(-step, gram_.col(s).data(), gradient.data(), b.size());
    gradient_point_[s] = b[s] = kEntryShare * step;
    entered = true;
  }
  return entered;
}

void NewtonSolver::solve(Penalty penalty, Vector& b) {
  admit(b);
  Vector coefficients = by_member(b);
  solve_on_members(penalty, coefficients);
  b.setZero();
  for (const Index i : support_of(coefficients)) b[members_[i].slot] = coefficients[i];
}

void NewtonSolver::solve_on_members(Penalty penalty, Vector& b) {
  if (gradient_point_ != b) update_gradient(b);
  double last_error = kInfinity;
  // Each round lowers the criterion, so the limit is met only where rounding makes rounds cycle.
  Index stalled = 0;
  for (Index round = 0; round < 100 + 4 * b.size() && stalled < 4; ++round) {
    match_factor(penalty, b);
    Vector rhs = active_gradient(penalty, b);
    // The triangular solve skips leading zeros, so entries that are only rounding become 0.
    rhs = (rhs.array().abs() > gradient_noise(b) / 4).select(rhs, 0.0);
    if (!rhs.isZero(0)) {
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
      const bool stalls = error > 0.9 * last_error;
      stalled += stalls;
      // The factor may still hold the ridges of dependent columns that have since left.
      if (stalls && stalled == 2 && error > 10 * gradient_noise(b)) active_.clear();
      last_error = error;
    }
    checkpoint();
  }
}

}  // namespace lsq
