#include "genotypes/packing.hpp"

#include <cstdio>

#include "genotypes/transpose.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr std::uint8_t kNoCall = 4;
constexpr Index kWordCalls = PackedMatrix::kWordCalls;
constexpr Index kLineWords = PackedMatrix::kLineWords;
constexpr Index kLineCalls = kLineWords * kWordCalls;

// Writes the bytes from `first_byte` on. The padding after the last sample is zero.
template <typename Code>
LSQ_INLINE void pack_codes(Index rows, Index first_byte, std::uint8_t* out, const Code& code) {
  for (Index b = first_byte; b < rows / 4; ++b)
    out[b] = code(4 * b) | code(4 * b + 1) << 2 | code(4 * b + 2) << 4 | code(4 * b + 3) << 6;
  if (rows % 4 != 0) out[rows / 4] = 0;
  for (Index i = rows / 4 * 4; i < rows; ++i) out[i / 4] |= code(i) << (i % 4 * 2);
}

// The two-bit code of a count, or kNoCall. Written without branches, so that it vectorises.
LSQ_INLINE std::int64_t code_of(double x) {
  const bool missing = (x != x) | (x == -1) | (x == -9) | (x == -127);
  return kNoCall - (x == 0) - 2 * (x == 1) - 4 * (x == 2) - 3 * missing;
}

PackedBytes allocate_for(const Matrix& calls) {
  require_memory(0.25 * calls.rows() * calls.cols());
  return PackedBytes(calls.cols(), ceil_div(calls.rows(), 4));
}

// Transposed, a sample's calls at 32 variants are one word. Those words are moved into the order of
// the view, and transposed back.
class Gatherer {
 public:
  explicit Gatherer(const PackedMatrix& g) : g_(g) {
    moves_.reserve(g.rows());
    for (Index first = 0; first < g.words(); first += kLineWords) {
      for (Index w = first; w < std::min(first + kLineWords, g.words()); ++w) {
        for (auto left = g.mask(w); left != 0; left &= left - 1) {
          const Index sample = w * kWordCalls + std::countr_zero(left) / 2;
          moves_.push_back({place(sample) % kLineCalls, place(g.view_row(sample))});
        }
      }
      const auto begin = lines_.empty() ? 0 : lines_.back().moves.end;
      if (std::ssize(moves_) > begin) lines_.push_back({first, {begin, std::ssize(moves_)}});
    }
  }

  // Writes up to 32 variants, `words` apart.
  void gather(std::span<const Index> columns, std::uint64_t* out, Index words) const {
    Buffer<std::uint64_t> moved(round_up(g_.rows(), kLineCalls));
    std::fill_n(moved.data() + moved.size() - kLineCalls, kLineCalls, 0);
    alignas(64) std::uint64_t squares[kLineCalls] = {};
    for (const auto& [first, moves] : lines_) {
      std::uint64_t* line = squares;
      for (const Index j : columns) {
        const std::uint8_t* bytes = g_.variant(j).bytes;
        __builtin_prefetch(bytes + 8 * (first + 3 * kLineWords));
        if (first + kLineWords < g_.words()) {
          std::memcpy(line, bytes + 8 * first, 8 * kLineWords);
        } else {
          for (Index w = first; w < g_.words(); ++w) line[w - first] = g_.word(bytes, w);
        }
        line += kLineWords;
      }
      transpose_squares(squares);
      for (const auto [from, to] : std::span(moves_).subspan(moves.begin, moves.size()))
        moved[to] = squares[from];
    }
    for (Index first = 0; first < words; first += kLineWords) {
      std::uint64_t* lines = &moved[first * kWordCalls];
      transpose_squares(lines);
      for (Index c = 0; c < std::ssize(columns); ++c)
        std::memcpy(out + c * words + first, lines + c * kLineWords, 8 * kLineWords);
    }
  }

 private:
  struct Move {
    Index from, to;
  };
  struct Line {
    Index first_word;
    Range moves;
  };

  // The inverse of PackedMatrix::transposed_sample.
  static Index place(Index sample) {
    const Index within = sample % kLineCalls;
    return sample - within + within % kWordCalls * kLineWords + within / kWordCalls;
  }

  const PackedMatrix& g_;
  std::vector<Move> moves_;
  std::vector<Line> lines_;  // those that hold a sample of the view
};

// Each gathered variant takes whole cache lines.
Index gathered_words(const PackedMatrix& g) { return ceil_div(g.rows(), kLineCalls) * kLineWords; }

std::vector<PackedMatrix::Variant> gather(const PackedMatrix& g, std::span<const Index> columns,
                                          std::uint64_t* out) {
  const Index words = gathered_words(g);
  const Gatherer gatherer(g);
  std::vector<PackedMatrix::Variant> variants(columns.size());
  const double flops = 1.0 * g.file_rows() * columns.size();
  parallel_pieces({0, std::ssize(columns)}, kWordCalls, flops, [&](Range own) {
    if (words > 0)
      gatherer.gather(columns.subspan(own.begin, own.size()), out + own.begin * words, words);
    for (Index c = own.begin; c < own.end; ++c) {
      variants[c] = g.variant(columns[c]);
      variants[c].bytes = reinterpret_cast<const std::uint8_t*>(out + c * words);
    }
    checkpoint();
  });
  return variants;
}

}  // namespace

GatheredCalls::GatheredCalls(const PackedMatrix& g, std::span<const Index> columns)
    : words_(gathered_words(g) * std::ssize(columns)),
      matrix_(gather(g, columns, words_.data()), g.rows(), std::nullopt) {}

PackedBytes repack(const PackedMatrix& g) {
  PackedBytes bytes = allocate_for(g);
  parallel_pieces({0, g.cols()}, 256, 4 * g.stored(), [&](Range block) {
    for (Index j = block.begin; j < block.end; ++j) {
      const PackedMatrix::Variant variant = g.variant(j);
      const Index copied = g.has_all_samples() && !variant.flipped ? g.rows() / 4 : 0;
      std::copy_n(variant.bytes, copied, bytes.row(j).data());
      pack_codes(g.rows(), copied, bytes.row(j).data(), [&](Index i) {
        const unsigned call = g.code(variant, i);
        return variant.flipped && call % 3 == 0 ? 3 - call : call;
      });
    }
    checkpoint();
  });
  return bytes;
}

PackedBytes pack_calls(const Matrix& calls) {
  const Index n = calls.rows();
  PackedBytes bytes = allocate_for(calls);
  std::vector<Index> first_invalid(calls.cols(), -1);
  parallel_pieces({0, calls.cols()}, 64, 16.0 * n * calls.cols(), [&](Range block) {
    std::vector<std::uint8_t> codes(n);
    calls.visit_dense_columns(indices(block), [&, n](Index c, const double* __restrict values) {
      std::uint8_t* __restrict code = codes.data();
      std::uint8_t any = 0;
      for (Index i = 0; i < n; ++i) any |= code[i] = code_of(values[i]);
      if (any & kNoCall) first_invalid[block.begin + c] = std::find(code, code + n, kNoCall) - code;
      pack_codes(n, 0, bytes.row(block.begin + c).data(), [code](Index i) { return code[i]; });
    });
    checkpoint();
  });
  for (Index j = 0; j < calls.cols(); ++j) {
    if (const Index i = first_invalid[j]; i >= 0) {
      char message[160];
      std::snprintf(message, sizeof message,
                    "calls holds %.15g at row %td, column %td; a call is 0, 1, 2 or NaN",
                    calls.entry(i, j), i, j);
      throw std::invalid_argument(message);
    }
  }
  return bytes;
}

}  // namespace lsq
