#include "lasso/descent.hpp"

#include <Eigen/Cholesky>

#include "lasso/certificate.hpp"
#include "runtime/call.hpp"

namespace lsq {
namespace {

constexpr Index kDepth = 10;

// The residual is `raw` + Q `along`, so that a sparse column's update touches only its own rows.
class Sweeper {
 public:
  Sweeper(const WorkingSet& set, Penalty penalty) : set_(set), penalty_(penalty) {}

  void restart(Vector residual) {
    raw_ = std::move(residual);
    along_.setZero(set_.problem().basis.cols());
  }

  void sweep(const Indices& slots, Vector& b) {
    const Index n = raw_.size();
    for (const Index s : slots) {
      const WorkingSet::Slot& slot = set_[s];
      const double* z = slot.sparse ? nullptr : set_.dense(s, scratch_);
      double pull = slot.squared_norm * b[s];
      pull += z ? dot(z, raw_.data(), n) : sparse_dot(slot.view(), raw_.data());
      for (std::size_t k = 0; k < slot.along_basis.size(); ++k)
        pull += slot.along_basis[k] * along_[k];
      const double updated = soft_threshold(pull, penalty_.l1 * slot.l1_factor,
                                            slot.squared_norm + penalty_.l2 * slot.l2_factor);
      const double change = updated - std::exchange(b[s], updated);
      if (change == 0) continue;
      z ? axpy(-change, z, raw_.data(), n) : sparse_axpy(-change, slot.view(), raw_.data());
      for (std::size_t k = 0; k < slot.along_basis.size(); ++k)
        along_[k] += change * slot.along_basis[k];
    }
    checkpoint();
  }

  Vector residual() const { return raw_ + set_.problem().basis.lazyProduct(along_); }

 private:
  const WorkingSet& set_;
  Penalty penalty_;
  Vector raw_;
  Vector along_;
  Vector scratch_;
};

double criterion(const WorkingSet& set, Penalty penalty, const Vector& b, const Vector& residual) {
  double value = residual.squaredNorm();
  for (Index s = 0; s < b.size(); ++s) {
    value += 2 * penalty.l1 * set[s].l1_factor * std::abs(b[s]) +
             penalty.l2 * set[s].l2_factor * b[s] * b[s];
  }
  return value;
}

// The affine combination of the iterates whose combined step is shortest, held to the last signs.
Vector extrapolate(const Array2d& iterates) {
  const Array2d steps = iterates.rightCols(kDepth) - iterates.leftCols(kDepth);
  const ColumnPointers columns = pointers_to(steps);
  Array2d products = column_dots(columns, columns, steps.rows());
  products.diagonal() *= 1 + 1e-12;
  const Vector weights = products.ldlt().solve(Vector::Ones(kDepth));
  const Vector combined = iterates.rightCols(kDepth) * (weights / weights.sum());
  return (combined.array() * iterates.col(kDepth).array() > 0).select(combined, 0.0);
}

}  // namespace

Descent coordinate_descent(const WorkingSet& set, Penalty penalty, double tolerance,
                           Index most_sweeps, Vector& b) {
  Indices usable;
  for (Index s = 0; s < set.size(); ++s) {
    if (set[s].squared_norm > 0) usable.push_back(s);
  }
  Sweeper sweeper(set, penalty);
  sweeper.restart(set.residual(b));
  for (Index sweeps = 0; sweeps < most_sweeps;) {
    sweeper.sweep(usable, b);
    Vector residual = sweeper.residual();
    sweeps += 2;
    const Certificate found =
        certify(set, penalty, b, set.products(residual).col(0), residual.squaredNorm());
    if (found.gap <= tolerance || found.violation <= gradient_noise(b)) return {true, sweeps};

    const Indices support = support_of(b);
    Array2d iterates(std::ssize(support), kDepth + 1);
    iterates.col(0) = b(support);
    for (Index k = 1; k <= kDepth; ++k, ++sweeps) {
      sweeper.sweep(support, b);
      iterates.col(k) = b(support);
    }
    residual = sweeper.residual();
    Vector trial = b;
    trial(support) = extrapolate(iterates);
    Vector trial_residual = set.residual(trial);
    if (criterion(set, penalty, trial, trial_residual) <=
        criterion(set, penalty, b, residual) * (1 + 1e-14)) {
      b = std::move(trial);
      residual = std::move(trial_residual);
    }
    sweeper.restart(std::move(residual));
  }
  return {false, most_sweeps};
}

}  // namespace lsq
