// Solves a likelihood's lasso at several penalties at once, on a working set of long columns.
//
// One vector's product with such columns waits for memory. Here all the penalties share each pass,
// which gives their fits and then their gradients while a band of rows is still in the cache.
//
// They also share the Gram matrix G, whose weights are those of none of them. A step takes the
// Hessian to be G times the ratio of the total weights. That is least true along the fit itself and
// the unpenalised columns, so there it takes the exact Hessian. There is no line search: a penalty
// whose error stops falling is left to `Irls`.
#pragma once

#include "lasso/subproblem.hpp"

namespace lsq {

// How many more steps like that from `earlier` to `last` lead to `next`. The limit is the
// length of a batch on an even grid.
inline double extrapolation(double earlier, double last, double next) {
  return earlier > last ? std::clamp((last - next) / (earlier - last), 0.0, 12.0) : 0.0;
}

class Lookahead {
 public:
  // `fit` and the score are as in irls.hpp, and √w fit = Zb + Qa.
  struct Point {
    Penalty penalty;
    Vector b;
    Vector fit;
    Vector a = {};
    Vector score = {};
    Vector products = {};  // the gradient, by slot
    Indices columns = {};  // the column of X behind each of those entries

    Vector basis_products = {};  // the gradient in a
    Array2d hessian = {};        // along Q, and last along Zb
    double squared_norm = 0;     // of Zb
    double weight_ratio = 1;     // of the total weight to that of G
    double rss = 0;
    double error = kInfinity;  // in the optimality conditions
  };

  // May add columns to the working set, given the score at a penalty. Returns whether it did.
  using Admit = FunctionRef<bool(const Vector& score, Penalty penalty)>;

  // Whether the columns are long enough for this to pay, and are cached beside their Gram matrix.
  static bool suits(const WorkingSet& set);

  Lookahead(const WorkingSet& set, Subproblem& subproblem, const Vector& inverse_roots);

  // Goes on from two solutions, which may be the same, and need only a penalty, b and fit. Returns
  // those first penalties whose gaps met `tolerance`.
  std::vector<Point> solve(Point earlier, Point last, std::span<const Penalty> penalties,
                           double tolerance, Admit admit);

  // How many gradients that took.
  Index gradients() const { return gradients_; }

 private:
  void evaluate(const std::vector<Point*>& points);
  void step(const Point& from, Point& to);
  std::vector<Point> converge(std::vector<Point> points, double tolerance, Admit admit);

  const WorkingSet& set_;
  const LassoProblem& problem_;
  Subproblem& subproblem_;
  const Vector& inverse_roots_;
  Index gradients_ = 0;
};

}  // namespace lsq
