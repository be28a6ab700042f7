// The distribution of a score T = Σ gᵢ(yᵢ − μᵢ), for independent yᵢ that are 1 with probability μᵢ.
//
// Its cumulant function is K(s) = Σ log(1 − μᵢ + μᵢ exp(gᵢs)) − s Σ gᵢμᵢ. Where K′(s) = T, put
// a = √(2(sT − K(s))) and b = |s|√K″(s). The tail beyond T is then close to 1 − Φ(a + log(b/a)/a):
// the saddlepoint approximation, in Barndorff-Nielsen's form.
//
// sT − K(s) is also the log-likelihood of the log odds ratio s, with the logits of μ as an offset.
#pragma once

#include <span>

#include "runtime/types.hpp"

namespace lsq {

// log(1 − Φ(z))
double log_normal_tail(double z);

class ScoreDistribution {
 public:
  // Both vectors are padded to whole strips, with 0 in `g`, and must outlive this object. Samples
  // that they leave out share one normal term of variance `other_variance`.
  ScoreDistribution(const Vector& logits, const Vector& g, double other_variance);

  // log P(|T| ≥ |score|)
  double log_p(double score);
  // The s that maximises sT − K(s) + ½ log K″(s). It is quicker after `log_p` of a like score.
  double firth_estimate(double score) const;

 private:
  // K and its first four derivatives.
  struct Point {
    double s, k0, k1, k2, k3, k4;
  };

  Point at(double s) const;
  // From `point` to the solution of K′ = score, or of Firth's equation. It stops early where
  // sT − K(s) passes `ceiling`, and has no K″ if it did not converge.
  Point solve(Point point, double score, bool firth, double ceiling) const;
  static double log_tail(const Point& saddlepoint, double score);

  const Vector& logits_;
  const Vector& g_;
  double other_variance_;
  double largest_;  // of |g|
  double softplus_at_zero_ = 0;
  double mean_ = 0;  // Σ gᵢμᵢ
  Point origin_;
  Point latest_;
};

// log P(|T| ≥ |score|) over every outcome of a few samples. Empty if T has too many values.
std::optional<double> enumerated_log_p(std::span<const double> logits, std::span<const double> g,
                                       double score);

}  // namespace lsq
