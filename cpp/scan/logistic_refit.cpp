#include "scan/logistic_refit.hpp"

#include "runtime/call.hpp"

namespace lsq {
namespace {

// A column with less than this sum of squares beyond the earlier ones keeps its coefficient.
constexpr double kSmallestPivot = 1e-10;
// Twice the gain in log-likelihood that is left. The last step is still taken.
constexpr double kConverged = 1e-11;
// Under separation the logits move by about 1 a step, and the pivot is reached within 30.
constexpr int kMostIterations = 80;

// A sum of outer products, with a partial sum in each lane.
class OuterProducts {
 public:
  explicit OuterProducts(Index order) : order_(order), sums_(order * (order + 1) / 2) {
    sums_.set_zero();
  }

  LSQ_INLINE void add(const Strip& weights, const Strip* x) {
    Lanes* sum = sums_.data();
    for (Index a = 0, order = order_; a < order; ++a) {
      const Strip weighted = Strip::of([&](int k) { return weights.at[k] * x[a].at[k]; });
      for (Index b = 0; b <= a; ++b) *sum++ += weighted.dot(x[b]);
    }
  }

  RowMajor lower() const {
    RowMajor total = RowMajor::Zero(order_, order_);
    for (Index a = 0, at = 0; a < order_; ++a) {
      for (Index b = 0; b <= a; ++b) total(a, b) = sum_lanes(sums_[at++]);
    }
    return total;
  }

 private:
  Index order_;
  Buffer<Lanes> sums_;
};

// L⁻¹, for the Cholesky factor L of the columns that have support. The others have rows of zeros.
RowMajor inverse_factor(const RowMajor& lower) {
  RowMajor inverse = RowMajor::Zero(lower.rows(), lower.rows());
  for (Index a = 0; a < lower.rows(); ++a) {
    const Vector along = inverse.lazyProduct(lower.row(a).transpose());
    const double pivot = lower(a, a) - along.squaredNorm();
    if (!(pivot > kSmallestPivot)) continue;
    Vector row = -inverse.transpose().lazyProduct(along);
    row[a] = 1;
    inverse.row(a) = row / std::sqrt(pivot);
  }
  return inverse;
}

Vector solve(const RowMajor& inverse, const Vector& b) {
  const Vector half = inverse.lazyProduct(b);
  return inverse.transpose().lazyProduct(half);
}

}  // namespace

// Newton's method on [B g]. Without `firth`, the coefficient of g stays at 0.
class LogisticRefit::Fit {
 public:
  Fit(const LogisticRefit& model, const Vector& offset, const Vector& y, const Vector& g,
      bool firth)
      : model_(model), offset_(offset), y_(y), g_(g), firth_(firth), order_(model.rank_ + 1) {}

  RowMajor information;  // its lower triangle, at the last point tried

  // Returns whether it converged.
  bool maximise(Vector& coefs) {
    // The start is a step from zero, which is halved too if every carrier's weight vanishes there.
    Vector step = std::exchange(coefs, Vector::Zero(order_));
    double best = -kInfinity;
    for (int iteration = 0; iteration < kMostIterations; ++iteration) {
      checkpoint();
      const double value = evaluate(coefs + step);
      if (!(value > -kInfinity && value >= best - 1e-9 * (1 + std::abs(best)))) {
        step /= 2;
        continue;
      }
      coefs += step;
      best = value;
      step = solve(inverse_factor(curvature_), gradient_);
      if (step.dot(gradient_) < kConverged) {
        coefs += step;
        return true;
      }
    }
    return false;
  }

 private:
  // body(x, t, y) for each strip of samples, with their columns x and their logits t.
  template <typename Body>
  void for_strips(const Vector& coefs, const Body& body) const {
    const Index rank = model_.rank_;
    const Buffer<Strip> columns(order_);
    Strip* x = columns.data();
    for (Index i = 0; i < g_.size(); i += kStripSamples) {
      const Strip* covariates = &model_.covariates_[i / kStripSamples * rank];
      Strip t = Strip::read(&offset_[i]);
      for (Index a = 0; a < rank; ++a) t.add(coefs[a], x[a] = covariates[a]);
      t.add(coefs[rank], x[rank] = Strip::read(&g_[i]));
      body(x, t, Strip::read(&y_[i]));
    }
  }

  // The criterion. Firth's gradient is X'(y − p + h(½ − p)), with h the leverages, and X'W(1 + h)X
  // is close to his curvature.
  double evaluate(const Vector& coefs) {
    RowMajor inverse;
    double penalty = 0;
    if (firth_) {
      OuterProducts sums(order_);
      for_strips(coefs, [&](const Strip* x, const Strip& t, const Strip&) {
        sums.add(Logistic(t).weight, x);
      });
      inverse = inverse_factor(sums.lower());
      for (Index a = 0; a < order_; ++a) penalty -= inverse(a, a) > 0 ? std::log(inverse(a, a)) : 0;
      if (inverse(order_ - 1, order_ - 1) == 0) return -kInfinity;
    }
    OuterProducts sums(order_);
    Buffer<Lanes> gradient(order_);
    gradient.set_zero();
    SoftplusSum softplus;
    Lanes of_cases{};
    for_strips(coefs, [&](const Strip* x, const Strip& t, const Strip& y) {
      Strip squares{}, residuals, weights;
      for (Index a = 0; a < inverse.rows(); ++a) {
        Strip z{};
        for (Index b = 0; b <= a; ++b) z.add(inverse(a, b), x[b]);
        LSQ_UNROLL
        for (int k = 0; k < kStripVectors; ++k)
          squares.at[k] = mul_add(z.at[k], z.at[k], squares.at[k]);
      }
      const Logistic fitted(t);
      softplus.add(t, fitted);
      for (int k = 0; k < kStripVectors; ++k) {
        const Lanes leverage = squares.at[k] * fitted.weight.at[k];
        residuals.at[k] = mul_add(leverage, 0.5 - fitted.p.at[k], y.at[k] - fitted.p.at[k]);
        weights.at[k] = fitted.weight.at[k] * (1.0 + leverage);
      }
      for (Index a = 0; a < order_; ++a) gradient[a] += residuals.dot(x[a]);
      sums.add(weights, x);
      of_cases += y.dot(t);
    });
    gradient_ = Vector::NullaryExpr(order_, [&](Index a) { return sum_lanes(gradient[a]); });
    curvature_ = information = sums.lower();
    if (!firth_) curvature_.bottomRows(1).setZero();
    return sum_lanes(of_cases) - softplus.total() + penalty;
  }

  const LogisticRefit& model_;
  const Vector &offset_, &y_, &g_;
  bool firth_;
  Index order_;
  Vector gradient_;
  RowMajor curvature_;
};

LogisticRefit::LogisticRefit(const ArrayView& basis, const Vector& root_weights)
    : rank_(basis.cols()), covariates_(ceil_div(basis.rows(), kStripSamples) * rank_) {
  for (Index a = 0; a < rank_; ++a) {
    const Vector column = in_strips(basis.col(a).cwiseQuotient(root_weights), 0);
    for (Index i = 0; i < column.size(); i += kStripSamples)
      covariates_[i / kStripSamples * rank_ + a] = Strip::read(&column[i]);
  }
}

double LogisticRefit::combination(Index row, const Vector& coefs) const {
  const Strip* x = &covariates_[row / kStripSamples * rank_];
  double sum = 0;
  for (Index a = 0; a < rank_; ++a)
    sum += x[a].at[row % kStripSamples / kLanes][row % kLanes] * coefs[a];
  return sum;
}

void LogisticRefit::subtract(const Vector& coefs, Vector& g) const {
  const Strip* x = covariates_.data();
  for (Index i = 0; i < g.size(); i += kStripSamples) {
    Strip rest = Strip::read(&g[i]);
    for (Index a = 0; a < rank_; ++a) rest.add(-coefs[a], *x++);
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) store(&g[i + k * kLanes], rest.at[k]);
  }
}

double LogisticRefit::refit_and_project(Vector& logits, const Vector& y, Vector& g) const {
  Fit fit(*this, logits, y, g, false);
  Vector coefs = Vector::Zero(rank_ + 1);
  fit.maximise(coefs);
  subtract(-coefs, logits);
  const Vector products = fit.information.row(rank_).head(rank_);
  const Vector along = solve(inverse_factor(fit.information.topLeftCorner(rank_, rank_)), products);
  subtract(along, g);
  return fit.information(rank_, rank_) - along.dot(products);
}

std::optional<double> LogisticRefit::firth(const Vector& logits, const Vector& y, const Vector& g,
                                           double start) const {
  Vector coefs = Vector::Zero(rank_ + 1);
  coefs[rank_] = start;
  if (!Fit(*this, logits, y, g, true).maximise(coefs)) return std::nullopt;
  return coefs[rank_];
}

}  // namespace lsq
