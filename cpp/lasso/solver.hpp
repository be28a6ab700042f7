// Lasso paths of several problems on one matrix, such as the folds of a cross-validation. They
// advance in step and share each pass over X.
#pragma once

#include "lasso/path_solver.hpp"

namespace lsq {

class LassoSolver {
 public:
  // `screen` must outlive the solver. The problems divide `budget` bytes of cache among them.
  LassoSolver(const Matrix& x, const Screen& screen, std::vector<LassoProblem> problems,
              double budget);

  Vector l1_max() const;

  // Column f of `l1` and `l2` holds the penalties of problem f, with l1 positive and falling. A
  // later call continues from where this one ends. See `PathSolver::schedule`.
  std::vector<LassoSolutions> solve(const Array2d& l1, const Array2d& l2, double tolerance,
                                    Index max_nonzero);

 private:
  void run_batch(const std::vector<PathSolver*>& live);
  std::vector<PathSolver*> unfinished() const;

  const Screen& screen_;
  Indices all_columns_;
  double work_;  // a rough cost of one problem's batch, in flops
  std::vector<std::unique_ptr<PathSolver>> paths_;
};

}  // namespace lsq
