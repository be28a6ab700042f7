#include "scan/score_tails.hpp"

#include "scan/logistic_lanes.hpp"

namespace lsq {
namespace {

// A step that moves no logit by more than this is taken on Taylor's series, to about six digits.
constexpr double kTaylorRange = 0.01;
// A score at the very end of its range has no saddlepoint: K′ comes this near while steps stay
// long.
constexpr double kAtTheEnd = 1e-9;
constexpr int kMostIterations = 60;
// A tail that is smaller than the other by exp(−40) is below its rounding.
constexpr double kNegligible = 40;
// Twelve carriers with different dosages give this many values, in about 0.1 ms.
constexpr std::size_t kMostValues = 4096;
// Values of a score that are this close count as equal. Allele counts are of order 1.
constexpr double kSameScore = 1e-9;

double log_sum(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

}  // namespace

double log_normal_tail(double z) {
  if (z < 35) return std::log(std::erfc(z * M_SQRT1_2) / 2);
  const double x = 1 / (z * z);  // erfc underflows; Abramowitz and Stegun 26.2.12
  return -z * z / 2 - std::log(z * std::sqrt(2 * M_PI)) + std::log1p(x * (-1 + x * (3 - 15 * x)));
}

ScoreDistribution::ScoreDistribution(const Vector& logits, const Vector& g, double other_variance)
    : logits_(logits),
      g_(g),
      other_variance_(other_variance),
      largest_(g.lpNorm<Eigen::Infinity>()),
      origin_(at(0)) {
  softplus_at_zero_ = std::exchange(origin_.k0, 0);
  mean_ = std::exchange(origin_.k1, 0);
  latest_ = origin_;
}

ScoreDistribution::Point ScoreDistribution::at(double s) const {
  SoftplusSum softplus;
  Lanes k1{}, k2{}, k3{}, k4{}, cubes{};
  for (Index i = 0; i < g_.size(); i += kStripSamples) {
    Strip t = Strip::read(&logits_[i]);
    t.add(s, Strip::read(&g_[i]));
    const Logistic tilted(t);
    softplus.add(t, tilted);
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) {
      const Lanes g = load(&g_[i + k * kLanes]);
      const Lanes variance = g * g * tilted.weight.at[k];
      k1 = mul_add(g, tilted.p.at[k], k1);
      k2 += variance;
      k3 = mul_add(variance * g, mul_add(tilted.p.at[k], splat(-2), splat(1)), k3);
      k4 = mul_add(variance * (g * g), mul_add(tilted.weight.at[k], splat(-6), splat(1)), k4);
      cubes = mul_add(variance, g > 0.0 ? g : -g, cubes);
    }
  }
  return {s,
          softplus.total() - softplus_at_zero_ - s * mean_ + other_variance_ * s * s / 2,
          sum_lanes(k1) - mean_ + other_variance_ * s,
          sum_lanes(k2) + other_variance_,
          sum_lanes(k3),
          sum_lanes(k4),
          sum_lanes(cubes)};
}

// Halley's method, or Newton's for Firth's equation, kept in a bracket by bisection.
ScoreDistribution::Point ScoreDistribution::solve(Point point, double score, bool firth,
                                                  double ceiling) const {
  double low = -kInfinity, high = kInfinity;
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    const auto [s, k0, k1, k2, k3, k4, cubes] = point;
    if (s * score - k0 > ceiling) break;
    const double skew = k3 / k2;
    const double gap = score - k1 + (firth ? skew / 2 : 0);
    const double bend = firth ? (skew * skew - k4 / k2) / 2 : gap * skew / 2;
    double step = gap / std::max(k2 + bend, k2 / 2);
    if (std::abs(step) * largest_ < kTaylorRange) {
      return {s + step,
              k0 + step * (k1 + step * (k2 / 2 + step * k3 / 6)),
              k1 + step * (k2 + step * k3 / 2),
              k2 + step * (k3 + step * k4 / 2),
              k3 + step * k4,
              k4};
    }
    if (std::abs(gap) < kAtTheEnd * std::abs(score)) break;
    (gap > 0 ? low : high) = s;
    const double longest = std::max(4 / largest_, std::abs(s));
    step = std::clamp(step, -longest, longest);
    point = at(s + step > low && s + step < high ? s + step : (low + high) / 2);
  }
  point.k2 = 0;
  return point;
}

// Chernoff's bound exp(K − sT) holds at any s. It is exact at the end of the range.
double ScoreDistribution::log_tail(const Point& saddlepoint, double score, bool discrete) const {
  const double exponent = saddlepoint.s * score - saddlepoint.k0;
  if (!(exponent > 0)) return 0;
  const double a = std::sqrt(2 * exponent);
  const double tilt = std::abs(saddlepoint.s) * step();
  const double corrected = discrete ? -std::expm1(-tilt) : std::min(tilt, 2.0);
  const double b = corrected / step() * std::sqrt(saddlepoint.k2);
  return std::fmin(-exponent, log_normal_tail(a + std::log(b / a) / a));
}

double ScoreDistribution::log_p(double score, bool discrete) {
  const Point own = solve(origin_, score, false, kInfinity);
  if (own.k2 > 0) latest_ = own;
  const double tail = log_tail(own, score, discrete);
  const Point opposite = solve(origin_, -score, false, kNegligible - tail);
  return std::min(0.0, log_sum(tail, log_tail(opposite, -score, discrete)));
}

double ScoreDistribution::firth_estimate(double score) const {
  // Far out, K″ is too small to guide a step.
  const bool near = std::abs(latest_.s) * largest_ < 4;
  return solve(near ? latest_ : origin_, score, true, kInfinity).s;
}

std::optional<double> enumerated_log_p(std::span<const double> logits, std::span<const double> g,
                                       double score) {
  struct Outcome {
    double value, probability;
  };
  std::vector<Outcome> outcomes{{0, 1}}, next;  // in order of value
  double mean = 0;
  for (std::size_t i = 0; i < g.size(); ++i) {
    const double of_case = 1 / (1 + std::exp(-logits[i]));
    const double of_control = 1 / (1 + std::exp(logits[i]));
    mean += g[i] * of_case;
    next.clear();
    for (const auto [value, probability] : outcomes)
      next.push_back({value, probability * of_control});
    for (const auto [value, probability] : outcomes)
      next.push_back({value + g[i], probability * of_case});
    std::inplace_merge(next.begin(), next.begin() + std::ssize(outcomes), next.end(),
                       [](const Outcome& a, const Outcome& b) { return a.value < b.value; });
    outcomes.clear();
    for (const Outcome& outcome : next) {
      if (!outcomes.empty() && outcome.value - outcomes.back().value < kSameScore / 100) {
        outcomes.back().probability += outcome.probability;
      } else {
        outcomes.push_back(outcome);
      }
    }
    if (outcomes.size() > kMostValues) return std::nullopt;
  }
  double p = 0;
  for (const auto [value, probability] : outcomes) {
    if (std::abs(value - mean) >= std::abs(score) - kSameScore) p += probability;
  }
  return std::log(std::min(p, 1.0));
}

}  // namespace lsq
