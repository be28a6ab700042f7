#include "ols/ols.hpp"

#include "ols/leverage.hpp"
#include "ols/precision.hpp"
#include "ols/rank.hpp"
#include "ols/refine.hpp"

namespace lsq {
namespace {

// The norm of R⁻ᵀc is the standard error of c'β. For the intercept of the unshifted columns,
// c = (1, −shift).
Vector unit_standard_errors(const Design& design, const FullRank& full) {
  const Index rank = std::ssize(full.kept);
  Vector se = column_squares(full.inverse, rank).cwiseSqrt();
  if (design.intercept()) {
    const Vector c = Vector::NullaryExpr(rank, [&](Index j) {
      return j == 0 ? 1.0 : -design.shift_at(full.kept[j]) * design.scale_at(full.kept[j]);
    });
    se[0] = full.triangle.solve_transposed(c).norm();
  }
  return se;
}

Factorization describe(const Design& design, FullRank full, bool by_cholesky) {
  return {.kept = std::move(full.kept),
          .shift = Vector::NullaryExpr(design.cols(), [&](Index j) { return design.shift_at(j); }),
          .scale = Vector::NullaryExpr(design.cols(), [&](Index j) { return design.scale_at(j); }),
          .noise = std::move(full.noise),
          .triangle = full.triangle.entries().to_array(),
          .inverse = full.inverse.to_array(),
          .aliases = std::move(full.aliases),
          .by_cholesky = by_cholesky};
}

Factor shift_and_factor(Design& design, Index pivots) {
  require_memory(8.0 * (4.0 * pivots * pivots + 3.0 * design.rows()));
  if (design.intercept()) design.shift_to_data();
  return factor(design, pivots, kRefinableCondition);
}

// The norm that rounding can give y − Xβ. Float32 values count as exact here: however they were
// rounded, they are the data, and their residuals are real.
double residual_noise(const Vector& norms, const Vector& precision, const Indices& kept,
                      const Vector& coefficients) {
  const auto rounding = [&](Index j) {
    return norms[j] * (precision[j] >= kSingleEpsilon ? kEpsilon : precision[j]);
  };
  double noise = rounding(norms.size() - 1);
  for (Index j = 0; j < coefficients.size(); ++j) {
    noise += std::abs(coefficients[j]) * rounding(kept[j]);
  }
  return noise;
}

}  // namespace

Factorization factorize(Design design, const Vector& precision) {
  Factor found = shift_and_factor(design, design.cols());
  FullRank full = decide_rank(found, stored_norms(design, found), precision, &design);
  return describe(design, std::move(full), found.by_cholesky);
}

Ols ols(Design design, const Vector& precision, bool with_leverage,
        const std::optional<Vector>& shift_norms) {
  const Index p = design.cols() - 1;
  Factor found = shift_and_factor(design, p);
  Vector norms = stored_norms(design, found);
  for (Index j = 0; shift_norms && j <= p; ++j) norms[j] += (*shift_norms)[j] * design.scale_at(j);
  FullRank full = decide_rank(found, norms, precision, shift_norms ? nullptr : &design);

  Ols fit;
  const Vector start = full.triangle.coefficients();
  const double rounding = residual_noise(norms, precision, full.kept, start);
  fit.residuals.resize(design.rows());
  const Refined refined =
      refine(design, full.triangle, full.kept, p, start, rounding, fit.residuals.data());
  if (with_leverage) fit.leverage = leverage(design, full.triangle, full.kept, 1.0);

  const double y_scale = design.scale_at(p);
  const Vector se = unit_standard_errors(design, full);
  fit.params = fit.unit_se = Vector::Constant(p, kNaN);
  for (Index j = 0; j < se.size(); ++j) {
    const Index column = full.kept[j];
    const double scale = design.scale_at(column);
    fit.params[column] = std::ldexp(refined.params[j], std::ilogb(scale) - std::ilogb(y_scale));
    fit.unit_se[column] = se[j] * scale;
  }
  if (y_scale != 1) fit.residuals /= y_scale;
  fit.level = refined.level / y_scale;
  fit.residual_norm = std::sqrt(refined.rss) / y_scale;
  fit.residual_noise = rounding / y_scale;
  fit.perfect = std::sqrt(refined.rss) <= rounding;
  static_cast<Factorization&>(fit) = describe(design, std::move(full), found.by_cholesky);
  return fit;
}

}  // namespace lsq
