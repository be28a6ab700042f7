#include "ols/t_distribution.hpp"

#include <cmath>
#include <numbers>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Past this many degrees of freedom, t is normal to working precision.
constexpr double kNormalDf = 1e30;
// Up to this t² the tail is above 0.008, so taking it as 1 − the centre costs two digits at most.
// The continued fraction converges more slowly the smaller t is.
constexpr double kLargestCentralSquare = 7;
// From here on, the asymptotic series for Γ(a + ½)/Γ(a) is exact to working precision.
constexpr double kAsymptoticFrom = 30;

// 1/B(a, ½) = Γ(a + ½)/(Γ(a) √π), from the difference of two Stirling series.
double reciprocal_beta(double a) {
  double factor = 1;
  for (; a < kAsymptoticFrom; a += 1) factor *= a / (a + 0.5);
  const double u = 1 / (a * a);
  const double series = (-1.0 / 8 + u * (1.0 / 192 + u * (-1.0 / 640 + u * 17 / 14336))) / a;
  return factor * std::sqrt(a / std::numbers::pi) * std::exp(series);
}

// ₂F₁(a + ½, 1; 3/2; y), by its power series, for y ≤ ½.
double central_series(double a, double y) {
  double sum = 1, term = 1;
  for (double k = 0; term > sum * kEpsilon / 4; k += 1) {
    term *= (a + 0.5 + k) * y / (1.5 + k);
    sum += term;
  }
  return sum;
}

// ₂F₁(½, 1; a + 1; −z), by Gauss's continued fraction 1/(1 + k₁z/(1 + k₂z/(1 + …))). Successive
// convergents A/B lie on either side of the limit, and differ by Π kᵢz over their denominators.
double tail_fraction(double a, double z) {
  double numerator = 1, last_numerator = 0;
  double denominator = 1, last_denominator = 1;
  double product = 1;
  const auto step = [&](double k) {
    last_numerator = std::exchange(numerator, numerator + k * z * last_numerator);
    last_denominator = std::exchange(denominator, denominator + k * z * last_denominator);
    product *= k * z;
  };
  for (double n = 0; product > kEpsilon * numerator * last_denominator; n += 1) {
    const double middle = a + 2 * n + 1;
    step((n + 0.5) * (a + n) / ((a + 2 * n) * middle));
    step((n + 1) * (a + n + 0.5) / (middle * (middle + 1)));
  }
  return numerator / denominator;
}

double log_t_tail(double t, double df) {
  if (std::isnan(t) || !(df > 0)) return kNaN;
  df = std::min(df, kNormalDf);
  const double a = df / 2;
  const double ratio = t * t / df;
  const double log_x =
      std::isinf(ratio) ? std::log(df) - 2 * std::log(std::abs(t)) : -std::log1p(ratio);
  if (t * t <= std::min(kLargestCentralSquare, df)) {
    const double y = ratio / (1 + ratio);
    return std::log1p(-2 * std::sqrt(y) * std::exp(a * log_x) * reciprocal_beta(a) *
                      central_series(a, y));
  }
  const double z = 1 / ratio;
  return a * log_x + std::log(std::sqrt(1 + z) * reciprocal_beta(a) / a * tail_fraction(a, z));
}

}  // namespace

Vector log_t_tails(const Eigen::Ref<const Vector>& t, const Eigen::Ref<const Vector>& df) {
  if (df.size() != 1 && df.size() != t.size())
    throw std::invalid_argument("t and df differ in size");
  Vector tails(t.size());
  // A tail takes about 100 ns, which is the time of some 2,000 flops.
  parallel_pieces({0, t.size()}, 512, 2000.0 * t.size(), [&](Range piece) {
    for (Index i = piece.begin; i < piece.end; ++i) {
      tails[i] = log_t_tail(t[i], df[df.size() == 1 ? 0 : i]);
    }
    checkpoint();
  });
  return tails;
}

}  // namespace lsq
