// Products with a band of short rows of an array, where they lie.
//
// The general sweeps spend most of a short row on its sum across lanes and on its last few entries.
// Here kLanes rows share those sums, and the last vector of a row overlaps the one before it.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

// The rows of (X − shift) · scale.
class ShortRows {
 public:
  // A band stays in the first-level cache between its two products.
  static constexpr Index kBand = 32;

  static bool suits(const Lines& x) {
    return x.are_rows && x.length >= kLanes && x.length <= kLongest;
  }

  ShortRows(const Lines& x, const Vector& shift, const Vector& scale, const Vector& coefs)
      : x_(x), vectors_(ceil_div(x.length, kLanes)) {
    for (Index h = 0; h < vectors_; ++h) {
      shift_[h] = load(&shift[start(h)]);
      scale_[h] = load(&scale[start(h)]);
      coefs_[h] = from_lane(h * kLanes - start(h), load(&coefs[start(h)]) * scale_[h]);
      sums_[h] = Lanes{};
    }
  }

  // Makes these rows the band, and writes their products with the coefficients, in whole vectors.
  void multiply(Range rows, double* products) {
    rows_ = rows;
    std::visit([&](const auto* data) { multiply(data, products); }, x_.data);
  }

  // Adds the band's transpose times `factors` to the sums.
  void cross(const double* factors) {
    std::visit([&](const auto* data) { cross<false>(data, factors, {}, {}, 0); }, x_.data);
  }

  // The same, and copies the rows times their `weights` to the tile, from `first_row` on.
  void cross(const double* factors, const double* weights, const PanelMatrix& tile,
             Index first_row) {
    std::visit([&](const auto* data) { cross<true>(data, factors, weights, tile, first_row); },
               x_.data);
  }

  Vector sums() const {
    Vector all(x_.length);
    for (Index h = 0; h < vectors_; ++h) store(&all[start(h)], sums_[h] * scale_[h]);
    return all;
  }

 private:
  // Longer rows have a band that leaves the cache, and little to gain.
  static constexpr Index kLongest = 96;

  Index start(Index h) const { return std::min(h * kLanes, x_.length - kLanes); }

  // Past the last row of X, that row.
  template <typename T>
  const T* row(const T* data, Index i) const {
    i = std::min(i, x_.count - 1);
    return data + (x_.subset ? x_.subset[i] : i) * x_.stride;
  }

  template <typename T>
  LSQ_INLINE static Lanes read(const T* source) {
    return make_lanes([&](int lane) { return source[lane]; });
  }

  // Each product fetches half of the rows of a later band, so that the memory is always busy.
  template <typename T>
  void multiply(const T* data, double* products) const {
    for (Index top = 0; top < rows_.size(); top += kLanes) {
      const T* own[kLanes];
      const T* later[kLanes / 2];
      for (int i = 0; i < kLanes; ++i) own[i] = row(data, rows_.begin + top + i);
      for (int i = 0; i < kLanes / 2; ++i) later[i] = row(data, rows_.end + kBand + top / 2 + i);
      Lanes sums[kLanes] = {};
      for (Index h = 0; h < vectors_; ++h) {
        const Index k = start(h);
        LSQ_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          if (i % 2) __builtin_prefetch(later[i / 2] + k, 0, 2);
          sums[i] = mul_add(read(own[i] + k) - shift_[h], coefs_[h], sums[i]);
        }
      }
      transpose(sums);
      LSQ_UNROLL
      for (int i = 1; i < kLanes; ++i) sums[0] += sums[i];
      store(products + top, sums[0]);
    }
  }

  template <bool Copies, typename T>
  void cross(const T* data, const double* factors, const double* weights, const PanelMatrix& tile,
             Index first_row) {
    constexpr int kRows = 4;
    const Index whole = x_.length / kLanes;
    const Index count = rows_.size();
    for (Index top = 0; top < count; top += kRows) {
      const T* own[kRows];
      const T* later[kRows / 2];
      Lanes factor[kRows];
      Lanes weight[kRows];
      for (int i = 0; i < kRows; ++i) {
        own[i] = row(data, rows_.begin + top + i);
        factor[i] = splat(top + i < count ? factors[top + i] : 0.0);
        weight[i] = splat(Copies && top + i < count ? weights[top + i] : 0.0);
      }
      for (int i = 0; i < kRows / 2; ++i)
        later[i] = row(data, rows_.end + 3 * kBand / 2 + top / 2 + i);
      for (Index h = 0; h < vectors_; ++h) {
        const Index k = start(h);
        const Lanes shift = shift_[h];
        const Lanes scale = scale_[h];
        Lanes sum = sums_[h];
        Lanes* copies = Copies ? tile.panel(h) + first_row + top : nullptr;
        LSQ_UNROLL
        for (int i = 0; i < kRows; ++i) {
          if (i % 2) __builtin_prefetch(later[i / 2] + k, 0, 2);
          const Lanes entries = read(own[i] + k) - shift;
          sum = mul_add(entries, factor[i], sum);
          if (!Copies) continue;
          const Lanes copy = entries * scale * weight[i];
          copies[i] = h < whole ? copy : without_overlap(copy);
        }
        sums_[h] = sum;
      }
    }
  }

  // The new lanes of a row's last vector, moved to the front and followed by zeros.
  LSQ_INLINE Lanes without_overlap(Lanes last) const {
    const Index overlap = vectors_ * kLanes - x_.length;
#if defined(__AVX512F__)
    return _mm512_maskz_compress_pd(static_cast<__mmask8>(0xff << overlap), last);
#else
    const Lanes both[2] = {last, {}};
    return load(reinterpret_cast<const double*>(both) + overlap);
#endif
  }

  Lines x_;
  Index vectors_;  // in a row
  Range rows_;
  Lanes shift_[kLongest / kLanes];
  Lanes scale_[kLongest / kLanes];
  Lanes coefs_[kLongest / kLanes];  // times the scales, and 0 where a vector overlaps
  Lanes sums_[kLongest / kLanes];
};

}  // namespace lsq
