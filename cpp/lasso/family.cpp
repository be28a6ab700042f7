#include "lasso/family.hpp"

#include <cmath>

namespace lsq {
namespace {

// The exponential of up to this, and of its negative, leaves space for weights and sums.
constexpr double kLargestExponent = 600;

// Binomial: the odds of the less likely class. Poisson: the mean.
Vector exponentials(Family family, RowValues eta) {
  if (family == Family::kBinomial) return (-eta.array().abs()).max(-kLargestExponent).exp();
  return eta.array().max(-kLargestExponent).min(kLargestExponent).exp();
}

// a log(a/m) − a + m
double relative_entropy(double a, double m) {
  if (a <= 0) return a == 0 ? m : kInfinity;
  const double t = (a - m) / m;
  // The series keeps twelve digits up to here, and the closed form from here on.
  if (std::abs(t) < 1e-4) return m * t * t * (0.5 - t * (1.0 / 6 - t / 12));
  return a * (t > -0.5 ? std::log1p(t) : std::log(a / m)) - (a - m);
}

}  // namespace

void evaluate_rows(Family family, RowValues y, RowValues eta, Eigen::Ref<Vector> residual,
                   Eigen::Ref<Vector> variance) {
  variance = exponentials(family, eta);
  if (family == Family::kPoisson) {
    residual = y - variance;
    return;
  }
  for (Index i = 0; i < y.size(); ++i) {
    const double larger = 1 / (1 + variance[i]);
    const double smaller = variance[i] * larger;
    const double likely_class = 0.5 + std::copysign(0.5, eta[i]);
    residual[i] = (y[i] - likely_class) + std::copysign(smaller, eta[i]);
    variance[i] = smaller * larger;
  }
}

double divergence(Family family, RowValues y, RowValues eta, RowValues residual,
                  RowValues weights) {
  const Vector powers = exponentials(family, eta);
  double total = 0;
  for (Index i = 0; i < y.size(); ++i) {
    if (weights[i] == 0) continue;
    if (family == Family::kPoisson) {
      total += weights[i] * relative_entropy(y[i] - residual[i], powers[i]);
      continue;
    }
    const double larger = 1 / (1 + powers[i]);
    double likely = y[i] - residual[i];
    double unlikely = (1 - y[i]) + residual[i];
    if (eta[i] < 0) std::swap(likely, unlikely);
    total += weights[i] *
             (relative_entropy(likely, larger) + relative_entropy(unlikely, powers[i] * larger));
  }
  return 2 * total;
}

}  // namespace lsq
