#include "nnls/nnls.hpp"

#include <string>

#include "dense/factor.hpp"
#include "matrix/moments.hpp"
#include "matrix/products.hpp"
#include "nnls/active_set.hpp"
#include "ols/lstsq.hpp"
#include "ols/refine.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Past a condition number of 1e4, the signs of the unconstrained solution say little.
constexpr double kInformativeCondition = 1e8;
// A gradient may break the optimality conditions by this share of the terms that it sums.
constexpr double kOptimalityTolerance = 1e-11;

// A problem with the same solutions and at most p rows.
struct Reduced {
  Array2d columns;  // [A B], each times its `scale`
  Vector scale;
  Vector rss;  // what no x can fit, in the same units
  bool well_conditioned;
};

Reduced reduce_tall(Design design, Index p) {
  const Index k = design.cols() - p;
  Factor found = factor(design, p, k <= kMostRefined ? kRefinableCondition : kHarmlessCondition);
  const bool refinable = k <= kMostRefined && found.norms.head(p).minCoeff() > 0;
  if (!refinable && !found.needs_no_refinement()) found = factor(design, p, 0);
  Reduced reduced{found.triangle.entries().to_array(),
                  design.scale.size() ? design.scale : Vector::Ones(p + k), found.triangle.rss(),
                  found.condition_estimate < kInformativeCondition && found.norms.head(p).all()};
  if (found.needs_no_refinement()) return reduced;
  // Q'b is R times the unconstrained solution, whose digits refinement restores.
  const Array2d start = found.triangle.coefficients();
  for (Index c = 0; c < k; ++c) {
    const Refined refined = refine_response(design, found, c, start.col(c));
    reduced.columns.col(p + c) = reduced.columns.leftCols(p) * refined.params;
    reduced.rss[c] = refined.rss;
  }
  return reduced;
}

Reduced reduce(const Matrix& a, const Matrix& b) {
  const Design design({&a, &b}, false);
  if (a.rows() >= a.cols()) return reduce_tall(design, a.cols());
  Reduced whole{materialize(design), Vector::Ones(design.cols()), Vector::Zero(b.cols()), false};
  if (!whole.columns.allFinite()) throw NonFinite();
  return whole;
}

// Brings a column near 1 in size, and returns the power of two that did so.
double normalize(Eigen::Ref<Vector> column) {
  const double largest = column.cwiseAbs().maxCoeff();
  const double unit = largest > 0 ? unit_scale(largest) : 1;
  column *= unit;
  return unit;
}

// No gradient is positive, and those of the positive coefficients are 0.
bool is_optimal(const Vector& x, const Vector& gradient, const Vector& norms, double b_norm) {
  const double allowed = kOptimalityTolerance * (b_norm + x.dot(norms));
  const auto violation = (x.array() > 0).select(gradient.array().abs(), gradient.array());
  return x.allFinite() && (violation <= allowed * norms.array()).all();
}

}  // namespace

Nnls nnls(const Matrix& a, const Matrix& b, Index most_steps) {
  const Index p = a.cols(), k = b.cols(), rows = std::min(a.rows(), p);
  const Index a_task = std::clamp<Index>(k / 256, 1, 16);
  const double workers = std::min<Index>(thread_count(), k);
  require_memory(8.0 * (rows * (p + k + workers * (p + rows)) + 1.0 * p * k));
  Reduced reduced = reduce(a, b);
  const Array2d targets = reduced.columns.rightCols(k);
  Array2d& columns = reduced.columns;
  columns.conservativeResize(rows, p);
  Vector units(p);
  for (Index j = 0; j < p; ++j) units[j] = normalize(columns.col(j));
  const Vector norms = columns.colwise().norm();
  // Rounding errors add up like a random walk: down the rows, and over the reflections.
  const double rounding =
      kEpsilon * (2 + std::sqrt(std::min<Index>(a.rows(), kTileRows) + rows) / 2);

  Nnls result{Array2d(p, k), Vector(k)};
  const Stage stage("solving");
  parallel_pieces({0, k}, a_task, 4.0 * k * rows * rows * p + 1e3 * k, [&](Range responses) {
    ActiveSet solver(columns, norms, rounding);
    for (Index c = responses.begin; c < responses.end; ++c) {
      Vector target = targets.col(c);
      const double unit = normalize(target);
      const Vector x = solver.solve(target, reduced.well_conditioned, most_steps);
      const Vector residual = target - columns * x;
      if (!is_optimal(x, columns.transpose() * residual, norms, target.norm())) {
        throw std::runtime_error("rounding kept nnls from the optimum for column " +
                                 std::to_string(c) +
                                 " of b; drop columns of a that nearly cancel one another");
      }
      const double b_scale = reduced.scale[p + c];
      const int b_exponent = std::ilogb(unit) + std::ilogb(b_scale);
      for (Index j = 0; j < p; ++j) {
        const int a_exponent = std::ilogb(units[j]) + std::ilogb(reduced.scale[j]);
        result.x(j, c) = x[j] > 0 ? std::ldexp(x[j], a_exponent - b_exponent) : 0;
      }
      result.residual_norms[c] =
          std::hypot(residual.norm() / unit, std::sqrt(reduced.rss[c])) / b_scale;
    }
    checkpoint(1.0 * responses.size() / k);
  });
  return result;
}

}  // namespace lsq
