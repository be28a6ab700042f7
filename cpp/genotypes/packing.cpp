#include "genotypes/packing.hpp"

#include <cstdio>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr std::uint8_t kNoCall = 4;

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

std::vector<PackedMatrix::Variant> gather(const PackedMatrix& g, std::span<const Index> columns,
                                          std::uint64_t* out) {
  const Range rows{0, g.rows()};
  const Index words = rows.pieces(PackedMatrix::kWordCalls);
  std::vector<PackedMatrix::Variant> variants(columns.size());
  parallel_pieces({0, std::ssize(columns)}, 16, 32.0 * g.rows() * columns.size(), [&](Range own) {
    for (Index c = own.begin; c < own.end; ++c) {
      const PackedMatrix::Variant variant = g.variant(columns[c]);
      for (Index w = 0; w < words; ++w) {
        const Range samples = rows.piece(w, PackedMatrix::kWordCalls);
        std::uint64_t bits = 0;
        _Pragma("GCC unroll 4") for (Index i = samples.end - 1; i >= samples.begin; --i) {
          bits = 4 * bits + g.code(variant, i);
        }
        out[c * words + w] = bits;
      }
      variants[c] = variant;
      variants[c].bytes = reinterpret_cast<const std::uint8_t*>(out + c * words);
    }
    checkpoint();
  });
  return variants;
}

}  // namespace

GatheredCalls::GatheredCalls(const PackedMatrix& g, std::span<const Index> columns)
    : words_(ceil_div(g.rows(), PackedMatrix::kWordCalls) * std::ssize(columns)),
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
