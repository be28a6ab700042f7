// The cross-product of tiles with few columns, for a pass that would otherwise wait for memory.
//
// Unlike `Gram::fold`, it fetches the next tile as it multiplies. It also sums the lower half, so
// that a last panel with few columns costs in proportion to them.
#pragma once

#include "dense/gram.hpp"
#include "dense/read_ahead.hpp"

namespace lsq {

class NarrowGram {
 public:
  // Its kernel holds a row of a group in registers, which vectors of two lanes have no space for.
  // From 192 columns on, `Gram::fold` shares out one tile over threads.
  static bool suits(Index cols) { return kGroup <= kLanes && cols < 192; }

  explicit NarrowGram(Index cols) : lower_(PanelMatrix::zeros(cols, cols)) {}

  // Takes in the first `rows` rows of a tile.
  void fold(const PanelMatrix& tile, Index rows, ReadAhead next_tile) {
    for (Index first = 0; first < tile.panels(); first += kGroup) {
      for (Index h = first; h < tile.panels(); ++h) {
        with_count<kLanes>(std::min<Index>(kLanes, tile.cols() - h * kLanes), [&]<int Width>() {
          with_count<kGroup>(std::min<Index>(kGroup, h + 1 - first), [&]<int Count>() {
            next_tile = add_block<Width, Count>(tile, rows, h, first, next_tile);
          });
        });
      }
    }
  }

  void add_to(const Gram& gram) const {
    for (Index j = 0; j < lower_.cols(); ++j) {
      for (Index i = 0; i <= j; ++i) gram(i, j) += lower_(j, i);
    }
  }

 private:
  // The products of Width columns of panel h with Count panels.
  template <int Width, int Count>
  ReadAhead add_block(const PanelMatrix& tile, Index rows, Index h, Index first, ReadAhead ahead) {
    const Block<Count> sums = panel_product<Count, Width>(
        tile.panel(h), tile.panel(first), tile.stride(), rows, [&] { ahead.step(); });
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) {
      LSQ_UNROLL
      for (int i = 0; i < Width; ++i) lower_.panel(first + c)[h * kLanes + i] += sums.at[i][c];
    }
    return ahead;
  }

  PanelMatrix lower_;
};

}  // namespace lsq
