#include "scan/mixed_scan.hpp"

#include "matrix/columns.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// The search starts from the best of a grid in log λ, so that it finds the global optimum. The ends
// stand for heritability 0 and 1.
constexpr double kGrid[] = {-18, -11.5, -7,  -5,  -3.5, -2.5, -1.5, -0.75,
                            0,   0.75,  1.5, 2.5, 3.5,  5,    7,    11.5};
constexpr Index kGridSize = std::ssize(kGrid);
// A column with less than this share of its squares outside the covariates is rounding error there.
constexpr double kCollinearShare = 1e-13;
// The search stops at a step in log λ, or a slope, that no longer changes the test.
constexpr double kSmallestStep = 1e-9;
constexpr double kSmallestSlope = 1e-10;
constexpr int kMostIterations = 60;  // bisection alone would need 34

// A sum with its first two derivatives by log λ.
struct Jet {
  double value, first, second;

  // Only the derivatives of the logarithm are needed.
  Jet log() const { return {0, first / value, second / value - first * first / (value * value)}; }
};

// What the tests of one trait share: the weights on the grid, and the sums that need no column.
class TraitTests {
 public:
  TraitTests(const Vector& d, const Vector& y)
      : n_(d.size()),
        d_(padded(d)),
        y_(padded(y)),
        weights_(n_, kGridSize),
        weighted_y_(n_, kGridSize) {
    for (Index g = 0; g < kGridSize; ++g) {
      const Eigen::ArrayXd scaled = std::exp(kGrid[g]) * d.array();
      weights_.col(g) = (1 + scaled).inverse();
      weighted_y_.col(g) = weights_.col(g).cwiseProduct(y);
      log_determinants_[g] = scaled.log1p().sum();
      yy_[g] = weighted_y_.col(g).dot(y);
    }
  }

  struct Estimate {
    double beta, se;
  };

  // Newton's method in log λ, kept between the neighbours of the best grid point by bisection.
  Estimate test(const Vector& rotated) const {
    const Vector x = padded(rotated);
    const Index best = best_on_grid(x);
    double at = kGrid[best];
    double low = kGrid[std::max<Index>(best - 1, 0)];
    double high = kGrid[std::min(best + 1, kGridSize - 1)];
    for (int iteration = 0;; ++iteration) {
      const Sums s = sums(x, std::exp(at));
      // rss = yy − xy²/xx, differentiated through β = xy/xx, at which it is stationary.
      const double beta = s.xy.value / s.xx.value;
      const double beta_slope = (s.xy.first - beta * s.xx.first) / s.xx.value;
      const auto quadratic = [&](double yy, double xy, double xx) {
        return yy - 2 * beta * xy + beta * beta * xx;
      };
      const Jet rss{quadratic(s.yy.value, s.xy.value, s.xx.value),
                    quadratic(s.yy.first, s.xy.first, s.xx.first),
                    quadratic(s.yy.second, s.xy.second, s.xx.second) -
                        2 * beta_slope * beta_slope * s.xx.value};
      const double slope = s.determinant.first + s.xx.log().first + (n_ - 1) * rss.log().first;
      const double curvature =
          s.determinant.second + s.xx.log().second + (n_ - 1) * rss.log().second;
      (slope > 0 ? high : low) = at;
      double next = at - slope / curvature;
      if (!(curvature > 0 && next >= low && next <= high)) next = (low + high) / 2;
      const bool moving = std::abs(next - at) > kSmallestStep && std::abs(slope) > kSmallestSlope;
      if (!moving || iteration == kMostIterations) {
        return {beta, std::sqrt(std::max(rss.value, 0.0) / (n_ - 1) / s.xx.value)};
      }
      at = next;
    }
  }

 private:
  struct Sums {
    Jet determinant, xx, xy, yy;
  };

  Index best_on_grid(const Vector& x) const {
    const Vector squares = x.cwiseAbs2();
    Eigen::Array<double, kGridSize, 1> xx, xy;
    dots(squares.data(), pointers_to(weights_), n_, xx.data());
    dots(x.data(), pointers_to(weighted_y_), n_, xy.data());
    Index best = 0;
    (log_determinants_ + xx.log() + (n_ - 1) * (yy_ - xy.square() / xx).max(1e-300).log())
        .minCoeff(&best);
    return best;
  }

  // With u = 1 − w, the derivatives of w by log λ are −wu and −wu(2w − 1).
  Sums sums(const Vector& x, double lambda) const {
    Lanes determinant[2] = {}, total[3][3] = {};
    for (Index i = 0; i < d_.size(); i += kLanes) {
      const Lanes scaled = lambda * load(&d_[i]), w = 1.0 / (1.0 + scaled), u = scaled * w;
      const Lanes factors[3] = {w, w * u, w * u * (w - u)};
      const Lanes xi = load(&x[i]), yi = load(&y_[i]), terms[3] = {xi * xi, xi * yi, yi * yi};
      determinant[0] += u;
      determinant[1] += factors[1];
      LSQ_UNROLL
      for (int k = 0; k < 9; ++k)
        total[k / 3][k % 3] = mul_add(terms[k / 3], factors[k % 3], total[k / 3][k % 3]);
    }
    const auto jet = [&](int k) {
      return Jet{sum_lanes(total[k][0]), -sum_lanes(total[k][1]), -sum_lanes(total[k][2])};
    };
    return {{0, sum_lanes(determinant[0]), sum_lanes(determinant[1])}, jet(0), jet(1), jet(2)};
  }

  Index n_;
  Vector d_, y_;
  Array2d weights_, weighted_y_;
  Eigen::Array<double, kGridSize, 1> log_determinants_, yy_;
};

ScanStatus status_of(const ObservedColumn& column, Index rows) {
  if (std::ssize(column.missing) == rows) return ScanStatus::kAllMissing;
  if (column.squares == 0) return ScanStatus::kConstant;
  const bool collinear = column.products.squaredNorm() < kCollinearShare * column.squares;
  return collinear ? ScanStatus::kCollinear : ScanStatus::kOk;
}

}  // namespace

ScanResults mixed_model_scan(const Matrix& x, const ArrayView& eigenvectors,
                             const Vector& eigenvalues, const Array2d& traits) {
  if (eigenvectors.rows() != x.rows() || eigenvectors.cols() != eigenvalues.size() ||
      traits.rows() != eigenvalues.size()) {
    throw std::invalid_argument("the eigenvectors do not match the samples or the traits");
  }
  const Stage stage("scanning");
  std::vector<TraitTests> tests;
  for (const auto y : traits.colwise()) tests.emplace_back(eigenvalues, y);
  ScanResults results(x.cols(), traits.cols());
  results.rows.setConstant(x.rows());
  results.df.setConstant(eigenvalues.size() - 1);
  x.cross_observed(eigenvectors, [&](Index j, const ObservedColumn& column) {
    results.mean[j] = column.mean;
    const ScanStatus status = status_of(column, x.rows());
    for (Index t = 0; t < traits.cols(); ++t) {
      if (status == ScanStatus::kOk) {
        const auto [beta, se] = tests[t].test(column.products);
        results.set(j, t, status, beta * column.unit, se * column.unit);
      } else {
        results.set(j, t, status);
      }
    }
  });
  return results;
}

}  // namespace lsq
