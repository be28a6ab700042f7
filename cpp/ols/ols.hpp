// Least squares for the models: factor, rank decision, refinement and leverage in one call.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

// `triangle`, `inverse` and `aliases` describe the design after `shift` and `scale`, and so does
// `noise`. The other members are in the units of the data.
struct Ols {
  Indices kept;
  Vector shift;
  Vector scale;
  Vector noise;      // see `column_noise`
  Array2d triangle;  // [R z] of the kept columns
  Array2d inverse;   // R⁻ᵀ
  Array2d aliases;
  Vector params;   // NaN where aliased
  Vector unit_se;  // the standard errors for σ = 1
  double level;    // the fitted value at `shift`, less the shift of y
  double residual_norm;
  bool perfect;  // the residuals are within the rounding of the inputs
  Vector residuals;
  Vector leverage;  // if it was asked for
};

// The last column of the design is y. See `input_noise` for `precision`.
Ols ols(Design design, const Vector& precision, bool with_leverage);

}  // namespace lsq
