#include "glm/family.hpp"

#include <array>
#include <cmath>
#include <cstdint>

#include "runtime/simd.hpp"

namespace lsq {
namespace {

using Bits = std::uint64_t __attribute__((vector_size(sizeof(Lanes))));

// The exponential of up to this, and of its negative, leaves space for weights and sums.
constexpr double kLargestExponent = 600;
// Up to here the series of a relative entropy keeps twelve digits, and from here its closed form.
constexpr double kLargestInSeries = 0.01;

// Σ coefficients[k] xᵏ, as two chains of half the length.
template <std::size_t Count>
LSQ_INLINE Lanes polynomial(const std::array<double, Count>& coefficients, Lanes x) {
  static_assert(Count % 2 == 0);
  const Lanes square = x * x;
  Lanes even = splat(coefficients[Count - 2]);
  Lanes odd = splat(coefficients[Count - 1]);
  LSQ_UNROLL
  for (int k = Count - 4; k >= 0; k -= 2) {
    even = mul_add(even, square, splat(coefficients[k]));
    odd = mul_add(odd, square, splat(coefficients[k + 1]));
  }
  return mul_add(odd, x, even);
}

// 2ᵏ exp(r) with |r| ≤ log(2)/2, where Taylor's series to degree 13 is good to 1e-17.
LSQ_INLINE Lanes bounded_exp(Lanes x) {
  static constexpr auto kTaylor = [] {
    std::array<double, 14> terms{1};
    for (std::size_t k = 1; k < terms.size(); ++k) terms[k] = terms[k - 1] / k;
    return terms;
  }();
  // Adding this rounds to an integer, and leaves its biased exponent in the lowest bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  // log(2) in two parts, the first so short that its multiples are exact.
  constexpr double kLogTwo[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
  x = x < -kLargestExponent ? splat(-kLargestExponent) : x;
  x = x > kLargestExponent ? splat(kLargestExponent) : x;
  const Lanes shifted = mul_add(x, splat(M_LOG2E), splat(kRounder));
  for (const double part : kLogTwo) x = mul_add(shifted - kRounder, splat(-part), x);
  return polynomial(kTaylor, x) * Lanes(Bits(shifted) << 52);
}

// The probabilities of the two classes.
struct Chances {
  Lanes larger;
  Lanes smaller;

  LSQ_INLINE explicit Chances(Lanes eta) {
    const Lanes odds = bounded_exp(eta < 0 ? eta : -eta);
    larger = 1 / (1 + odds);
    smaller = odds * larger;
  }
};

// Calls body(read, write) for each vector of `n` rows. Lanes past the last row read as 0.
LSQ_INLINE void for_lanes(Index n, const auto& body) {
  Index i = 0;
  for (; i + kLanes <= n; i += kLanes) {
    body([&](const double* values) { return load(values + i); },
         [&](double* values, Lanes x) { store(values + i, x); });
  }
  if (i == n) return;
  body(
      [&](const double* values) {
        return make_lanes([&](int l) { return i + l < n ? values[i + l] : 0; });
      },
      [&](double* values, Lanes x) { std::memcpy(values + i, &x, (n - i) * sizeof(double)); });
}

// a log(a/m) − a + m
double relative_entropy(double a, double m) {
  if (a <= 0) return a == 0 ? m : kInfinity;
  const double t = (a - m) / m;
  return a * (t > -0.5 ? std::log1p(t) : std::log(a / m)) - (a - m);
}

// The same times the weights, with 0 wherever those are.
LSQ_INLINE Lanes relative_entropy(Lanes a, Lanes m, Lanes weights) {
  static constexpr std::array kSeries{1. / 2, -1. / 6, 1. / 12, -1. / 20, 1. / 30, -1. / 42};
  const Lanes t = weights == 0 ? Lanes{} : (a - m) / m;
  Lanes entropy = m * t * t * polynomial(kSeries, t);
  constexpr double kLargestSquare = kLargestInSeries * kLargestInSeries;
  if (!(sum_lanes(t * t) < kLargestSquare)) {
    for (int l = 0; l < kLanes; ++l) {
      if (!(t[l] * t[l] < kLargestSquare)) entropy[l] = relative_entropy(a[l], m[l]);
    }
  }
  return weights * entropy;
}

}  // namespace

void evaluate_rows(Family family, RowValues y, RowValues eta, Eigen::Ref<Vector> residual,
                   Eigen::Ref<Vector> variance) {
  const double* responses = y.data();
  const double* linear = eta.data();
  double* residuals = residual.data();
  double* variances = variance.data();
  for_lanes(y.size(), [=](const auto& read, const auto& write) {
    const Lanes t = read(linear);
    if (family == Family::kPoisson) {
      const Lanes mean = bounded_exp(t);
      write(residuals, read(responses) - mean);
      write(variances, mean);
      return;
    }
    const Chances chances(t);
    const Lanes share = read(responses);
    write(residuals, t < 0 ? share - chances.smaller : (share - 1) + chances.smaller);
    write(variances, chances.smaller * chances.larger);
  });
}

double divergence(Family family, RowValues y, RowValues eta, RowValues residual,
                  RowValues weights) {
  Lanes total{};
  for_lanes(y.size(), [&](const auto& read, const auto&) {
    const Lanes t = read(eta.data());
    const Lanes w = read(weights.data());
    const Lanes successes = read(y.data()) - read(residual.data());
    if (family == Family::kPoisson) {
      total += relative_entropy(successes, bounded_exp(t), w);
      return;
    }
    const Lanes failures = (1 - read(y.data())) + read(residual.data());
    const Chances chances(t);
    total += relative_entropy(t < 0 ? failures : successes, chances.larger, w) +
             relative_entropy(t < 0 ? successes : failures, chances.smaller, w);
  });
  return 2 * sum_lanes(total);
}

}  // namespace lsq
