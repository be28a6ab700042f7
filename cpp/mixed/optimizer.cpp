#include "mixed/optimizer.hpp"

#include <random>

#include "mixed/symmetric.hpp"
#include "runtime/call.hpp"

namespace lsq {
namespace {

// The approximate Hessian divides by Λ, so its eigenvalues stay above this until the end.
constexpr double kFloor = 1e-7;
constexpr int kMostIterations = 200;
constexpr int kMostHalvings = 25;
constexpr int kMostRescalings = 4;
// The approximate Hessian converges linearly. After this many steps, and one for each coordinate of
// θ, the exact one takes over.
constexpr int kApproximateSteps = 8;
// A decrease of the criterion that no inference would notice.
constexpr double kNegligible = 1e-3;
// Each further start is made while all of them stay within this many flops: some milliseconds.
constexpr double kRestartFlops = 2e6;

struct Point {
  Vector theta;
  double value = kInfinity;
  bool converged = false;
};

struct Step {
  Vector change;
  double predicted_decrease;
  bool at_saddle;
};

Vector with_eigenvalues(const Criterion& criterion, const Vector& theta,
                        FunctionRef<double(double)> f) {
  PerTerm factors = criterion.factors(theta);
  for (Array2d& factor : factors) factor = map_eigenvalues(factor, f);
  return criterion.coordinates(factors);
}

// θ with each Λ made positive definite, which leaves Λ² alone, and kept within bounds.
Vector clipped(const Criterion& criterion, const Vector& theta, double least) {
  return with_eigenvalues(criterion, theta,
                          [&](double v) { return std::clamp(std::abs(v), least, kLargestFactor); });
}

bool has_eigenvalue(const Criterion& criterion, const Vector& theta, double low, double high) {
  return std::ranges::any_of(criterion.factors(theta), [&](const Array2d& factor) {
    const Vector values = eigensystem(factor).values;
    return (values.array() >= low && values.array() <= high).any();
  });
}

bool is_singular(const Criterion& criterion, const Vector& theta) {
  return has_eigenvalue(criterion, theta, -kInfinity, kSmallestFactor);
}

bool is_unbounded(const Criterion& criterion, const Vector& theta) {
  return has_eigenvalue(criterion, theta, kLargestFactor / 2, kInfinity);
}

// MacKay's fixed point multiplies each term's covariance by the ratio of the two parts of its
// gradient. Returns nothing once no covariance would double or halve.
std::optional<Vector> rescaled(const Criterion& criterion, const GradientParts& gradient) {
  PerTerm factors = criterion.effects().factors();
  bool far = false;
  for (std::size_t k = 0; k < factors.size(); ++k) {
    const double gain = factors[k].cwiseProduct(gradient.of_residual[k]).sum();
    const double cost = factors[k].cwiseProduct(gradient.of_determinants[k]).sum();
    const double ratio = std::clamp(gain / std::max(cost, 1e-300), 1e-2, 1e4);
    far = far || ratio > 2 || ratio < 0.5;
    factors[k] *= std::sqrt(ratio);
  }
  if (!far) return std::nullopt;
  return clipped(criterion, criterion.coordinates(factors), 10 * kSmallestFactor);
}

// Newton's step, in coordinates where the Hessian has a unit diagonal, and with the absolute values
// of its eigenvalues, so that negative curvature is followed downhill.
Step newton_step(const Vector& gradient, const Array2d& hessian, const Vector& theta) {
  constexpr double kEscapeLength = 0.3;
  const Vector scale = hessian.diagonal().cwiseAbs().cwiseMax(1e-300).cwiseSqrt().cwiseInverse();
  const auto [values, vectors] = eigensystem(scale.asDiagonal() * hessian * scale.asDiagonal());
  const Vector slopes = vectors.transpose() * gradient.cwiseProduct(scale);
  Vector lengths = -slopes.cwiseQuotient(values.cwiseAbs().cwiseMax(1e-8));
  bool at_saddle = false;
  for (Index k = 0; k < values.size() && values[k] < -1e-6; ++k) {
    // At a variance of 0 the slope vanishes, whether or not that is a minimum.
    if (std::abs(lengths[k]) < kEscapeLength) lengths[k] = std::copysign(kEscapeLength, -slopes[k]);
    at_saddle = true;
  }
  Vector change = (vectors * lengths).cwiseProduct(scale);
  const double longest = std::max(2 * theta.lpNorm<Eigen::Infinity>(), 1.0);
  change /= std::max(1.0, change.lpNorm<Eigen::Infinity>() / longest);
  return {change, -gradient.dot(change) / 2, at_saddle};
}

// Evaluates at the longest halving of the step that rises by at most `slack`, or else at `from`.
void line_search(Criterion& criterion, const Point& from, Vector change, double slack) {
  for (int halvings = 0; halvings < kMostHalvings; ++halvings, change /= 2) {
    const Vector theta = clipped(criterion, from.theta + change, kFloor);
    if (criterion.evaluate(theta) <= from.value + slack) return;
  }
  criterion.evaluate(from.theta);
}

// Stops early once it is clear that it will not fall below `best`, the lowest value so far.
Point descend(Criterion& criterion, const Vector& start, double best) {
  const double tolerance = 1e-9 + 1e-13 * criterion.df();  // the rounding grows with ν
  Point point{start, criterion.evaluate(start)};
  if (std::isinf(point.value)) return point;
  bool rescaling = true, stalled = false;
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    checkpoint(std::isinf(best) ? 0.3 * std::pow(0.7, iteration) : 0);
    const GradientParts parts = criterion.gradient();
    if (rescaling && iteration < kMostRescalings) {
      if (const auto theta = rescaled(criterion, parts)) {
        rescaling = criterion.evaluate(*theta) < point.value;
        if (!rescaling) criterion.evaluate(point.theta);
        point = {criterion.theta(), criterion.value()};
        continue;
      }
    }
    rescaling = false;
    const PerTerm gradient = parts.total();
    const bool exact = stalled || iteration >= kApproximateSteps + start.size();
    const Array2d hessian =
        exact ? criterion.curvature(point.theta).hessian : criterion.approximate_hessian(gradient);
    const Step step = newton_step(criterion.coordinates(gradient), hessian, point.theta);
    line_search(criterion, point, step.change, tolerance / 100);
    const double decrease = point.value - criterion.value();
    const double remaining = std::max(decrease, step.predicted_decrease);
    point = {criterion.theta(), criterion.value(), remaining < kNegligible};
    if (remaining < tolerance) break;
    if (point.converged && !step.at_saddle && point.value > best + remaining / 100) break;
    stalled = decrease < tolerance / 100;
    if (stalled && (point.converged || exact || is_unbounded(criterion, point.theta))) break;
  }
  return point;
}

// The starts: Λ = I; then large and small variances; then each term large beside small others; then
// seeded draws of every eigenvalue between those sizes, with random eigenvectors.
Vector start_number(const Criterion& criterion, int number) {
  constexpr double kLarge = 30, kSmall = 0.03;
  const auto& terms = criterion.effects().terms();
  const int count = terms.size();
  std::mt19937 random(number);  // the engine is the same everywhere; std's distributions are not
  const auto uniform = [&] { return random() / 4294967296.0; };
  PerTerm factors;
  for (int k = 0; k < count; ++k) {
    const Index width = terms[k].width();
    const Array2d identity = Array2d::Identity(width, width);
    if (number < 3) {
      factors.push_back(std::array{1.0, kLarge, kSmall}[number] * identity);
    } else if (count > 1 && number < 3 + count) {
      factors.push_back((number - 3 == k ? kLarge : kSmall) * identity);
    } else {
      Array2d draws(width, width);
      for (double& draw : draws.reshaped()) draw = uniform() - 0.5;
      factors.push_back(map_eigenvalues(draws + draws.transpose(), [&](double) {
        return kSmall * std::pow(kLarge / kSmall, uniform());
      }));
    }
  }
  return criterion.coordinates(factors);
}

}  // namespace

Optimum minimize(Criterion& criterion, bool competing_terms) {
  const Stage stage("variance components");
  const int most = 2 + 2 * start_number(criterion, 0).size();
  int wanted = competing_terms ? most : std::min<double>(most, kRestartFlops / criterion.flops());
  Point best;
  int starts = 0;
  do {
    const Point found = descend(criterion, start_number(criterion, starts), best.value);
    // An equal value is the same minimum, whose first descent has the tighter convergence.
    const double margin = best.converged ? 1e-9 * (1 + std::abs(best.value)) : 0;
    if (starts == 0 || found.value < best.value - margin) best = found;
    if (is_singular(criterion, best.theta)) wanted = std::max(wanted, 2);
    if (!best.converged) wanted = most;
  } while (++starts < wanted && !is_unbounded(criterion, best.theta));

  const bool singular = is_singular(criterion, best.theta);
  if (singular) {
    best.theta = with_eigenvalues(criterion, best.theta,
                                  [](double v) { return v < kSmallestFactor ? 0 : v; });
  }
  if (criterion.theta() != best.theta) criterion.evaluate(best.theta);
  if (std::isinf(criterion.value())) {
    throw std::domain_error("the variances of the random effects are too far apart");
  }
  return {criterion.effects().factors(),
          criterion.value(),
          criterion.triangle(),
          criterion.conditional_modes(),
          criterion.residuals(),
          best.converged,
          singular,
          is_unbounded(criterion, best.theta),
          starts};
}

}  // namespace lsq
