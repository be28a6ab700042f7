// Least squares for many responses on one design, each with its own missing values.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

struct SharedDesign {
  const Design& design;      // [1 X] with its weights, and no shift
  const Vector& precision;   // of those columns; see `factorize`
  const ArrayView& q;        // an orthonormal basis of the weighted design
  const Array2d& to_params;  // β = to_params Q'y, with NaN rows for aliased columns
};

// One row per response. σ² is exactly 0 in a perfect fit, and NaN with no degrees of freedom.
struct ManyFits {
  Array2d params;
  Array2d unit_se;
  Vector sigma2;
  Counts rows;
  Counts df;
  Counts alone;  // 1 where the shared basis would have lost digits, and `ols` gave the answer

  // The least and the greatest size of a response that is not 0, in its own units and unsquared.
  std::pair<double, double> extreme_sizes() const;
};

// A NaN in a response is a missing value. Infinity throws NonFinite.
ManyFits ols_many(const SharedDesign& shared, const Matrix& responses);

}  // namespace lsq
