#include "ols/lstsq.hpp"

#include "dense/factor.hpp"
#include "matrix/dense.hpp"
#include "matrix/moments.hpp"
#include "matrix/products.hpp"
#include "ols/refine.hpp"

namespace lsq {
namespace {

// Past a condition number of 1e7, one correction does not make the seminormal equations stable.
constexpr double kSeminormalLimit = 1e14;

// `scale` is what each column was multiplied by. The margin of 2 covers the rounding in R⁻¹.
bool full_rank_is_proved(const Factor& found, const Vector& scale, double rcond) {
  const Index p = found.triangle.pivots();
  const Vector relative = scale.head(p) / scale.head(p).minCoeff();
  const Vector inverse_squares = column_squares(found.triangle.inverse_transposed(), p);
  const double condition = found.norms.head(p).cwiseQuotient(relative).norm() *
                           std::sqrt(inverse_squares.dot(relative.cwiseAbs2()));
  return 2 * condition * std::max(rcond, p * kEpsilon) < 1;
}

Lstsq solve_tall(const Matrix& a, const Matrix& b, double rcond) {
  const Index p = a.cols(), k = b.cols();
  Design design({&a, &b}, false);
  const bool refinable = k <= kMostRefined;
  Factor found = factor(design, p, refinable ? kRefinableCondition : kHarmlessCondition);
  if (!refinable && !found.needs_no_refinement()) found = factor(design, p, 0);
  const Vector scale = design.scale.size() ? design.scale : Vector::Ones(p + k);

  Lstsq result{full_rank_is_proved(found, scale, rcond),
               {},
               found.triangle.rss(),
               found.triangle.entries().to_array()};
  if (!result.solved && !found.needs_no_refinement()) {
    found = factor(design, p, 0);
    result.rss = found.triangle.rss();
    result.triangle = found.triangle.entries().to_array();
  }
  if (result.solved) {
    result.x = found.triangle.coefficients();
    const bool ill_conditioned =
        found.condition_estimate > kRefineFrom && found.condition_estimate < kRefineUpTo;
    if (refinable && (ill_conditioned || !found.needs_no_refinement())) {
      for (Index c = 0; c < k; ++c) {
        const Refined refined = refine_response(design, found, c, result.x.col(c));
        result.x.col(c) = refined.params;
        result.rss[c] = refined.rss;
      }
    }
  }
  if (design.scale.size() > 0) {
    for (Index c = 0; c < result.x.cols(); ++c)
      result.x.col(c).array() *= scale.head(p).array() / scale[p + c];
    result.rss.array() = result.rss.array() / scale.tail(k).array() / scale.tail(k).array();
    result.triangle.array().rowwise() /= scale.transpose().array();
  }
  return result;
}

// With A' = QR, x = A'(R'R)⁻¹b. These seminormal equations are forward stable for the solution of
// least norm (Paige 1973), and one correction makes its residual small too.
Lstsq solve_wide(const Matrix& a, const Matrix& b, double rcond) {
  const Index n = a.rows();
  Design transposed = Design({&a}, false).transposed();
  std::optional<Factor> found;
  try {
    found = factor(transposed, n, kRefinableCondition);
  } catch (const NonFinite&) {
    // Either an entry is not finite, or the squares overflowed.
  }
  double scale = 1;
  if (!found || !safely_squared(found->norms.maxCoeff())) {
    const double largest = largest_entry(a);
    if (largest == kInfinity) throw NonFinite();
    scale = unit_scale(largest);
    transposed.scale.setConstant(a.cols(), scale);
    found = factor(transposed, n, kRefinableCondition);
  }
  const Triangle& triangle = found->triangle;
  Lstsq result{found->condition_estimate < kSeminormalLimit &&
                   full_rank_is_proved(*found, Vector::Ones(n), rcond),
               {},
               {},
               triangle.entries().to_array() / scale};
  Array2d target = materialize(b);
  if (!target.allFinite()) throw NonFinite();
  if (!result.solved) return result;

  const Vector units = target.cwiseAbs().colwise().maxCoeff().unaryExpr(&unit_scale);
  target *= units.asDiagonal();
  const auto least_norm = [&](Array2d rhs) {
    rhs = triangle.solve_normal(std::move(rhs));
    if (scale == 1) return a.cross(Vector::Zero(a.cols()), rhs);
    return cross(transposed.transposed(), rhs);
  };
  result.x = least_norm(target);
  if (found->condition_estimate > kHarmlessCondition) {
    result.x += least_norm(target - cross(transposed, result.x));
  }
  result.x *= (scale / units.array()).matrix().asDiagonal();
  return result;
}

}  // namespace

Lstsq lstsq(const Matrix& a, const Matrix& b, double rcond) {
  const double order = std::min(a.rows(), a.cols());
  require_memory(8 * (2 * order * (order + b.cols()) + 1.0 * a.cols() * b.cols()));
  return a.rows() >= a.cols() ? solve_tall(a, b, rcond) : solve_wide(a, b, rcond);
}

}  // namespace lsq
