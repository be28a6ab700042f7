#include "lasso/solver.hpp"

#include "runtime/parallel.hpp"

namespace lsq {

LassoSolver::LassoSolver(const Matrix& x, const Screen& screen, std::vector<LassoProblem> problems,
                         double budget)
    : screen_(screen), all_columns_(indices({0, x.cols()})), work_(1e5 + 16 * x.stored()) {
  const Index count = std::ssize(problems);
  paths_.resize(count);
  parallel_for(count, 32.0 * x.cols() * count, [&](Index f) {
    paths_[f] = std::make_unique<PathSolver>(x, screen, std::move(problems[f]), budget / count);
  });
  run_batch(unfinished());
}

Vector LassoSolver::l1_max() const {
  return Vector::NullaryExpr(std::ssize(paths_), [&](Index f) { return paths_[f]->l1_max(); });
}

std::vector<PathSolver*> LassoSolver::unfinished() const {
  std::vector<PathSolver*> live;
  for (const auto& path : paths_) {
    if (!path->finished()) live.push_back(path.get());
  }
  return live;
}

void LassoSolver::run_batch(const std::vector<PathSolver*>& live) {
  const Index count = std::ssize(live);
  std::vector<Array2d> batches(count);
  parallel_for(count, work_ * count, [&](Index f) { batches[f] = live[f]->solve_batch(); });
  Indices starts{0};
  for (const Array2d& v : batches) starts.push_back(starts.back() + v.cols());
  if (starts.back() > 0) {
    Array2d residuals(batches[0].rows(), starts.back());
    for (Index f = 0; f < count; ++f)
      residuals.middleCols(starts[f], batches[f].cols()) = batches[f];
    screen_.products(all_columns_, residuals,
                     [&](Index first, const Array2d& products, const Vector& errors) {
                       for (Index f = 0; f < count; ++f) {
                         if (batches[f].cols() > 0)
                           live[f]->screen_block(
                               first, products.middleCols(starts[f], batches[f].cols()), errors);
                       }
                     });
  }
  parallel_for(count, work_ * count, [&](Index f) { live[f]->check_batch(); });
}

std::vector<LassoSolutions> LassoSolver::solve(const Array2d& l1, const Array2d& l2,
                                               double tolerance, Index max_nonzero) {
  const Stage stage("lasso path");
  for (Index f = 0; f < std::ssize(paths_); ++f) {
    std::vector<Penalty> penalties;
    for (Index k = 0; k < l1.rows(); ++k) penalties.push_back({l1(k, f), l2(k, f)});
    paths_[f]->schedule(std::move(penalties), tolerance, max_nonzero);
  }
  for (auto live = unfinished(); !live.empty(); live = unfinished()) {
    Index advanced = 0;
    for (const PathSolver* path : live) advanced -= path->accepted();
    run_batch(live);
    for (const PathSolver* path : live) advanced += path->accepted();
    checkpoint(1.0 * advanced / l1.size());
  }
  std::vector<LassoSolutions> solutions;
  for (const auto& path : paths_) solutions.push_back(path->take_solutions());
  return solutions;
}

}  // namespace lsq
