// Least squares for the models: factor, rank decision, refinement and leverage in one call.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

// The design after `shift` and `scale`, as QR. The vectors have an entry for each of its columns.
struct Factorization {
  Indices kept;
  Vector shift;
  Vector scale;
  Vector noise;      // see `column_noise`
  Array2d triangle;  // R of the kept columns, and then Q'y if the design has a y
  Array2d inverse;   // R⁻ᵀ
  Array2d aliases;   // the coefficients of each aliased column on the kept ones
  bool by_cholesky;
};

// The members that are not those of the factorisation are in the units of the data.
struct Ols : Factorization {
  Vector params;   // NaN where aliased
  Vector unit_se;  // the standard errors for σ = 1
  double level;    // the fitted value at `shift`, less the shift of y
  double residual_norm;
  double residual_noise;  // the norm that float64 rounding alone can give the residuals
  bool perfect;           // they are no larger than that
  Vector residuals;
  Vector leverage;  // if it was asked for
};

// `precision` is the relative rounding of each column's type, such as float32's.
Factorization factorize(Design design, const Vector& precision);

// The last column of the design is y. If its rows are those of a triangle and not of the data, then
// `shift_norms` has the norm of what a shift took from each column, and `precision` is that of
// `observed_precision`.
Ols ols(Design design, const Vector& precision, bool with_leverage,
        const std::optional<Vector>& shift_norms = {});

}  // namespace lsq
