// Genotypes at two bits a call, as a PLINK 1 .bed file stores them, in someone else's memory.
//
// The codes 0, 1, 2, 3 mean two copies of the counted allele, missing, one copy, and none. A
// missing call reads as its column's `fill`. A subset of samples is a mask over the file's own.
#pragma once

#include <array>
#include <bit>

#include "matrix/matrix.hpp"

namespace lsq {

// Over the samples of the view.
struct CallCounts {
  std::array<Index, 3> copies;
  Index missing;

  Index observed() const { return copies[0] + copies[1] + copies[2]; }
  double sum() const { return copies[1] + 2.0 * copies[2]; }
  // The sum of squares about the mean, exact to rounding.
  double squares() const {
    const double pairs = 1.0 * copies[1] * (copies[0] + copies[2]) + 4.0 * copies[0] * copies[2];
    return pairs / std::max<Index>(observed(), 1);
  }
};

class PackedMatrix final : public Matrix {
 public:
  static constexpr Index kWordCalls = 32;
  static constexpr Index kLineWords = 8;  // in a cache line
  static constexpr std::uint64_t kLowBits = 0x5555555555555555;

  struct Variant {
    const std::uint8_t* bytes;
    double fill;
    bool flipped;  // count the other allele
    bool may_have_missing;

    // What each of the four codes reads as.
    std::array<double, 4> values() const {
      return {flipped ? 0.0 : 2.0, fill, 1.0, flipped ? 2.0 : 0.0};
    }
  };

  // `samples` lists distinct rows of the file, if not all of them.
  PackedMatrix(std::vector<Variant> variants, Index file_rows, std::optional<Indices> samples);

  void copy_tile(Range rows, Range cols, const TileTarget& target) const override;
  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override;
  double entry(Index i, Index j) const override;
  bool is_sparse() const override { return false; }
  double stored() const override { return static_cast<double>(rows()) * cols(); }
  double bytes() const override { return stored() / 4; }

  Array2d cross(const Vector& center, const ArrayView& v) const override;
  Array2d times(const Vector& center, const ArrayView& b) const override;
  void cross_blocks(std::span<const Index> columns, const ArrayView& v,
                    BlockVisitor visitor) const override;
  void cross_observed(const ArrayView& v, ObservedVisitor visitor) const override;
  Gram gram(const GramOptions& options) const override;
  ColumnMoments moments(const Array2d& weights) const override;
  Vector norms(const Vector& center) const override;
  std::unique_ptr<CodedColumns> coded_columns(const Vector& weights) const override;

  const Variant& variant(Index j) const { return variants_[j]; }
  bool has_all_samples() const { return !samples_; }
  Index file_rows() const { return file_rows_; }
  // The 64-bit words that one variant takes in the file.
  Index words() const { return std::ssize(mask_); }
  // The low bit of each call in word w that belongs to the view.
  std::uint64_t mask(Index w) const { return mask_[w]; }
  // The view's row for a row of the file, or −1.
  Index view_row(Index file_row) const {
    return file_row >= file_rows_ ? -1 : samples_ ? view_rows_[file_row] : file_row;
  }

  LSQ_INLINE std::uint64_t word(const std::uint8_t* bytes, Index w) const {
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t bits = 0;
    if (w + 1 < words()) {
      std::memcpy(&bits, bytes + 8 * w, 8);
    } else {
      for (Index b = ceil_div(file_rows_, 4) - 1; b >= 8 * w; --b) bits = bits << 8 | bytes[b];
    }
    return bits;
  }

  // out[k · stride + c] is word `first_word` + k of variant c, for each k below kLineWords.
  void copy_lines(std::span<const Index> columns, Index first_word, std::uint64_t* out,
                  Index stride) const;

  // Takes kLineWords words from `first_word` on of at most 32 variants, and writes one word of
  // their calls for each of those 256 samples. out[at] belongs to sample transposed_sample(at) of
  // them.
  void transpose_line(Range columns, Index first_word, std::uint64_t* out) const;
  static Index transposed_sample(Index at) {
    constexpr Index kLineCalls = kLineWords * kWordCalls;
    const Index within = at % kLineCalls;
    return at - within + within % kLineWords * kWordCalls + within / kLineWords;
  }

  CallCounts counts(Index j) const { return counts(j, mask_, rows()); }
  // Replaces `rows` by the view's rows that are missing in column j, in no set order.
  void missing_rows(Index j, Indices& rows) const;

  // The two bits of the view's row i, as the file has them.
  unsigned code(const Variant& variant, Index i) const {
    const auto at = static_cast<std::size_t>(samples_ ? (*samples_)[i] : i);
    return variant.bytes[at / 4] >> (at % 4 * 2) & 3;
  }

 private:
  using Mask = std::vector<std::uint64_t>;

  // Over the `count` samples in `mask`.
  CallCounts counts(Index j, const Mask& mask, Index count) const;
  // The kLineWords words of a variant from `first_word` on, with zeros past its end.
  void read_line(Index j, Index first_word, std::uint64_t* out) const;
  void decode(Index j, Range rows, double* out) const;

  std::vector<Variant> variants_;
  Index file_rows_;
  std::optional<Indices> samples_;
  Indices view_rows_;
  Mask mask_;
};

}  // namespace lsq
