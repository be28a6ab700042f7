// The exact solver for a working set whose Gram matrix fits in memory.
//
// Coordinate descent brings violating columns in. With the signs fixed the criterion is quadratic,
// so one Newton step finishes what would take thousands of sweeps over correlated columns. A
// coefficient that would change its sign becomes 0, and that column leaves.
#pragma once

#include "lasso/updated_cholesky.hpp"
#include "lasso/working_set.hpp"

namespace lsq {

class NewtonSolver {
 public:
  explicit NewtonSolver(WorkingSet& set) : set_(set) {}

  // Whether the Gram matrix of the working set, and its factor, fit the budget.
  bool fits() const;

  // `b` is the start, with one entry per slot.
  void solve(Penalty penalty, Vector& b);

  // Iterative refinement. `products` is Z'(y − Zb) computed from the residual, which is more
  // accurate than from the Gram matrix, and later gradients are measured from it.
  void refine_from(const Vector& b, const Vector& products);

  // After every column has changed.
  void forget_columns();

 private:
  void extend_gram();
  void update_gradient(const Vector& b);
  void match_factor(Penalty penalty, const Vector& b);
  Vector active_gradient(Penalty penalty, const Vector& b) const;
  void newton_steps(double l2, Vector rhs, Vector& b);
  bool enter_violators(Penalty penalty, Vector& b);
  void leave_factor(Index position);

  WorkingSet& set_;
  Array2d gram_;
  Indices gram_columns_;  // the column of X behind each slot of `gram_`
  Vector null_gradient_;  // Z'y
  Vector gradient_;       // Z'(y − Z gradient_point_)
  Vector gradient_point_;
  UpdatedCholesky factor_;  // of Z'Z + l2 V on the `active_` slots
  Indices active_;
  double factor_l2_ = 0;
};

}  // namespace lsq
