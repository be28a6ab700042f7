// The logistic score test of each column, on its complete cases.
//
// The null model gives probabilities μ and weights w = μ(1 − μ). With g̃ the weighted residual of a
// column on the covariates, its score is T = Σ g̃ᵢ(yᵢ − μᵢ), with variance V = Σ wᵢg̃ᵢ². Both come
// from the column's products with the covariates, as in the linear scan.
//
//   p:  by enumeration for a few carriers; else the normal tail up to |T| = 2√V, and the
//       saddlepoint beyond (score_tails.hpp).
//   β:  T/V up to |T| = 2√V; beyond it Firth's estimate with the null model as an offset; and
//       Firth's fit of the whole model where p ≤ 0.001.
//
// Among relatives the variance of T is not V. The tail is then taken at T times the root of their
// ratio, as in SAIGE (Zhou et al. 2018).
#pragma once

#include "scan/linear_scan.hpp"

namespace lsq {

struct LogisticNull {
  Vector y;       // 1 for a case, 0 for a control
  Vector logits;  // of μ
  Array2d basis;  // Q: orthonormal, spanning √w times the covariates, with √w first
  // F, for a mixed model in which T has variance ‖F'g‖², or else empty. Missing calls then count as
  // the mean of the others.
  ArrayView mixed_factor;
  // Otherwise, the share of an effect, and of the variance of T, that a polygenic offset leaves.
  double variance_ratio;
  double inflation;  // multiplies the variance of T, and leaves the effect as it is
};

// `se` is NaN beside Firth's estimates, and `df` is not set.
struct LogisticResults : ScanResults {
  Vector log_p;
  Counts cases;
};

LogisticResults logistic_scan(const Matrix& x, const LogisticNull& null);

}  // namespace lsq
