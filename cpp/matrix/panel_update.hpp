// Adding a product of panels to a block of a matrix in memory.
#pragma once

#include "matrix/panels.hpp"

namespace lsq {

// Starts to fetch kLanes rows of Count panels, which a kernel will update after a long product.
template <int Count>
LSQ_INLINE void prefetch_block(const Lanes* block, Index stride) {
  constexpr int kRowsInCacheLine = 64 / sizeof(Lanes);
  LSQ_UNROLL
  for (int c = 0; c < Count; ++c) {
    LSQ_UNROLL
    for (int i = 0; i < kLanes; i += kRowsInCacheLine)
      __builtin_prefetch(block + c * stride + i, 1);
  }
}

// `add_panel_product`, which with `Subtract` takes the product away.
template <bool Subtract>
void update_block(const Lanes* a, const Lanes* b, Index b_stride, Index rows, Index count,
                  Lanes* target, Index target_stride) {
  with_count<kGroup>(count, [&]<int Count>() {
    prefetch_block<Count>(target, target_stride);
    const Block<Count> product = panel_product<Count>(a, b, b_stride, rows);
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) {
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        target[c * target_stride + i] += Subtract ? -product.at[i][c] : product.at[i][c];
      }
    }
  });
}

}  // namespace lsq
