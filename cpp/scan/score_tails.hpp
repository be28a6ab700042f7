// The distribution of a score T = Σ gᵢ(yᵢ − μᵢ), for independent yᵢ that are 1 with probability μᵢ.
//
// Its cumulant function is K(s) = Σ log(1 − μᵢ + μᵢ exp(gᵢs)) − s Σ gᵢμᵢ. Where K′(s) = T, put
// a = √(2(sT − K(s))) and b = |s|√K″(s). The tail beyond T is then close to 1 − Φ(a + log(b/a)/a):
// the saddlepoint approximation, in Barndorff-Nielsen's form.
//
// That formula is for a continuous T, and allele counts move in steps h. Each step outwards divides
// the probability by about exp(|s|h), so near the end of the range the observed value holds most of
// the tail, and the formula is too small by a factor of about |s|h. Daniels' (1987) correction puts
// (1 − exp(−|s|h))/h in place of |s| in b, which counts that value in full. Without it, |s| is
// capped at 2/h, which counts at least half of it. Here h = Σ wᵢ|gᵢ|³/Σ wᵢgᵢ², with w = μ(1 − μ):
// the size of a carrier's g, in any units and for dosages too.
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

  // Σ w over the carriers, or what stands for it where many g are small but not 0.
  double carrier_weight() const { return origin_.k2 / (step() * step()); }
  // log P(|T| ≥ |score|), with Daniels' correction if `discrete`.
  double log_p(double score, bool discrete);
  // The s that maximises sT − K(s) + ½ log K″(s). It is quicker after `log_p` of a like score.
  double firth_estimate(double score) const;

 private:
  // K and its first four derivatives.
  struct Point {
    double s, k0, k1, k2, k3, k4;
    double cubes = 0;  // Σ wᵢ|gᵢ|³, only from `at`
  };

  double step() const { return origin_.cubes / origin_.k2; }
  Point at(double s) const;
  // From `point` to the solution of K′ = score, or of Firth's equation. It stops early where
  // sT − K(s) passes `ceiling`, and has no K″ if it did not converge.
  Point solve(Point point, double score, bool firth, double ceiling) const;
  double log_tail(const Point& saddlepoint, double score, bool discrete) const;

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
