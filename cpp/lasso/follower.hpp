// Follows one problem down its path, a few penalties at a time.
//
// Columns fall in three tiers. The solver sees the working set. After each solve, the screen checks
// a pool of likely columns. After several penalties, one pass over all of X checks their solutions
// together and chooses the next pool. Solutions stand up to the first that fails its certificate.
#pragma once

#include "lasso/screen.hpp"
#include "lasso/subproblem.hpp"

namespace lsq {

// One row per penalty, in compressed form. A value is bⱼ scaleⱼ.
struct LassoSolutions {
  Indices starts{0};
  Indices columns;
  std::vector<double> values;
  std::vector<double> gaps;
};

class Follower {
 public:
  Follower(const Matrix& x, const Screen& screen, LassoProblem problem, double budget);

  // The smallest l1 at which b = 0. Known after the first pass.
  double l1_max() const { return l1_max_; }

  // Continues along `penalties`, and stops after the first support larger than `most_nonzero`.
  void schedule(std::vector<Penalty> penalties, double tolerance, Index most_nonzero);
  bool finished() const { return started_ && next_ == std::ssize(penalties_); }
  Index accepted() const { return next_; }
  LassoSolutions take_solutions() { return std::exchange(solutions_, {}); }

  // One round: `propose` gives the weighted residuals that need a pass over X, the pass goes
  // through `inspect`, from any thread, and `conclude` acts on it.
  Array2d propose();
  void inspect(Index first, const ArrayView& dots, Vector errors);
  void conclude();

 private:
  struct Trial {
    Penalty penalty;
    Vector b;
    Vector residual;
    double weighted_norm;
  };

  void find_l1_max();
  Trial solve_with_pool(Penalty penalty);
  void predict_start(Penalty penalty);
  Vector pool_pulls(const Vector& residual) const;
  bool add_from_pool(double l1);
  Index add_suspects();
  std::optional<double> certified_gap(const Trial& trial, const Vector& products) const;
  void accept(const Trial& trial, double gap);
  void drop_idle_columns(const Vector& products, double l1);
  void choose_pool();
  void add(Indices columns);

  LassoProblem problem_;
  const Screen& screen_;
  WorkingSet set_;
  Subproblem subproblem_;
  Vector reach_;  // scaleⱼ/uⱼ: the pull |xⱼ'v| reachⱼ is compared with l1

  std::vector<Penalty> penalties_;
  double tolerance_ = 0;
  Index most_nonzero_ = 0;
  Index next_ = 0;
  Index span_ = 4;  // penalties per pass
  Index retries_ = 0;
  Index columns_added_ = 0;
  bool started_ = false;
  double l1_max_ = 0;

  Vector b_;
  double l1_of_b_ = 0;
  bool exact_ = true;
  std::optional<std::pair<double, Vector>> before_;  // l1 and b, one penalty back
  std::vector<Trial> trials_;

  Indices pool_;
  bool pool_is_everything_ = false;
  Vector pulls_;                              // upper bounds, for the pool
  Vector scores_;                             // the pull that each column is expected to reach
  std::vector<std::int8_t> first_suspected_;  // the first trial that a column may violate
  LassoSolutions solutions_;
};

}  // namespace lsq
