// The lasso on the working set alone, by whichever solver costs less there.
#pragma once

#include "lasso/newton.hpp"

namespace lsq {

class Subproblem {
 public:
  explicit Subproblem(WorkingSet& set) : set_(set), newton_(set) {}

  // Returns true if the solution is exact, and false if it only meets `tolerance`. Throws
  // NotConverged.
  bool solve(Penalty penalty, double tolerance, Vector& b);

  // After a solution failed its certificate for rounding alone; see `NewtonSolver::refine_from`.
  void refine_from(const Vector& b, const Vector& products) { newton_.refine_from(b, products); }

 private:
  WorkingSet& set_;
  NewtonSolver newton_;
  double expected_sweeps_ = 40;  // a first guess, raised to the most that descent has needed
};

}  // namespace lsq
