// Logistic regression on the covariates, with or without one variant, started from the null model.
//
// It runs on one thread, for the few variants that need more than their score. All columns have
// unit length under the null model's weights, so one threshold tells when a column has no support.
#pragma once

#include "runtime/memory.hpp"
#include "scan/logistic_lanes.hpp"

namespace lsq {

// Every vector over the samples is padded to whole strips. A sample takes no part if its logit is
// kAbsentLogit and its y is 0.
class LogisticRefit {
 public:
  // `basis` is Q, orthonormal and spanning √w times the covariates.
  LogisticRefit(const ArrayView& basis, const Vector& root_weights);

  // The covariates B = Q/√w of one sample, times `coefs`.
  double combination(Index row, const Vector& coefs) const;
  // g −= B coefs
  void subtract(const Vector& coefs, Vector& g) const;

  // Moves `logits` to the maximum likelihood, and replaces g by its residual under the new weights.
  // Returns the weighted sum of squares of that residual.
  double refit_and_project(Vector& logits, const Vector& y, Vector& g) const;

  // The coefficient of g in Firth's fit of [B g], searched from `start`. Empty if that fails.
  std::optional<double> firth(const Vector& logits, const Vector& y, const Vector& g,
                              double start) const;

 private:
  class Fit;

  Index rank_;
  Buffer<Strip> covariates_;  // all columns for one strip of samples, then for the next
};

}  // namespace lsq
