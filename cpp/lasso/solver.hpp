// Lasso paths of several problems on one matrix, such as the folds of a cross-validation. They
// advance in step and share each pass over X.
#pragma once

#include "lasso/follower.hpp"

namespace lsq {

class LassoSolver {
 public:
  // `screen` must outlive the solver. The problems divide `budget` bytes of cache among them.
  LassoSolver(const Matrix& x, const Screen& screen, std::vector<LassoProblem> problems,
              double budget);

  Vector l1_max() const;

  // Column f of `l1` and `l2` holds the penalties of problem f, with l1 positive and falling. A
  // later call continues from where this one ends. See `Follower::schedule`.
  std::vector<LassoSolutions> solve(const Array2d& l1, const Array2d& l2, double tolerance,
                                    Index most_nonzero);

 private:
  void run_round(const std::vector<Follower*>& live);
  std::vector<Follower*> unfinished() const;

  const Screen& screen_;
  Indices all_columns_;
  double work_;  // a rough cost of one problem's round
  std::vector<std::unique_ptr<Follower>> followers_;
};

}  // namespace lsq
