// Vectors of small integers, as wide as the machine's own.
#pragma once

#include <cstdint>

#include "runtime/simd.hpp"

namespace lsq {

#if defined(__AVX512BW__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

inline constexpr int kShortLanes = kVectorBytes / 2;
using ShortLanes = std::int16_t __attribute__((vector_size(kVectorBytes)));
using IntLanes = std::int32_t __attribute__((vector_size(kVectorBytes)));

// Lane i is a[2i] b[2i] + a[2i + 1] b[2i + 1].
LSQ_INLINE IntLanes pair_products(ShortLanes a, ShortLanes b) {
#if defined(__AVX512BW__)
  return IntLanes(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return IntLanes(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__SSE2__)
  return IntLanes(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
  IntLanes sums;
  for (int i = 0; i < kShortLanes / 2; ++i)
    sums[i] = a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
  return sums;
#endif
}

LSQ_INLINE std::int32_t sum_lanes(IntLanes x) {
  using Quarter = std::int32_t __attribute__((vector_size(16)));
  Quarter parts[kVectorBytes / 16];
  std::memcpy(parts, &x, sizeof x);
  LSQ_UNROLL
  for (int i = 1; i < kVectorBytes / 16; ++i) parts[0] += parts[i];
  parts[0] += Quarter{parts[0][2], parts[0][3], parts[0][0], parts[0][1]};
  return parts[0][0] + parts[0][1];
}

}  // namespace lsq
