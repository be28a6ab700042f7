// Transposing two-bit calls.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

// Eight squares of 32 × 32 calls at once, by exchanging off-diagonal blocks of halving size. Row i
// of square k is words[8i + k].
LSQ_INLINE void transpose_squares(std::uint64_t* words) {
  constexpr int kSide = PackedMatrix::kWordCalls;
  // A typedef, for the reason given at `load`.
  typedef std::uint64_t Line
      __attribute__((vector_size(8 * PackedMatrix::kLineWords), aligned(8), may_alias));
  Line* lines = reinterpret_cast<Line*>(words);
  std::uint64_t low_blocks = 0xffffffff;
  LSQ_UNROLL
  for (int size = kSide / 2; size > 0; size /= 2) {
    LSQ_UNROLL
    for (int pair = 0; pair < kSide / 2; ++pair) {
      const int i = pair + pair / size * size;
      const Line differences = (lines[i] >> 2 * size ^ lines[i + size]) & low_blocks;
      lines[i] ^= differences << 2 * size;
      lines[i + size] ^= differences;
    }
    low_blocks ^= low_blocks << size;
  }
}

}  // namespace lsq
