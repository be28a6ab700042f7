// The logistic function of a strip of logits, and the sum of log(1 + eᵗ) over many of them.
//
// The function is one long chain of dependent operations. Taking each step for several vectors at
// once keeps the processor busy.
#pragma once

#include <bit>
#include <cstdint>

#include "runtime/simd.hpp"

namespace lsq {

// The logit of a sample that takes no part: a control whose probability is 0 to rounding. Its
// exponential is still far from the slow subnormal numbers.
inline constexpr double kAbsentLogit = -300;

inline constexpr int kStripVectors = kVectorRegisters / 4;
inline constexpr Index kStripSamples = kStripVectors * kLanes;

// One number for each of some consecutive samples.
struct Strip {
  Lanes at[kStripVectors];

  template <typename F>
  LSQ_INLINE static Strip of(const F& vector) {
    Strip strip;
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) strip.at[k] = vector(k);
    return strip;
  }
  LSQ_INLINE static Strip read(const double* source) {
    return of([&](int k) { return load(source + k * kLanes); });
  }

  // Σ at[k] · other.at[k], as two chains of additions.
  LSQ_INLINE Lanes dot(const Strip& other) const {
    Lanes sums[2] = {};
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) sums[k % 2] = mul_add(at[k], other.at[k], sums[k % 2]);
    return sums[0] + sums[1];
  }

  LSQ_INLINE void add(double factor, const Strip& other) {
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) at[k] = mul_add(other.at[k], splat(factor), at[k]);
  }
};

// v, and then `fill` up to a whole number of strips.
inline Vector in_strips(const Vector& v, double fill) {
  Vector result(round_up(v.size(), kStripSamples));
  result.head(v.size()) = v;
  result.tail(result.size() - v.size()).setConstant(fill);
  return result;
}

struct Logistic {
  Strip p;
  Strip weight;       // p(1 − p)
  Strip denominator;  // 1 + exp(−|t|)

  LSQ_INLINE explicit Logistic(const Strip& t) {
    const Strip e =
        exp_of_negative(Strip::of([&](int k) { return t.at[k] > 0.0 ? -t.at[k] : t.at[k]; }));
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) {
      denominator.at[k] = 1.0 + e.at[k];
      const Lanes larger = 1.0 / denominator.at[k];
      const Lanes smaller = e.at[k] * larger;
      p.at[k] = t.at[k] > 0.0 ? larger : smaller;
      weight.at[k] = larger * smaller;
    }
  }

 private:
  // 2ᵏ exp(r) with |r| ≤ log(2)/2, where Taylor's series to degree 11 is good to 1e-14.
  LSQ_INLINE static Strip exp_of_negative(const Strip& x) {
    using Bits = std::uint64_t __attribute__((vector_size(sizeof(Lanes))));
    // Adding this rounds to an integer, and leaves its biased exponent in the lowest bits.
    constexpr double kRounder = 0x1.8p52 + 1023;
    Strip r, powers;
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) {
      const Lanes bounded = x.at[k] > kAbsentLogit ? x.at[k] : splat(kAbsentLogit);
      const Lanes shifted = mul_add(bounded, splat(M_LOG2E), splat(kRounder));
      r.at[k] = mul_add(shifted - kRounder, splat(-M_LN2), bounded);
      powers.at[k] = std::bit_cast<Lanes>(std::bit_cast<Bits>(shifted) << 52);
    }
    double coefficient = 1.0 / 39916800;  // 1/11!
    Strip series = Strip::of([&](int) { return splat(coefficient); });
    // Unrolled, this loop would be sorted back into one chain for each vector.
    _Pragma("GCC unroll 1") for (int degree = 11; degree > 0; --degree) {
      coefficient *= degree;
      series = Strip::of([&](int k) { return mul_add(series.at[k], r.at[k], splat(coefficient)); });
    }
    return Strip::of([&](int k) { return series.at[k] * powers.at[k]; });
  }
};

// Σ log(1 + eᵗ). Denominators are at most 2, so 512 of them can share one logarithm.
class SoftplusSum {
 public:
  LSQ_INLINE void add(const Strip& t, const Logistic& logistic) {
    LSQ_UNROLL
    for (int k = 0; k < kStripVectors; ++k) {
      linear_ += t.at[k] > 0.0 ? t.at[k] : Lanes{};
      product_ *= logistic.denominator.at[k];
    }
    count_ += kStripVectors;
    if (count_ % 512 == 0) linear_ += logarithms(std::exchange(product_, splat(1)));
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
