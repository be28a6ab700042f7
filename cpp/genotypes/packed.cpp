#include "genotypes/packed.hpp"

#include "genotypes/transpose.hpp"
#include "matrix/dense.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Variants in one task of a pass that only counts.
constexpr Index kCountingBlock = 64;

// In each byte, the sum of its two-bit fields.
LSQ_INLINE std::uint64_t field_sums(std::uint64_t x) {
  x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
  return (x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f;
}

Index byte_sum(std::uint64_t x) {
  x = (x & 0x00ff00ff00ff00ff) + (x >> 8 & 0x00ff00ff00ff00ff);
  return static_cast<Index>(x * 0x0001000100010001 >> 48);
}

}  // namespace

PackedMatrix::PackedMatrix(std::vector<Variant> variants, Index file_rows,
                           std::optional<Indices> samples)
    : Matrix(samples ? std::ssize(*samples) : file_rows, std::ssize(variants)),
      variants_(std::move(variants)),
      file_rows_(file_rows),
      samples_(std::move(samples)),
      view_rows_(samples_ ? file_rows : 0, -1),
      mask_(ceil_div(file_rows, kWordCalls)) {
  for (Index i = 0; i < rows(); ++i) {
    const Index at = samples_ ? (*samples_)[i] : i;
    if (samples_ && (at < 0 || at >= file_rows || std::exchange(view_rows_[at], i) >= 0)) {
      throw std::invalid_argument("the samples of a view must be distinct rows of its file");
    }
    mask_[at / kWordCalls] |= std::uint64_t{1} << (at % kWordCalls * 2);
  }
}

double PackedMatrix::entry(Index i, Index j) const {
  return variants_[j].values()[code(variants_[j], i)];
}

void PackedMatrix::decode(Index j, Range rows, double* out) const {
  const Variant variant = variants_[j];
  const auto values = variant.values();
  Index i = rows.begin;
  if (!samples_) {
    for (; i < rows.end && i % 4 != 0; ++i) *out++ = values[code(variant, i)];
    double pairs[16][2];
    for (int both = 0; both < 16; ++both) {
      pairs[both][0] = values[both & 3];
      pairs[both][1] = values[both >> 2];
    }
    for (const std::uint8_t* byte = variant.bytes + i / 4; i + 4 <= rows.end; i += 4, out += 4) {
      const unsigned four = *byte++;
      std::memcpy(out, pairs[four & 15], sizeof pairs[0]);
      std::memcpy(out + 2, pairs[four >> 4], sizeof pairs[0]);
    }
  }
  for (; i < rows.end; ++i) *out++ = values[code(variant, i)];
}

void PackedMatrix::copy_tile(Range rows, Range cols, const TileTarget& target) const {
  constexpr Index kStrip = 32;
  const Index stride = rows.size() | 1;
  const Buffer<double> decoded(stride * std::min(kStrip, cols.size()));
  for (Index s = 0; s < cols.pieces(kStrip); ++s) {
    const Range strip = cols.piece(s, kStrip);
    for (Index j = strip.begin; j < strip.end; ++j) {
      __builtin_prefetch(variants_[std::min(j + 8, cols.end - 1)].bytes + rows.begin / 4);
      decode(j, rows, &decoded[(j - strip.begin) * stride]);
    }
    DenseMatrix<double>(decoded.data(), rows.size(), strip.size(), 1, stride)
        .copy_tile({0, rows.size()}, {0, strip.size()},
                   target.from_column(strip.begin - cols.begin));
  }
}

void PackedMatrix::visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const {
  std::vector<double> values(rows());
  Indices missing;
  for (Index c = 0; c < std::ssize(columns); ++c) {
    decode(columns[c], {0, rows()}, values.data());
    missing_rows(columns[c], missing);
    visitor(c, {values, nullptr, false, missing});
  }
}

LSQ_INLINE void PackedMatrix::read_line(Index j, Index first_word, std::uint64_t* out) const {
  const std::uint8_t* bytes = variants_[j].bytes;
  if (first_word + kLineWords < words()) {
    std::memcpy(out, bytes + 8 * first_word, 8 * kLineWords);
  } else {
    for (Index k = 0; k < kLineWords; ++k)
      out[k] = first_word + k < words() ? word(bytes, first_word + k) : 0;
  }
}

void PackedMatrix::copy_lines(std::span<const Index> columns, Index first_word, std::uint64_t* out,
                              Index stride) const {
  for (const Index j : columns) {
    __builtin_prefetch(variants_[j].bytes + 8 * (first_word + 2 * kLineWords) - 1, 0, 2);
    std::uint64_t line[kLineWords];
    read_line(j, first_word, line);
    for (Index k = 0; k < kLineWords; ++k) out[k * stride] = line[k];
    ++out;
  }
}

void PackedMatrix::transpose_line(Range columns, Index first_word,
                                  std::uint64_t* __restrict out) const {
  for (Index j = columns.begin; j < columns.end; ++j) {
    const Variant& later = variants_[std::min(j + kWordCalls, cols() - 1)];
    __builtin_prefetch(later.bytes + 8 * (first_word + kLineWords) - 1, 0, 2);
    read_line(j, first_word, out + (j - columns.begin) * kLineWords);
  }
  std::fill(out + columns.size() * kLineWords, out + kWordCalls * kLineWords, 0);
  transpose_squares(out);
}

// Counts in byte-wide fields, which the compiler vectorises at every instruction set.
CallCounts PackedMatrix::counts(Index j, const Mask& mask, Index samples) const {
  const std::uint8_t* bytes = variants_[j].bytes;
  Index low = 0, high = 0, both = 0;  // the calls with that bit of their code set
  const auto count = [&](Range words, const auto& read) {
    std::uint64_t low_fields = 0, high_fields = 0, both_fields = 0;
    for (Index w = words.begin; w < words.end; ++w) {
      const std::uint64_t low_bits = read(w) & mask[w];
      const std::uint64_t high_bits = read(w) >> 1 & mask[w];
      low_fields += field_sums(low_bits);
      high_fields += field_sums(high_bits);
      both_fields += field_sums(low_bits & high_bits);
    }
    low += byte_sum(low_fields);
    high += byte_sum(high_fields);
    both += byte_sum(both_fields);
  };
  constexpr Index kBeforeOverflow = 56;  // a word adds up to 4 to a byte; a multiple of 8 lanes
  const Range whole{0, std::max<Index>(words() - 1, 0)};
  for (Index piece = 0; piece < whole.pieces(kBeforeOverflow); ++piece) {
    count(whole.piece(piece, kBeforeOverflow), [&](Index w) {
      std::uint64_t bits;
      std::memcpy(&bits, bytes + 8 * w, 8);
      return bits;
    });
  }
  count({whole.end, words()}, [&](Index w) { return word(bytes, w); });
  CallCounts result{{both, high - both, samples - low - high + both}, low - both};
  if (variants_[j].flipped) std::swap(result.copies[0], result.copies[2]);
  return result;
}

// From the counts of calls, if each set of weights is equal on the rows that it keeps.
ColumnMoments PackedMatrix::moments(const Array2d& weights) const {
  std::vector<Mask> masks(weights.cols(), Mask(words()));
  Indices kept(weights.cols());
  for (Index s = 0; s < weights.cols(); ++s) {
    const double largest = weights.col(s).lpNorm<Eigen::Infinity>();
    for (Index i = 0; i < rows(); ++i) {
      if (weights(i, s) == 0) continue;
      if (weights(i, s) != largest) {
        // Missing calls get no weight, but a fill of NaN would still spoil the sums.
        PackedMatrix finite = *this;
        for (Variant& variant : finite.variants_) variant.fill = 0;
        return finite.Matrix::moments(weights);
      }
      const Index at = samples_ ? (*samples_)[i] : i;
      masks[s][at / kWordCalls] |= std::uint64_t{1} << (at % kWordCalls * 2);
      ++kept[s];
    }
  }
  ColumnMoments all{Array2d(cols(), weights.cols()), Array2d(cols(), weights.cols())};
  parallel_pieces({0, cols()}, kCountingBlock, stored() * weights.cols(), [&](Range block) {
    for (Index j = block.begin; j < block.end; ++j) {
      for (Index s = 0; s < weights.cols(); ++s) {
        const CallCounts found = counts(j, masks[s], kept[s]);
        all.mean(j, s) = found.sum() / std::max<Index>(found.observed(), 1);
        all.sd(j, s) = std::sqrt(found.squares() / std::max<Index>(kept[s], 1));
      }
    }
    checkpoint();
  });
  return all;
}

Vector PackedMatrix::norms(const Vector& center) const {
  Vector result(cols());
  parallel_pieces({0, cols()}, kCountingBlock, stored(), [&](Range block) {
    for (Index j = block.begin; j < block.end; ++j) {
      const CallCounts found = counts(j);
      double squares = 0;
      for (int k = 0; k < 3; ++k) squares += found.copies[k] * std::pow(k - center[j], 2);
      if (found.missing > 0) squares += found.missing * std::pow(variants_[j].fill - center[j], 2);
      result[j] = std::sqrt(squares);
    }
    checkpoint();
  });
  return result;
}

// The marks of missing calls take every other bit, so those of two words share one. The words with
// any are listed first, without a branch that could be mispredicted.
void PackedMatrix::missing_rows(Index j, Indices& rows) const {
  constexpr Index kBatch = 256;
  rows.clear();
  if (!variants_[j].may_have_missing) return;
  const std::uint8_t* bytes = variants_[j].bytes;
  for (Index first = 0; first < words(); first += kBatch) {
    const Index size = std::min(kBatch, words() - first);
    const Index whole = std::min(size, words() - 1 - first);
    std::uint64_t marks[kBatch + 1];
    const auto mark = [&](Index k, std::uint64_t bits) {
      marks[k] = bits & ~(bits >> 1) & mask_[first + k];
    };
    for (Index k = 0; k < whole; ++k) {
      std::uint64_t bits;
      std::memcpy(&bits, bytes + 8 * (first + k), 8);
      mark(k, bits);
    }
    if (whole < size) mark(whole, word(bytes, first + whole));
    marks[size] = 0;

    std::uint64_t found[kBatch / 2];
    Index places[kBatch / 2], count = 0;
    for (Index k = 0; k < size; k += 2) {
      const std::uint64_t pair = marks[k] | marks[k + 1] << 1;
      found[count] = pair;
      places[count] = (first + k) * kWordCalls;
      count += pair != 0;
    }
    while (count > 0) {
      rows.resize(rows.size() + count);
      Index* out = &rows.back() + 1 - count;
      Index left = 0;
      for (Index k = 0; k < count; ++k) {
        const int bit = std::countr_zero(found[k]);
        const std::uint64_t rest = found[k] & (found[k] - 1);
        out[k] = places[k] + bit / 2 + bit % 2 * kWordCalls;
        found[left] = rest;
        places[left] = places[k];
        left += rest != 0;
      }
      count = left;
    }
  }
  if (samples_) {
    for (Index& row : rows) row = view_rows_[row];
  }
}

}  // namespace lsq
