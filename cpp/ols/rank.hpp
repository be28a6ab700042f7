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

// The norm of each column as it was stored, before the shift, or a little more. Times a column's
// relative precision, it bounds the error from rounding that column.
Vector stored_norms(const Design& design, const Factor& factor);

// The noise of the rule: the error from rounding each column, and a margin for the factorisation.
Vector column_noise(const Factor& factor, const Vector& stored_norms, const Vector& precision);

struct Echelon {
  Indices kept;
  // Q'[A B] for the kept columns' Q: one row per kept column, all columns. What an aliased column
  // had beyond the columns before it is set to zero.
  Array2d rows;
  Vector rss;
};

// Removes the aliased columns and restores the triangle. `r` is [R Z].
Echelon echelon_form(Array2d r, Vector rss, const Vector& noise);

struct FullRank {
  Indices kept;
  Triangle triangle;    // of the kept columns and the responses
  PanelMatrix inverse;  // R⁻ᵀ
  Array2d aliases;      // the coefficients of each aliased column on the kept ones
  Vector noise;         // that the decision used
};

// Uses up the factor's triangle. If a column is in doubt and `data` is given, a pass over the data
// first finds the `observed_precision` of their columns.
FullRank decide_rank(Factor& factor, const Vector& stored_norms, const Vector& precision,
                     const Design* data);

}  // namespace lsq
