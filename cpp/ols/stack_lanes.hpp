// Small dense algebra on kLanes matrices at once, for matrices whose largest entry is near 1.
#pragma once

#include "runtime/memory.hpp"
#include "runtime/simd.hpp"

namespace lsq::stacked {

// The result of a comparison, or the bits of a vector.
using Bits = decltype(Lanes{} < Lanes{});

// A vector whose squared norm is below this counts as zero. Its norm is far under the least rcond.
inline constexpr double kNegligibleSquare = 1e-90;

LSQ_INLINE bool any(Bits mask) {
  auto total = mask[0];
  for (int l = 1; l < kLanes; ++l) total |= mask[l];
  return total != 0;
}

LSQ_INLINE Lanes root(Lanes x) {
  for (int l = 0; l < kLanes; ++l) x[l] = std::sqrt(x[l]);
  return x;
}

LSQ_INLINE Lanes dot(const Lanes* x, const Lanes* y, Index size) {
  Lanes sums[4] = {};
  Index i = 0;
  for (; i + 4 <= size; i += 4) {
    LSQ_UNROLL
    for (int c = 0; c < 4; ++c) sums[c] = mul_add(x[i + c], y[i + c], sums[c]);
  }
  for (; i < size; ++i) sums[0] = mul_add(x[i], y[i], sums[0]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// y += factor x
LSQ_INLINE void add_multiple(Lanes* y, Lanes factor, const Lanes* x, Index size) {
  for (Index i = 0; i < size; ++i) y[i] = mul_add(factor, x[i], y[i]);
}

// Lines of equal length, one after another: m[j] is a column or a row, as its owner says.
class Grid {
 public:
  Grid(Index lines, Index length) : entries_(lines * length + 1), length_(length) {}
  Lanes* operator[](Index line) const { return entries_.data() + line * length_; }

 private:
  Buffer<Lanes> entries_;
  Index length_;
};

// One-sided Jacobi: rotates the rows of a square M, and the `extra` entries after each, until they
// are orthogonal. With M = USV' they are then those of SV'. `squares` gets their squared norms.
inline void orthogonalize_rows(const Grid& rows, Index order, Index extra, Lanes* squares) {
  constexpr int kMostSweeps = 60;  // convergence is quadratic, and takes under 15
  const double tolerance = order * kEpsilon * kEpsilon;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    bool rotated = false;
    // Pairs with the same sum share no row, so the processor overlaps their divisions and roots.
    for (Index sum = 1; sum <= 2 * order - 3; ++sum) {
      for (Index i = std::max<Index>(0, sum - order + 1); 2 * i < sum; ++i) {
        Lanes* x = rows[i];
        Lanes* y = rows[sum - i];
        Lanes xx{}, yy{}, xy{};
        for (Index j = 0; j < order; ++j) {
          xx = mul_add(x[j], x[j], xx);
          yy = mul_add(y[j], y[j], yy);
          xy = mul_add(x[j], y[j], xy);
        }
        const Bits oblique =
            (xy * xy > tolerance * xx * yy) & ((xx < yy ? xx : yy) > kNegligibleSquare);
        if (!any(oblique)) continue;
        rotated = true;
        // The tangent of the smaller angle that makes them orthogonal is opposite / adjacent.
        const Lanes gap = yy - xx;
        const Lanes opposite = gap < 0 ? -2 * xy : 2 * xy;
        const Lanes radius = root(mul_add(gap, gap, opposite * opposite));
        const Lanes adjacent = (gap < 0 ? -gap : gap) + radius;
        const Lanes unit = 1 / root(2 * radius * adjacent);
        const Lanes cosine = oblique ? adjacent * unit : splat(1);
        const Lanes sine = oblique ? opposite * unit : Lanes{};
        for (Index j = 0; j < order + extra; ++j) {
          const Lanes first = x[j];
          x[j] = mul_add(cosine, first, -sine * y[j]);
          y[j] = mul_add(cosine, y[j], sine * first);
        }
      }
    }
    if (rotated) continue;
    for (Index i = 0; i < order; ++i) squares[i] = dot(rows[i], rows[i], order);
    return;
  }
  throw std::runtime_error("the singular values of a member of the stack did not converge");
}

}  // namespace lsq::stacked
