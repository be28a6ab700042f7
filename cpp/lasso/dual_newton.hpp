// The exact solver for an elastic net whose support is larger than the number of rows.
//
// With thresholds tⱼ = l1 uⱼ and ridge terms dⱼ = l2 vⱼ > 0, the residual at the solution minimises
//
//   φ(r) = ½‖r‖² − y'r + Σⱼ (|zⱼ'r| − tⱼ)₊² / (2 dⱼ),   and then   bⱼ = ±(|zⱼ'r| − tⱼ)₊ / dⱼ.
//
// φ is convex, differentiable and piecewise quadratic, so Newton's method with a line search ends
// on the right piece after a few steps. Its Hessian, I + Σ zⱼzⱼ'/dⱼ over the support, is n × n
// however many columns are active, and any number of them may enter or leave in one step.
#pragma once

#include "lasso/updated_cholesky.hpp"
#include "lasso/working_set.hpp"

namespace lsq {

class DualNewtonSolver {
 public:
  explicit DualNewtonSolver(WorkingSet& set) : set_(set) {}

  // Whether the Hessian and its factor fit the budget.
  bool fits() const;

  // `b` is the start, with one entry per slot. Returns false and leaves it unchanged if rounding
  // keeps the optimality conditions from holding, as it does when l2 is tiny.
  bool solve(Penalty penalty, Vector& b);

  // After every column has changed.
  void forget_columns();

 private:
  // Makes the factor that of the Hessian for the slots where `b` is not zero.
  void match_factor(double l2, const Vector& b);
  void add_outer_products(const Indices& slots, double sign);
  bool refine(Penalty penalty, const Eigen::ArrayXd& thresholds, const Eigen::ArrayXd& ridges,
              Vector& b);

  WorkingSet& set_;
  Array2d outer_products_;  // Σ zⱼzⱼ'/vⱼ over the members
  Indices members_;         // for each slot, the column of X that it adds to that sum, or kEmpty
  UpdatedCholesky factor_;
  double factor_l2_ = 0;
};

}  // namespace lsq
