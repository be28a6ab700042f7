// One vector of doubles, as wide as the instruction set of this build allows.
//
// Kernels are written once over `Lanes`. The build turns contraction off, so a product is fused
// only where `mul_add` says so, which the double-double arithmetic relies on.
#pragma once

#include <cmath>
#include <cstring>

#include "runtime/types.hpp"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace lsq {

#if defined(__AVX512F__)
inline constexpr int kLanes = 8;
#elif defined(__AVX2__)
inline constexpr int kLanes = 4;
#else
inline constexpr int kLanes = 2;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = 16;
#endif

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kFusedMultiplyAdd = true;
#else
inline constexpr bool kFusedMultiplyAdd = false;
#endif

using Lanes = double __attribute__((vector_size(kLanes * sizeof(double))));

#define LSQ_INLINE inline __attribute__((always_inline))
#define LSQ_UNROLL _Pragma("GCC unroll 16")
#ifdef __clang__
#define LSQ_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define LSQ_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype(Lanes{} < Lanes{}){__VA_ARGS__})
#endif

// x in every lane.
LSQ_INLINE Lanes splat(double x) { return x - Lanes{}; }

LSQ_INLINE Lanes load(const double* source) {
  // Clang lowers the alignment in a typedef, but not in an alias declaration.
  typedef double Unaligned __attribute__((vector_size(sizeof(Lanes)), aligned(8), may_alias));
  return *reinterpret_cast<const Unaligned*>(source);
}

LSQ_INLINE void store(double* target, Lanes x) { std::memcpy(target, &x, sizeof x); }

// One lane of a vector in memory, in every lane.
LSQ_INLINE Lanes splat_lane(const Lanes* source, int lane) {
#if defined(__aarch64__)
  return splat((*source)[lane]);  // NEON multiplies by a lane of a register at no extra cost
#else
  return splat(reinterpret_cast<const double*>(source)[lane]);  // x86 broadcasts as it loads
#endif
}

// Has x loaded once, here. GCC would read it again at each use on x86, and on Arm would load it so
// early that accumulators spill.
LSQ_INLINE Lanes in_register(Lanes x) {
#if defined(__AVX2__)
  asm("" : "+v"(x));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(x));
#endif
  return x;
}

// The vector whose lane l is value(l).
template <typename F>
LSQ_INLINE Lanes make_lanes(const F& value) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
    return Lanes{static_cast<double>(value(Lane))...};
  }(std::make_integer_sequence<int, kLanes>{});
}

// a b + c
LSQ_INLINE double mul_add(double a, double b, double c) {
  return kFusedMultiplyAdd ? std::fma(a, b, c) : a * b + c;
}

LSQ_INLINE Lanes mul_add(Lanes a, Lanes b, Lanes c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

LSQ_INLINE double sum_lanes(Lanes x) {
  double total = 0;
  LSQ_UNROLL
  for (int lane = 0; lane < kLanes / 2; ++lane) total += x[lane] + x[lane + kLanes / 2];
  return total;
}

// x with its lanes before `first` set to zero.
LSQ_INLINE Lanes from_lane(int first, Lanes x) {
  return make_lanes([](int lane) { return lane; }) >= splat(first) ? x : Lanes{};
}

// Transposes a square of vectors by exchanging off-diagonal blocks of halving size.
template <int Size = kLanes / 2>
LSQ_INLINE void transpose(Lanes (&rows)[kLanes]) {
  LSQ_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i & Size) continue;
    const Lanes a = rows[i];
    const Lanes b = rows[i + Size];
    [&]<int... L>(std::integer_sequence<int, L...>) __attribute__((always_inline)) {
      rows[i] = LSQ_SHUFFLE(a, b, (L & Size ? kLanes + L - Size : L)...);
      rows[i + Size] = LSQ_SHUFFLE(a, b, (L & Size ? kLanes + L : L + Size)...);
    }(std::make_integer_sequence<int, kLanes>{});
  }
  if constexpr (Size > 1) transpose<Size / 2>(rows);
}

// Calls f.operator()<count>() for a count in [1, Most] that is known only at run time.
template <int Most, typename F>
LSQ_INLINE void with_count(Index count, const F& f) {
  if constexpr (Most > 0) {
    if (count == Most) {
      f.template operator()<Most>();
    } else {
      with_count<Most - 1>(count, f);
    }
  }
}

}  // namespace lsq
