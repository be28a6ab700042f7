// Leave-one-out errors of ridge at many λ, in one pass over the rows.
//
// Let zᵢ be row i of an orthonormal basis in which the fit keeps 1 − dₖ(λ) of component k, and let
// eᵢ be the least-squares residual. Deleting row i turns its residual into
//
//   (eᵢ + Σₖ zᵢₖ dₖ θₖ) / (1 − ‖zᵢ‖² + Σₖ zᵢₖ² dₖ),   θ = Z'y.
//
// The subtraction 1 − ‖zᵢ‖² loses its digits for a row of very high leverage. A row whose divisor
// is too small to trust is therefore skipped and reported, for the caller to treat with more care.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

struct HatMatrix {
  Array2d transform;  // takes a weighted row of the design to (zᵢ, eᵢ); empty if it is that already
  Array2d shrinkage;  // d: components × λ
  Array2d effects;    // θ: components × responses
  bool interpolates;  // Z is square, so that every ‖zᵢ‖ is 1 and every eᵢ is 0
  Vector least_divisors;   // by λ: a row is skipped unless its divisors are above these
  Vector common_divisors;  // by λ, for generalised cross-validation; otherwise empty
};

// With lᵢ the squared error of row i, averaged over the responses, and sums over the rows that are
// not skipped:
struct LeaveOneOutSums {
  Vector errors;      // Σ wᵢ lᵢ, by λ
  Vector squares;     // Σ wᵢ lᵢ², by λ
  double weight = 0;  // Σ wᵢ
  Indices skipped;

  void merge(const LeaveOneOutSums& other);
};

LeaveOneOutSums leave_one_out(const Design& design, const Vector& weights, const HatMatrix& hat);

}  // namespace lsq
