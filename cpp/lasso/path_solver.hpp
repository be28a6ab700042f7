// The solutions of one problem along falling penalties, found in batches.
//
// Columns fall in three nested tiers, so that most of X is seldom read:
//
//   the working set   is all that the solver sees;
//   the candidates    are screened after each solve, and those that violate optimality join it;
//   all of X          is screened once per batch of penalties, which also picks the next
//   candidates.
//
// The solutions of a batch are accepted up to the first that fails its certificate, and the next
// batch starts from there. The "gradient" of column j here is |zⱼ'r|/uⱼ, or under b ≥ 0 the same
// with its sign: a coefficient of 0 is optimal as long as that is at most l1.
#pragma once

#include "lasso/irls.hpp"
#include "lasso/screen.hpp"

namespace lsq {

// Compressed sparse rows, one for each penalty. A value is bⱼ scaleⱼ.
struct LassoSolutions {
  Indices starts{0};
  Indices columns;
  std::vector<double> values;
  std::vector<double> gaps;
  std::vector<double> along_basis;  // with a likelihood, `Irls::along_basis` of each solution
};

class PathSolver {
 public:
  PathSolver(const Matrix& x, const Screen& screen, LassoProblem problem, double budget);

  // The smallest l1 at which b = 0. Known after the first batch, which only evaluates b = 0.
  double l1_max() const { return l1_max_; }

  // Sets the penalties to visit next. The path ends at the first support above `max_nonzero`.
  void schedule(std::vector<Penalty> penalties, double tolerance, Index max_nonzero);
  bool finished() const { return started_ && next_ == std::ssize(penalties_); }
  Index accepted() const { return next_; }
  LassoSolutions take_solutions() { return std::exchange(solutions_, {}); }

  // A batch takes three steps, so that several paths can share the pass over X in the middle.
  // 1. Solves at the next penalties, and returns the weighted residuals that X must multiply.
  Array2d solve_batch();
  // 2. Takes in those products for the columns from `first` on. Any thread may call it.
  void screen_block(Index first, const ArrayView& products, Vector errors);
  // 3. Accepts the solutions that pass, and prepares the next batch.
  void check_batch();

 private:
  // A solution that has not yet been checked against all of X.
  struct Trial {
    Penalty penalty;
    Vector b;
    Vector residual;       // with a likelihood, the score, which needs no further weights
    Vector fit;            // with a likelihood
    double weighted_norm;  // of √w · residual, to which the screen's errors are relative
  };

  struct PathPoint {
    double l1;
    Vector b;
    Vector residual;
  };

  Vector weighted(const Vector& residual) const;
  Trial make_trial(Penalty penalty, Vector residual) const;
  Vector solve_on_working_set(Penalty penalty, double tolerance);
  void look_ahead(std::span<const Penalty> penalties);
  Trial solve_on_candidates(Penalty penalty);
  Index recent_entries() const;
  void extrapolate_start(Penalty penalty);
  void screen_candidates(const Vector& residual, double least = -kInfinity);
  bool add_violating_candidates(double l1, Index limit);
  void find_l1_max();
  Index add_possible_violators();
  std::optional<double> certified_gap(const Trial& trial, const Vector& products) const;
  Indices sorted_support(const Vector& b) const;
  void accept(const Trial& trial, const Indices& support, double gap);
  Index accept_certified(const Array2d& products);
  Index next_batch_size() const;
  void counter_rounding(const Vector& products);
  void drop_inactive_columns(const Vector& products, double l1);
  double least_priority(Index count) const;
  void choose_candidates();
  void add(Indices columns);

  LassoProblem problem_;
  const Screen& screen_;
  WorkingSet set_;
  Subproblem subproblem_;
  std::optional<Irls> irls_;
  Vector gradient_scale_;  // scaleⱼ/uⱼ, which turns a product with xⱼ into a gradient

  std::vector<Penalty> penalties_;
  double tolerance_ = 0;
  Index max_nonzero_ = 0;
  Index next_ = 0;           // the first penalty without an accepted solution
  Index batch_size_ = 4;     // grows after a batch that passes, and shrinks after one that fails
  Index refinements_ = 0;    // attempts at the next penalty that failed through rounding alone
  Index columns_added_ = 0;  // to the working set, ever
  bool started_ = false;
  bool by_qr_ = false;  // since rounding defeated the faster solvers
  double l1_max_ = 0;

  Vector b_;  // the latest solution, by slot of the working set
  double l1_of_b_ = 0;
  Vector residual_of_b_;
  bool exact_ = true;                  // whether b_ is exact, or only within the tolerance
  std::optional<PathPoint> previous_;  // the solution before b_
  std::vector<Trial> trials_;

  Indices candidates_;
  bool all_are_candidates_ = false;
  Vector candidate_gradients_;  // upper bounds; 0 for those that were in the working set
  Vector priorities_;           // for each column, the gradient expected during the next batch
  std::vector<std::int8_t> first_violation_;  // for each column, the first trial it may violate
  LassoSolutions solutions_;
};

}  // namespace lsq
