// Sums of products carried to about 32 digits, on scalars or on vectors.
//
// The value is high + low. Each step finds its own rounding error exactly (Knuth's sum, Dekker's
// product) and moves it into `low`: the Dot2 scheme of Ogita, Rump and Oishi (2005).
#pragma once

#include "runtime/simd.hpp"

namespace lsq {

// a b − product, exactly, where `product` is the rounded a b.
template <typename T>
LSQ_INLINE T product_error(T a, T b, T product) {
  if constexpr (kFusedMultiplyAdd) {
    return mul_add(a, b, -product);
  } else {
    const auto upper_half = [](T x) {
      const T scaled = x * 134217729.0;  // 2²⁷ + 1: Veltkamp's split into halves of 26 bits
      return scaled - (scaled - x);
    };
    const T a_high = upper_half(a);
    const T a_low = a - a_high;
    const T b_high = upper_half(b);
    const T b_low = b - b_high;
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low;
  }
}

template <typename T>
struct DoubleDouble {
  T high{};
  T low{};

  LSQ_INLINE void add(T x, T x_low = T{}) {
    const T sum = high + x;
    const T part = sum - high;
    low += ((high - (sum - part)) + (x - part)) + x_low;
    high = sum;
  }

  LSQ_INLINE void add_product(T a, const DoubleDouble& b) {
    const T product = a * b.high;
    add(product, mul_add(a, b.low, product_error(a, b.high, product)));
  }

  // The same value with |low| under half an ulp of `high`.
  LSQ_INLINE DoubleDouble normalized() const {
    DoubleDouble result{high};
    result.add(low);
    return result;
  }

  LSQ_INLINE T value() const { return high + low; }
};

}  // namespace lsq
