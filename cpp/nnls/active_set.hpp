// Lawson and Hanson's active-set method for min ‖Ax − b‖ with x ≥ 0, on a small or wide A.
//
// Reflections keep the free columns of Q'A triangular. The rows under that triangle hold what the
// free columns leave of the others and of b, so gradients are formed without cancellation and the
// condition number is never squared.
#pragma once

#include "runtime/memory.hpp"
#include "runtime/simd.hpp"

namespace lsq {

class ActiveSet {
 public:
  // The columns of `a` must be of size near 1 or zero. `rounding` is their relative error.
  ActiveSet(const Array2d& a, const Vector& norms, double rounding);

  // With `from_unconstrained`, A must be triangular and well conditioned, and the search starts at
  // the positive part of A⁻¹b. Throws if more than `most_steps` columns have to enter.
  Vector solve(const Vector& b, bool from_unconstrained, Index most_steps);

 private:
  // Q'A is stored in panels of this many vectors a row.
  static constexpr int kVectors = 4;
  static constexpr Index kWidth = kVectors * kLanes;

  struct Free {
    Index column;
    Index height;  // the column is zero from this row on
    double value;
  };

  Index free_count() const { return std::ssize(free_); }
  double* panel(Index index) const { return rotated_.data() + index * rows_ * kWidth; }
  double& at(Index i, Index j) const { return panel(j / kWidth)[i * kWidth + j % kWidth]; }
  template <typename Body>
  void for_panels(Index height, const Body& body) const;

  void reset(const Vector& b);
  void reflect(Index position);
  // Binds the free columns whose values are not positive, and makes the rest triangular.
  void bind_zeros();
  Vector solve_free(Vector z) const;
  void start_from_unconstrained();
  std::optional<Index> entering_column();
  bool descends(Index j, double gradient, double residual);
  void move_to_minimum();

  const Array2d& a_;
  const Vector& norms_;
  const double rounding_;
  const Index rows_, panels_;
  Buffer<double> rotated_;  // Q'A
  Vector target_;           // Q'b
  double target_norm_ = 0;
  Array2d triangle_;  // the free columns of Q'A, in order
  Vector column_, gradient_;
  std::vector<Free> free_;
  std::vector<bool> barred_;  // columns that have entered since the residual last fell
};

}  // namespace lsq
