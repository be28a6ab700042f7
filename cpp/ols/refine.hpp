// Iterative refinement of a least-squares solution: β += (R'R)⁻¹X'W(y − Xβ).
//
// The residual and X'We are taken from the unshifted data in double-double, and β is carried in
// double-double too, so the limit is the exact solution of the float64 inputs.
#pragma once

#include "dense/factor.hpp"
#include "matrix/design.hpp"

namespace lsq {

// Everything is in the units of the scaled design.
struct Refined {
  Vector params;  // of the kept columns before the shift
  double level;   // the fitted value at the shift, less the shift of y; 0 with no intercept
  double rss;
};

// Solves for column `response` of the design. `triangle` is that of the `kept` columns, and
// `start` is its own solution. Residuals whose norm is under `noise` are not refined further. If
// `residuals` is not null, it receives y − Xβ, unweighted.
Refined refine(const Design& design, const Triangle& triangle, const Indices& kept, Index response,
               const Vector& start, double noise, double* residuals);

// The same for the design's response number `response`, on all the columns before the responses.
Refined refine_response(const Design& design, const Factor& factor, Index response,
                        const Vector& start);

}  // namespace lsq
