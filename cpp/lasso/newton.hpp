// The exact solver for a working set whose Gram matrix fits in memory.
//
// Coordinate descent picks the violators that enter. With the signs fixed the criterion is
// quadratic, so one Newton step finishes what would take thousands of sweeps over correlated
// columns. A coefficient that would change its sign becomes 0, and that column leaves.
//
// Among correlated columns, most of the working set never enters. The Gram matrix therefore covers
// only its "members", and the caller checks the other slots from the residual.
#pragma once

#include "lasso/updated_cholesky.hpp"
#include "lasso/working_set.hpp"

namespace lsq {

class NewtonSolver {
 public:
  explicit NewtonSolver(WorkingSet& set) : set_(set) {}

  // A bound on the order of the Gram matrix, for a solution that starts from `b`.
  Index most_members(const Vector& b) const;
  // Whether that matrix and its factor fit the budget.
  bool fits(const Vector& b) const;

  // Solves on the members. `b` is the start, with one entry per slot, and its support joins them.
  void solve(Penalty penalty, Vector& b);

  Indices non_members() const;
  // Those whose `products` with the residual of b pass `l1` furthest become members at the next
  // call. Returns whether there are any.
  bool invite_violators(double l1, const Vector& b, const Vector& products);

  // Iterative refinement. `products` is Z'(y − Zb) computed from the residual, which is more
  // accurate than from the Gram matrix, and later gradients are measured from it.
  void refine_from(const Vector& b, const Vector& products);

  // After every column has changed.
  void forget_columns();

 private:
  // A copy of the slot at one place of the Gram matrix. A free place has a norm of 0.
  struct Member {
    Index slot;
    Index column;
    double squared_norm;
    double l1_factor;
    double l2_factor;
  };

  bool takes_all(const Vector& b) const;
  Vector by_member(const Vector& by_slot) const;
  Indices release_places();
  void admit(const Vector& b);
  void extend_gram(const Indices& fresh);

  // From here on, vectors have one entry per place.
  void solve_on_members(Penalty penalty, Vector& b);
  void update_gradient(const Vector& b);
  void match_factor(Penalty penalty, const Vector& b);
  Vector active_gradient(Penalty penalty, const Vector& b) const;
  void newton_steps(double l2, Vector rhs, Vector& b);
  bool enter_violators(Penalty penalty, Vector& b);
  void leave_factor(Index position, double step = 0);

  WorkingSet& set_;
  std::vector<Member> members_;
  Indices invited_;  // slots
  Array2d gram_;
  Vector null_gradient_;  // Z'y
  Vector gradient_;       // Z'(y − Z gradient_point_)
  Vector gradient_point_;
  UpdatedCholesky factor_;  // of Z'Z + l2 V on the `active_` places
  Indices active_;
  double factor_l2_ = 0;
};

}  // namespace lsq
