#include "lasso/descent.hpp"

#include <Eigen/Cholesky>

#include "lasso/certificate.hpp"
#include "runtime/call.hpp"

namespace lsq {
namespace {

// Sweeps between extrapolations. More of them extrapolate better, but check the gap less often.
constexpr Index kAndersonDepth = 10;

// Keeps the residual as `raw_` + Q `coordinates_`. A sparse column is stored before its projection
// off Q, so its update touches only its own rows of `raw_`, and the few coordinates.
class Sweeper {
 public:
  Sweeper(const WorkingSet& set, Penalty penalty) : set_(set), penalty_(penalty) {}

  void restart(Vector residual) {
    raw_ = std::move(residual);
    coordinates_.setZero(set_.problem().basis.cols());
  }

  void sweep(const Indices& slots, Vector& b) {
    const Index n = raw_.size();
    for (const Index s : slots) {
      const WorkingSet::Slot& slot = set_[s];
      const double* z = slot.sparse ? nullptr : set_.dense(s, scratch_);
      double gradient = slot.squared_norm * b[s];
      gradient += z ? dot(z, raw_.data(), n) : sparse_dot(slot.view(), raw_.data());
      for (std::size_t k = 0; k < slot.basis_coordinates.size(); ++k)
        gradient += slot.basis_coordinates[k] * coordinates_[k];
      const double updated = soft_threshold(set_.problem(), gradient, penalty_.l1 * slot.l1_factor,
                                            slot.squared_norm + penalty_.l2 * slot.l2_factor);
      const double change = updated - std::exchange(b[s], updated);
      if (change == 0) continue;
      if (slot.sparse) {
        sparse_axpy(-change, slot.view(), raw_.data());
      } else {
        axpy(-change, z, raw_.data(), n);
      }
      for (std::size_t k = 0; k < slot.basis_coordinates.size(); ++k)
        coordinates_[k] += change * slot.basis_coordinates[k];
    }
    checkpoint();
  }

  Vector residual() const { return raw_ + set_.problem().basis.lazyProduct(coordinates_); }

 private:
  const WorkingSet& set_;
  Penalty penalty_;
  Vector raw_;
  Vector coordinates_;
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

// Anderson extrapolation: the affine combination of the iterates whose combined step is shortest.
// A coefficient whose sign would differ from the last iterate's becomes 0.
Vector extrapolate(const Array2d& iterates) {
  const Array2d steps = iterates.rightCols(kAndersonDepth) - iterates.leftCols(kAndersonDepth);
  const ColumnPointers columns = pointers_to(steps);
  Array2d products = column_dots(columns, columns, steps.rows());
  products.diagonal() *= 1 + 1e-12;
  const Vector weights = products.ldlt().solve(Vector::Ones(kAndersonDepth));
  const Vector combined = iterates.rightCols(kAndersonDepth) * (weights / weights.sum());
  return (combined.array() * iterates.col(kAndersonDepth).array() > 0).select(combined, 0.0);
}

}  // namespace

DescentResult coordinate_descent(const WorkingSet& set, Penalty penalty, double tolerance,
                                 Index max_sweeps, Vector& b) {
  Indices usable;
  for (Index s = 0; s < set.size(); ++s) {
    if (set[s].squared_norm > 0) usable.push_back(s);
  }
  Sweeper sweeper(set, penalty);
  sweeper.restart(set.residual(b));
  for (Index sweeps = 0; sweeps < max_sweeps;) {
    sweeper.sweep(usable, b);
    Vector residual = sweeper.residual();
    sweeps += 2;  // the certificate costs as much as a sweep
    const Certificate found =
        certify(set, penalty, b, set.products(residual).col(0), residual.squaredNorm());
    if (found.gap <= tolerance || found.violation <= gradient_noise(b)) return {true, sweeps};

    const Indices support = support_of(b);
    Array2d iterates(std::ssize(support), kAndersonDepth + 1);
    iterates.col(0) = b(support);
    for (Index k = 1; k <= kAndersonDepth; ++k, ++sweeps) {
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
  return {false, max_sweeps};
}

}  // namespace lsq
