// The rank decision of the models: once, on the triangle, in column order.
//
// Let c be the coefficients of column j on the kept columns before it. Column j is aliased when
// what is left of it is no larger than the errors of that combination:
//
//   |Rⱼⱼ| ≤ noiseⱼ + Σₖ |cₖ| noiseₖ.
//
// The rule does not depend on units, and it tells duration = end − start on timestamps (aliased)
// from the last column of a degree-10 polynomial (not), which a column's own norm cannot.
#pragma once

#include "dense/factor.hpp"

namespace lsq {

// The error in each column from rounding it when it was stored: its relative `precision` times its
// norm before the shift.
Vector input_noise(const Design& design, const Factor& factor, const Vector& precision);

// `input_noise` plus a margin for the factorisation, 1e-12 of the norm after the shift.
Vector column_noise(const Design& design, const Factor& factor, const Vector& precision);

struct Echelon {
  Indices kept;
  // Q'[A B] for the kept columns' Q: one row per kept column, all columns. What an aliased column
  // had beyond the columns before it is set to zero.
  Array2d rows;
  Vector rss;
};

// Removes aliased columns one at a time, restoring the triangle after each. `r` is [R Z].
Echelon echelon_form(Array2d r, Vector rss, const Vector& noise);

struct FullRank {
  Indices kept;
  Triangle triangle;    // of the kept columns and the responses
  PanelMatrix inverse;  // R⁻ᵀ
  Array2d aliases;      // the coefficients of each aliased column on the kept ones
};

FullRank decide_rank(Triangle triangle, const Vector& noise);

}  // namespace lsq
