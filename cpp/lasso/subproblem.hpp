// The lasso on the working set alone, by whichever solver costs least there.
#pragma once

#include "lasso/dual_newton.hpp"
#include "lasso/newton.hpp"
#include "lasso/subspace_descent.hpp"

namespace lsq {

class Subproblem {
 public:
  explicit Subproblem(WorkingSet& set)
      : set_(set), subspace_(set), newton_(set), dual_newton_(set) {}

  // Returns true if the solution is exact, and false if it only meets `tolerance`. Throws
  // NotConverged.
  bool solve(Penalty penalty, double tolerance, Vector& b);

  // Whether the last solution was Newton's, which may have left some of the working set out.
  bool is_partial() const { return partial_; }
  // Returns true if any of those columns violates optimality. The next solution will have them.
  bool invite_violators(double l1, const Vector& b, const Vector& residual);

  // After a solution failed its certificate for rounding alone; see `NewtonSolver::refine_from`.
  void refine_from(const Vector& b, const Vector& products);

  // After y has changed, so that Z'(y − Zb) is now `products`. The next call must be `solve`.
  void retarget(const Vector& b, const Vector& products) { target_ = {b, products}; }
  // After every column has changed.
  void forget_columns();

 private:
  struct Target {
    Vector b;
    Vector products;
  };

  WorkingSet& set_;
  SubspaceDescent subspace_;
  NewtonSolver newton_;
  DualNewtonSolver dual_newton_;
  std::optional<Target> target_;
  bool partial_ = false;
  double expected_sweeps_ = 40;  // a first guess, raised to the most that descent has needed
  double dual_fails_below_ = 0;  // the l2 at which rounding last defeated the dual solver
};

}  // namespace lsq
