// Products of chosen variants with a few vectors, in 16-bit integers.
//
// Calls are unpacked in registers, and a vector is rounded to 16 bits of its largest entry. That
// rounding is the only error, because integer sums are exact. What it leaves over can be rounded in
// turn, and three or four such *slices* carry as many digits as float64 does.
//
// One vector runs at several times the rate of the table lookups, which need many to be efficient.
#pragma once

#include "genotypes/packed.hpp"
#include "runtime/integer_lanes.hpp"

namespace lsq {

// Positions in a slice, which holds the samples in the order in which calls are unpacked.
using Places = std::vector<std::int32_t>;

// A centred call is sign · (bits − nearest − rest), where `bits` counts those set in its code.
// Taking the integer `nearest` from the sums is exact, so the centring cancels no digits.
struct CenteredVariant {
  const std::uint8_t* bytes;
  double sign;
  double nearest;
  double rest;
  double missing_shift;  // what a missing call stands for, less the one copy that it reads as
  std::shared_ptr<const Places> missing;
};

using CenteredVariants = std::vector<const CenteredVariant*>;

struct RoundedVectors {
  Index slices;              // of each vector; they are neighbours
  Buffer<ShortLanes> units;  // one slice after another
  Vector steps;              // what one unit of each slice stands for
  Vector sums;               // of each slice's units
  // For several slices, a copy with groups of them side by side, to read at the missing calls.
  Buffer<std::int16_t> by_place = {};
};

class ShortProducts {
 public:
  // `g` must outlive this object. It keeps the places of the missing calls if they fit `budget`.
  ShortProducts(const PackedMatrix& g, double budget);

  const PackedMatrix& matrix() const { return g_; }
  double bytes() const { return bytes_; }

  // A variant less `center`, whose missing calls stand for `fill`.
  CenteredVariant variant(Index column, double center, double fill) const;

  // No entry is off by more than half the step of its last slice.
  RoundedVectors round(const ArrayView& v, Index slices) const;
  // The entries of a variant times those of `weights`. Both this and `weights` have one slice.
  RoundedVectors weighted(const CenteredVariant& variant, const RoundedVectors& weights) const;

  // G'V
  Array2d cross(const CenteredVariants& variants, const RoundedVectors& v) const;
  // Gb, with b rounded to that many slices.
  Vector times(const CenteredVariants& variants, const Vector& b, Index slices) const;

 private:
  Index place_count() const;
  Index slice_length() const;
  RoundedVectors allocate_vectors(Index count, Index slices) const;
  std::shared_ptr<const Places> find_missing(Index column) const;
  Array2d sums_of_bits(std::span<const CenteredVariant* const> variants,
                       const RoundedVectors& v) const;
  Array2d sums_at_missing(std::span<const CenteredVariant* const> variants,
                          const RoundedVectors& v) const;

  const PackedMatrix& g_;
  Indices offsets_;  // in bytes, of each block of the file that holds samples of the view
  Places places_;    // of each row
  std::vector<std::shared_ptr<const Places>> missing_;  // of each variant, or none
  double bytes_ = 0;
};

}  // namespace lsq
