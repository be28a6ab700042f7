// The lasso of a binomial or Poisson response on the working set, by reweighted least squares.
//
// Each step gives the least-squares solvers a working response whose gradient is that of the
// deviance. New weights would cost a new Gram matrix and factor, so the old ones stay until the
// steps that they waste have cost as much. A small Newton step in the span of the recent steps,
// with the true weights, makes up for most of the difference, as conjugate gradients would.
//
// Long columns first take several penalties at once, in lookahead.hpp, which mostly leaves no step.
//
// The `fit` is (η − offset)/unit, and the `score` is w (y − μ)/unit; see `Likelihood`. The
// unpenalised coefficients are kept at their optimum, so the score is orthogonal to their columns.
#pragma once

#include <complex>

#include "lasso/lookahead.hpp"

namespace lsq {

class Irls {
 public:
  // Starts at the null model. From here on, this object sets the weights, basis and y of `problem`.
  Irls(LassoProblem& problem, WorkingSet& set, Subproblem& subproblem);

  // Improves `b`, the last solution, until the gap on the working set is about `tolerance`.
  void solve(Penalty penalty, double tolerance, Vector& b);
  // Whether `look_ahead` pays on the present working set.
  bool can_look_ahead() const { return !by_qr_ && margin_ == 1 && Lookahead::suits(set_); }
  // Solves the penalties that follow `b` together. `solve` then takes up those that converged.
  void look_ahead(std::span<const Penalty> penalties, double tolerance, const Vector& b,
                  Lookahead::Admit admit);
  bool has_looked_ahead() const { return !ahead_.empty(); }
  // Goes back to an earlier solution.
  void restore(const Vector& fit);
  // Must come before the slots where `b` is 0 are emptied.
  void release_slots(const Vector& b);
  // After a solution failed its certificate, later ones aim lower.
  void tighten() { margin_ /= 10; }
  // From here on, each step has fresh weights and is solved by `qr_newton`.
  void use_qr() { by_qr_ = true; }

  const Vector& fit() const { return fit_; }
  const Vector& score() const { return score_; }
  // The least-squares residual, under the present weights, that has the gradient of `score`.
  Vector residual(const Vector& score) const { return score.cwiseProduct(inverse_roots_); }
  // What the rows add to the duality gap, for the dual point score/ρ.
  double row_gap(const Vector& fit, const Vector& score, double rho) const;
  // Q'√w (η − offset), with the weights and basis that the problem came with.
  Vector along_basis(const Vector& fit) const;

 private:
  struct Step {
    Vector b;
    Vector fit;
    // Models how far `fit` is from that of `b`. Each product with Z adds a unit in a new direction,
    // so errors that cancel in the vectors cancel here too.
    std::complex<double> rounding = 0;
  };

  void evaluate();
  double target(double tolerance) const;
  Index gram_order(const Vector& b) const;
  Vector expected_curvature(double l1) const;
  void reweight(const Vector& curvature);
  void match_slots();
  Vector fit_of(const Vector& b) const;
  void confine(Step& step, const Vector& b) const;
  Step accelerated(Penalty penalty, const Vector& b, const Step& plain);
  bool descends(Penalty penalty, const Vector& b, const Step& step, double length) const;
  double safe_length(Penalty penalty, const Vector& b, const Step& step) const;
  Step qr_step(Penalty penalty, const Vector& b) const;
  std::complex<double> fresh_rounding();
  Step next_step(Penalty penalty, double tolerance, const Vector& b);
  void take(Step step, Vector& b);
  void take_point_ahead(Vector& b);

  LassoProblem& problem_;
  const Likelihood& likelihood_;
  WorkingSet& set_;
  Subproblem& subproblem_;
  Vector prior_weights_;
  Array2d unpenalized_;       // orthonormal under the prior weights
  Vector unpenalized_sizes_;  // the largest entry of each
  Vector inverse_roots_;
  double null_score_;  // Σ|score| of the null model
  double margin_ = 1;
  bool by_qr_ = false;

  Vector fit_;
  Vector score_;
  Vector residual_;        // of the score
  double score_size_ = 0;  // Σ|score|
  double rss_ = 0;
  Vector curvature_;               // w V
  Vector skews_;                   // the derivative of log V in η
  double last_shift_ = 0;          // a bound on the change in η from the last unpenalised step
  std::complex<double> rounding_;  // of `fit_`; see `Step`
  double steps_taken_ = 0;
  Vector products_;  // the gradient, by slot
  Indices columns_;  // the column of X behind each of those entries

  std::vector<Lookahead::Point> ahead_;  // the next penalty first

  Step last_step_;
  Step path_step_;  // all the steps at the last penalty
  Step steps_here_;
  // The first least-squares step at the last penalty, and at this one. The earlier one's difference
  // from `path_step_` is the error that old weights made then, and are likely to make again.
  Step earlier_guess_;
  Step guess_here_;
  Penalty penalty_{0, 0};
  double earlier_l1_ = 0;
  Index steps_at_penalty_ = 0;
  Index wasted_steps_ = 0;      // since the weights were set
  Index wasted_gradients_ = 0;  // the same for `Lookahead`
  bool fresh_weights_ = true;
  bool exact_ = true;  // whether the least-squares solver keeps a Gram matrix
};

}  // namespace lsq
