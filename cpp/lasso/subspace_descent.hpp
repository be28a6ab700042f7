// The solver for a packed working set, where a product with Z costs less than one with Z'Z would.
//
// Each step solves the lasso with `LinkageBlocks` in place of the Gram matrix, which proposes a
// support, its signs and a direction. With those signs fixed, the criterion is then minimised over
// that direction and the last few steps. On a settled support this is preconditioned conjugate
// gradients. Keeping several steps guards against the large eigenvalues that ancestry gives Z'Z,
// which each change of the support excites again.
//
// A step takes one rough product with Z and one with Z'. They serve only to update the gradient,
// which is computed in full again before their errors can matter.
#pragma once

#include "lasso/descent.hpp"
#include "lasso/linkage_blocks.hpp"

namespace lsq {

class SubspaceDescent {
 public:
  explicit SubspaceDescent(const WorkingSet& set);

  // See `coordinate_descent`. A step counts as a sweep.
  DescentResult solve(Penalty penalty, double tolerance, Index max_sweeps, Vector& b);

  // After every column has changed.
  void forget_columns() { steps_.clear(); }
  // From now on every result is confirmed in full precision. Returns false if that was already so.
  bool become_careful() { return !std::exchange(careful_, true); }

 private:
  struct Step {
    Vector b;
    Vector fit;           // Zb
    double rounding = 0;  // `fit` has the errors of a rough product with a vector of this norm
  };

  Step rough_step(Vector b) const;
  void match_set();
  void keep_steps(const Indices& kept);
  void confine(const Vector& b);
  void remember(Step step);
  void update_fit_products(Index step);
  Step accelerated(Penalty penalty, const Vector& b, const Vector& products, const Vector& proposal,
                   const Step& leaving) const;
  Step next_step(Penalty penalty, const Vector& b, const Vector& products);

  const WorkingSet& set_;
  LinkageBlocks blocks_;
  std::vector<Step> steps_;  // the oldest first
  Array2d fit_products_;     // of each step's fit with each other's
  Indices columns_;          // of X, behind each slot of the steps
  bool careful_ = false;
};

}  // namespace lsq
