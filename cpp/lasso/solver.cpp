#include "lasso/solver.hpp"

#include "runtime/parallel.hpp"

namespace lsq {

LassoSolver::LassoSolver(const Matrix& x, const Screen& screen, std::vector<LassoProblem> problems,
                         double budget)
    : screen_(screen), all_columns_(indices({0, x.cols()})), work_(1e5 + 16 * x.stored()) {
  for (LassoProblem& problem : problems) {
    followers_.push_back(
        std::make_unique<Follower>(x, screen, std::move(problem), budget / problems.size()));
  }
  run_round(unfinished());
}

Vector LassoSolver::l1_max() const {
  return Vector::NullaryExpr(std::ssize(followers_),
                             [&](Index f) { return followers_[f]->l1_max(); });
}

std::vector<Follower*> LassoSolver::unfinished() const {
  std::vector<Follower*> live;
  for (const auto& follower : followers_) {
    if (!follower->finished()) live.push_back(follower.get());
  }
  return live;
}

void LassoSolver::run_round(const std::vector<Follower*>& live) {
  const Index count = std::ssize(live);
  std::vector<Array2d> proposed(count);
  parallel_for(count, work_ * count, [&](Index f) { proposed[f] = live[f]->propose(); });
  Indices starts{0};
  for (const Array2d& v : proposed) starts.push_back(starts.back() + v.cols());
  if (starts.back() > 0) {
    Array2d residuals(proposed[0].rows(), starts.back());
    for (Index f = 0; f < count; ++f)
      residuals.middleCols(starts[f], proposed[f].cols()) = proposed[f];
    screen_.products(
        all_columns_, residuals, [&](Index first, const Array2d& dots, const Vector& errors) {
          for (Index f = 0; f < count; ++f) {
            if (proposed[f].cols() > 0)
              live[f]->inspect(first, dots.middleCols(starts[f], proposed[f].cols()), errors);
          }
        });
  }
  parallel_for(count, work_ * count, [&](Index f) { live[f]->conclude(); });
}

std::vector<LassoSolutions> LassoSolver::solve(const Array2d& l1, const Array2d& l2,
                                               double tolerance, Index most_nonzero) {
  const Stage stage("lasso path");
  for (Index f = 0; f < std::ssize(followers_); ++f) {
    std::vector<Penalty> penalties;
    for (Index k = 0; k < l1.rows(); ++k) penalties.push_back({l1(k, f), l2(k, f)});
    followers_[f]->schedule(std::move(penalties), tolerance, most_nonzero);
  }
  for (auto live = unfinished(); !live.empty(); live = unfinished()) {
    Index advanced = 0;
    for (const Follower* follower : live) advanced -= follower->accepted();
    run_round(live);
    for (const Follower* follower : live) advanced += follower->accepted();
    checkpoint(1.0 * advanced / l1.size());
  }
  std::vector<LassoSolutions> solutions;
  for (const auto& follower : followers_) solutions.push_back(follower->take_solutions());
  return solutions;
}

}  // namespace lsq
