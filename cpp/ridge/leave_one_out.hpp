// Leave-one-out errors of a linear smoother at many λ, in one pass over the rows.
//
// Let zᵢ be row i of an orthonormal basis in which the smoother keeps 1 − dₖ(λ) of component k, and
// let eᵢ be the least-squares residual. Deleting row i turns its residual into
//
//   (eᵢ + Σₖ zᵢₖ dₖ θₖ) / (1 − ‖zᵢ‖² + Σₖ zᵢₖ² dₖ),   θ = Z'y,
//
// a form that has no cancellation as λ → 0, even when the fit interpolates.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

struct Smoother {
  Array2d transform;  // takes a weighted row of the design to (zᵢ, eᵢ); empty if it is that already
  Array2d removed;    // d: components × λ
  Array2d effects;    // θ: components × responses
  // For generalised cross-validation, the mean denominator at each λ; otherwise empty.
  Vector common_room;
};

// With lᵢ the squared error of row i, averaged over the responses:
struct DeletionErrors {
  Array2d by_response;  // Σ wᵢ (error)², λ × responses
  Vector squares;       // Σ wᵢ lᵢ²
  double weight = 0;    // Σ wᵢ, without the rows that the unpenalised columns alone fit exactly
  Index rows = 0;

  void merge(const DeletionErrors& other);
};

DeletionErrors leave_one_out(const Design& design, const Vector& weights, const Smoother& smoother);

}  // namespace lsq
