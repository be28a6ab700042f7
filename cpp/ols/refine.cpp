#include "ols/refine.hpp"

#include "runtime/double_double.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using Exact = DoubleDouble<double>;
using ExactLanes = DoubleDouble<Lanes>;

// Each pass gains the digits that the condition number leaves, so few are ever needed.
constexpr int kMostPasses = 4;
// A step that moves the fit by less than this share of the residuals leaves them as they are.
constexpr double kSettled = 2e-13;
// Vectors of rows handled together, to cover the latency of the compensated sums.
constexpr int kChains = 2;

Exact across_lanes(const ExactLanes& sums) {
  Exact total;
  for (int l = 0; l < kLanes; ++l) total.add(sums.high[l], sums.low[l]);
  return total;
}

struct Gradient {
  std::vector<Exact> sums;  // X'We
  Exact rss;

  void merge(const Gradient& other) {
    for (std::size_t j = 0; j < sums.size(); ++j)
      sums[j].add(other.sums[j].high, other.sums[j].low);
    rss.add(other.rss.high, other.rss.low);
  }
};

// The sums over rows, lane by lane.
class GradientLanes {
 public:
  GradientLanes(const Indices& kept, Index response, const std::vector<Exact>& params)
      : kept_(kept), response_(response), params_(params), sums_(kept.size()) {}

  // Takes in kChains panels of a transposed tile and writes their residuals.
  void add(const Lanes* panels, Index stride, const double* weights, double* residuals) {
    const Index p = std::ssize(kept_);
    ExactLanes e[kChains];
    for (int c = 0; c < kChains; ++c) e[c].high = panels[c * stride + response_];
    for (Index j = 0; j < p; ++j) {
      const ExactLanes negated{splat(-params_[j].high), splat(-params_[j].low)};
      LSQ_UNROLL
      for (int c = 0; c < kChains; ++c) e[c].add_product(panels[c * stride + kept_[j]], negated);
    }
    ExactLanes weighted[kChains];
    for (int c = 0; c < kChains; ++c) {
      e[c] = e[c].normalized();
      store(residuals + c * kLanes, e[c].high);
      weighted[c].add_product(load(weights + c * kLanes), e[c]);
      rss_.add(weighted[c].high * e[c].high);
    }
    for (Index j = 0; j < p; ++j) {
      ExactLanes sum = sums_[j];
      LSQ_UNROLL
      for (int c = 0; c < kChains; ++c) sum.add_product(panels[c * stride + kept_[j]], weighted[c]);
      sums_[j] = sum;
    }
  }

  Gradient total() const {
    Gradient gradient{{}, across_lanes(rss_)};
    for (const ExactLanes& sum : sums_) gradient.sums.push_back(across_lanes(sum));
    return gradient;
  }

 private:
  const Indices& kept_;
  Index response_;
  const std::vector<Exact>& params_;
  std::vector<ExactLanes> sums_;
  ExactLanes rss_;
};

Gradient exact_gradient(const Design& design, const Indices& kept, Index response,
                        const std::vector<Exact>& params, double* residuals) {
  constexpr Index kStep = kChains * kLanes, kHeight = 128;
  const Stage stage("refining");
  Design raw = design.transposed();
  raw.shift.resize(0);
  raw.set_weights({});
  const Index n = design.rows();
  const RowBlocks blocks(n, std::max<Index>(kHeight, 32768 / design.cols()));
  return parallel_reduce(blocks.count(), 40.0 * n * design.cols(), [&](Index b) {
    GradientLanes sums(kept, response, params);
    const PanelMatrix tile =
        PanelMatrix::zeros(response + 1, round_up(std::min(kHeight, n), kStep));
    for (Index t = 0; t < blocks[b].pieces(kHeight); ++t) {
      const Range rows = blocks[b].piece(t, kHeight);
      raw.copy_tile({0, response + 1}, rows, tile);
      double weights[kHeight] = {}, e[kHeight];  // rows past the end have no weight
      for (Index i = 0; i < rows.size(); ++i) {
        weights[i] = design.weights().empty() ? 1.0 : design.weights()[rows.begin + i];
      }
      for (Index i = 0; i < rows.size(); i += kStep) {
        sums.add(tile.panel(i / kLanes), tile.stride(), weights + i, e + i);
      }
      if (residuals != nullptr) std::copy_n(e, rows.size(), residuals + rows.begin);
      if (t % 16 == 15) checkpoint(16.0 * kHeight / n);
    }
    return sums.total();
  });
}

}  // namespace

Refined refine(const Design& design, const Triangle& triangle, const Indices& kept, Index response,
               const Vector& start, double noise, double* residuals) {
  const Index p = std::ssize(kept);
  const bool shifted = design.shift.size() > 0;  // then the intercept is column 0
  const auto shift = [&](Index column) {
    return design.shift_at(column) * design.scale_at(column);
  };

  // A step for the shifted columns is the same step, less Σ shiftⱼ stepⱼ in the intercept.
  std::vector<Exact> params(p);
  Exact level;
  const auto take = [&](const Vector& step) {
    for (Index j = 0; j < p; ++j) {
      params[j].add(step[j]);
      if (shifted) params[0].add_product(-shift(kept[j]), {step[j]});
    }
    for (Exact& param : params) param = param.normalized();
    if (design.intercept()) level.add(step[0]);
  };
  if (shifted) params[0].high = shift(response);
  take(start);

  double rss = 0, last_move = kInfinity;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    Gradient gradient = exact_gradient(design, kept, response, params, residuals);
    rss = gradient.rss.value();
    const Vector projection = triangle.solve_transposed(Vector::NullaryExpr(p, [&](Index j) {
      Exact sum = gradient.sums[j];
      if (shifted) sum.add_product(-shift(kept[j]), gradient.sums[0]);
      return sum.value();
    }));
    const double move = projection.norm(), size = std::sqrt(rss);
    if (!(move < last_move)) break;
    take(triangle.solve(projection));
    rss = std::max(rss - move * move, 0.0);
    if (move <= kSettled * size || size <= noise) break;
    last_move = move;
  }
  return {Vector::NullaryExpr(p, [&](Index j) { return params[j].high; }), level.value(), rss};
}

Refined refine_response(const Design& design, const Factor& factor, Index response,
                        const Vector& start) {
  const Index p = start.size();
  const double noise = 4 * kEpsilon * start.cwiseAbs().dot(factor.norms.head(p));
  return refine(design, factor.triangle, indices({0, p}), p + response, start, noise, nullptr);
}

}  // namespace lsq
