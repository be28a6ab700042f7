#include "scan/mixed_scan.hpp"

#include "matrix/columns.hpp"

namespace lsq {
namespace {

// The search starts from the best of a grid in log λ, so that it finds the global optimum. The ends
// stand for heritability 0 and 1.
constexpr double kGrid[] = {-18, -11.5, -7,  -5,  -3.5, -2.5, -1.5, -0.75,
                            0,   0.75,  1.5, 2.5, 3.5,  5,    7,    11.5};
constexpr Index kGridSize = std::ssize(kGrid);

// A sum with its first two derivatives by log λ.
struct Jet {
  double value, first, second;

  Jet log() const { return {0, first / value, second / value - first * first / (value * value)}; }
};

class MixedScan {
 public:
  MixedScan(const Vector& d, const Vector& y)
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

  Eigen::RowVector2d test(const double* values) const {
    const Vector x = padded(Vector::Map(values, n_));
    const Index best = best_on_grid(x);
    double at = kGrid[best], low = kGrid[std::max<Index>(best - 1, 0)],
           high = kGrid[std::min(best + 1, kGridSize - 1)];
    for (int iteration = 0;; ++iteration) {
      const Sums s = sums(x, std::exp(at));
      // rss = yy − xy²/xx, differentiated through β = xy/xx, at which it is stationary.
      const double beta = s.xy.value / s.xx.value, pull = s.xy.first - beta * s.xx.first;
      const auto quadratic = [&](double yy, double xy, double xx) {
        return yy - 2 * beta * xy + beta * beta * xx;
      };
      const Jet rss{
          quadratic(s.yy.value, s.xy.value, s.xx.value),
          quadratic(s.yy.first, s.xy.first, s.xx.first),
          quadratic(s.yy.second, s.xy.second, s.xx.second) - 2 * pull * pull / s.xx.value};
      const double slope = s.determinant.first + s.xx.log().first + (n_ - 1) * rss.log().first;
      const double curvature =
          s.determinant.second + s.xx.log().second + (n_ - 1) * rss.log().second;
      (slope > 0 ? high : low) = at;
      double next = at - slope / curvature;
      if (!(curvature > 0 && next >= low && next <= high)) next = (low + high) / 2;
      if (!(std::abs(next - at) > 1e-9 && std::abs(slope) > 1e-10) || iteration == 60) {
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
      determinant[0] += u, determinant[1] += factors[1];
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

}  // namespace

Array2d mixed_scan(const Matrix& rotated, const Vector& eigenvalues, const Vector& y) {
  const MixedScan scan(eigenvalues, y);
  Array2d results(rotated.cols(), 2);
  rotated.for_each_column(
      [&](Index j, ColumnView column) { results.row(j) = scan.test(column.values.data()); });
  return results;
}

}  // namespace lsq
