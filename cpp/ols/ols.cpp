#include "ols/ols.hpp"

#include "ols/leverage.hpp"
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

}  // namespace

Ols ols(Design design, const Vector& precision, bool with_leverage) {
  const Index p = design.cols() - 1;
  require_memory(8.0 * (4.0 * p * p + 3.0 * design.rows()));
  if (design.intercept()) design.shift_to_data();
  Factor found = factor(design, p, kRefinableCondition);
  const Vector rounding = input_noise(design, found, precision);
  Ols fit;
  fit.noise = column_noise(design, found, precision);
  FullRank full = decide_rank(std::move(found.triangle), fit.noise);
  const Index rank = std::ssize(full.kept);

  const Vector start = full.triangle.coefficients();
  double residual_noise = rounding[p];
  for (Index j = 0; j < rank; ++j) residual_noise += std::abs(start[j]) * rounding[full.kept[j]];
  fit.residuals.resize(design.rows());
  const Refined refined =
      refine(design, full.triangle, full.kept, p, start, residual_noise, fit.residuals.data());
  if (with_leverage) fit.leverage = leverage(design, full.triangle, full.kept);
  for (double& h : fit.leverage) h = std::min(h, 1.0);

  fit.shift = Vector::NullaryExpr(p + 1, [&](Index j) { return design.shift_at(j); });
  fit.scale = Vector::NullaryExpr(p + 1, [&](Index j) { return design.scale_at(j); });
  const Vector se = unit_standard_errors(design, full);
  fit.params = fit.unit_se = Vector::Constant(p, kNaN);
  for (Index j = 0; j < rank; ++j) {
    const Index column = full.kept[j];
    fit.params[column] =
        std::ldexp(refined.params[j], std::ilogb(fit.scale[column]) - std::ilogb(fit.scale[p]));
    fit.unit_se[column] = se[j] * fit.scale[column];
  }
  if (fit.scale[p] != 1) fit.residuals /= fit.scale[p];
  fit.level = refined.level / fit.scale[p];
  fit.residual_norm = std::sqrt(refined.rss) / fit.scale[p];
  fit.perfect = std::sqrt(refined.rss) <= residual_noise;
  fit.triangle = full.triangle.entries().to_array();
  fit.inverse = full.inverse.to_array();
  fit.aliases = std::move(full.aliases);
  fit.kept = std::move(full.kept);
  return fit;
}

}  // namespace lsq
