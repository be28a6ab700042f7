// The logistic function of a vector of logits, and the sum of log(1 + eᵗ) over many of them.
#pragma once

#include <bit>
#include <cstdint>

#include "runtime/simd.hpp"

namespace lsq {

// The logit of a sample that takes no part: a control whose probability is 0 to rounding. Its
// exponential is still far from the slow subnormal numbers.
inline constexpr double kAbsentLogit = -300;

struct Logistic {
  Lanes p;
  Lanes weight;       // p(1 − p)
  Lanes denominator;  // 1 + exp(−|t|)

  LSQ_INLINE explicit Logistic(Lanes t) {
    const Lanes e = exp_of_negative(t > 0.0 ? -t : t);
    denominator = 1.0 + e;
    const Lanes larger = 1.0 / denominator;
    const Lanes smaller = e * larger;
    p = t > 0.0 ? larger : smaller;
    weight = larger * smaller;
  }

 private:
  // 2ᵏ exp(r) with |r| ≤ log(2)/2, where Taylor's series to degree 11 is good to 1e-14.
  LSQ_INLINE static Lanes exp_of_negative(Lanes x) {
    using Bits = std::uint64_t __attribute__((vector_size(sizeof(Lanes))));
    // Adding this rounds to an integer, and leaves its biased exponent in the lowest bits.
    constexpr double kRounder = 0x1.8p52 + 1023;
    x = x > kAbsentLogit ? x : splat(kAbsentLogit);
    const Lanes shifted = mul_add(x, splat(M_LOG2E), splat(kRounder));
    const Lanes r = mul_add(shifted - kRounder, splat(-M_LN2), x);
    double coefficient = 1.0 / 39916800;
    Lanes series = splat(coefficient);
    LSQ_UNROLL
    for (int degree = 11; degree > 0; --degree) {
      coefficient *= degree;
      series = mul_add(series, r, splat(coefficient));
    }
    return series * std::bit_cast<Lanes>(std::bit_cast<Bits>(shifted) << 52);
  }
};

// Σ log(1 + eᵗ). Denominators are at most 2, so 512 of them can share one logarithm.
class SoftplusSum {
 public:
  LSQ_INLINE void add(Lanes t, const Logistic& logistic) {
    linear_ += t > 0.0 ? t : Lanes{};
    product_ *= logistic.denominator;
    if (++count_ % 512 == 0) linear_ += logarithms(std::exchange(product_, splat(1)));
  }
  LSQ_INLINE double total() const { return sum_lanes(linear_ + logarithms(product_)); }

 private:
  static Lanes logarithms(Lanes x) {
    return make_lanes([&](int lane) { return std::log(x[lane]); });
  }

  Lanes linear_{};
  Lanes product_ = splat(1);
  Index count_ = 0;
};

}  // namespace lsq
