// Folding a tile of rows into a triangle.
//
// Reflector j is I − τ v v', where v is `head` in row j of the triangle and, below it, column j of
// the tile, left in place and unnormalised. The reflectors of one panel are applied together to a
// group of later panels: two sweeps over a group that stays in the first-level cache.
//
// Tiles run in parallel, as on an assembly line. The triangle is cut into blocks, every tile visits
// them in the same order, and it waits at each until the tile before it has left. That is the
// arithmetic of one tile after another, with no merges, and each tile stays in one core's cache.
#include "dense/householder.hpp"

#include "matrix/panel_update.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Columns are scaled to norms above 1e-110, so a part of one with a smaller sum of squares than
// this is far below their rounding errors. Skipping it keeps τ finite.
constexpr double kNegligibleSquares = 1e-280;

// The fewest columns at which threads share the tiles of a triangle, and the groups of one tile.
constexpr Index kNarrowestPipelined = 4 * kGroupColumns;
constexpr Index kNarrowestShared = 8 * kGroupColumns;

struct Reflectors {
  Lanes overlap[kLanes];  // overlap[j][i] = vⱼ'vᵢ for i < j
  double head[kLanes];
  double tau[kLanes];
};

// Runs sum = step(k, sum) over the rows, in four chains to cover the latency of the additions.
template <typename Step>
LSQ_INLINE Lanes sum_over_rows(Index rows, const Step& step) {
  Lanes sum[4] = {};
  Index k = 0;
  for (; k + 4 <= rows; k += 4) {
    LSQ_UNROLL
    for (int u = 0; u < 4; ++u) sum[u] = step(k + u, sum[u]);
  }
  for (; k < rows; ++k) sum[0] = step(k, sum[0]);
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

// Makes the first `count` reflectors of a panel. `r` is the triangle's diagonal block. One sweep
// applies a reflector and takes the next column's products with the whole panel.
Reflectors factor_panel(Lanes* panel, Index rows, Lanes* r, int count) {
  Reflectors reflectors{};
  Lanes dots = sum_over_rows(
      rows, [&](Index k, Lanes sum) { return mul_add(splat_lane(panel + k, 0), panel[k], sum); });
  for (int j = 0; j < count; ++j) {
    Lanes step{};
    if (!(dots[j] < kNegligibleSquares)) {
      const double alpha = r[j][j];
      const double beta = -std::copysign(std::sqrt(alpha * alpha + dots[j]), alpha);
      const double head = alpha - beta;
      const double tau = -1 / (beta * head);
      step = from_lane(j + 1, -tau * mul_add(splat(head), r[j], dots));
      r[j] = mul_add(splat(head), step, r[j]);
      r[j][j] = beta;
      reflectors.overlap[j] = dots;
      reflectors.head[j] = head;
      reflectors.tau[j] = tau;
    }
    if (j + 1 == kLanes) break;
    const Lanes next_step = splat(step[j + 1]);
    dots = sum_over_rows(rows, [&](Index k, Lanes sum) {
      const Lanes x = splat_lane(panel + k, j);
      const Lanes next = mul_add(x, next_step, splat_lane(panel + k, j + 1));
      const Lanes row = mul_add(x, step, panel[k]);
      panel[k] = row;
      return mul_add(next, row, sum);
    });
  }
  return reflectors;
}

// Applies the reflectors in panel `v` to Count panels of the tile and to their block row `r`.
template <int Count>
void apply_reflectors(const Reflectors& reflectors, const Lanes* v, Index rows, Lanes* tile,
                      Index tile_stride, Lanes* r, Index r_stride) {
  prefetch_block<Count>(r, r_stride);
  Block<Count> step = panel_product<Count>(v, tile, tile_stride, rows);
  LSQ_UNROLL
  for (int j = 0; j < kLanes; ++j) {
    const Lanes head = splat(reflectors.head[j]);
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) {
      Lanes& top = r[c * r_stride + j];
      Lanes dot = mul_add(head, top, step.at[j][c]);
      LSQ_UNROLL
      for (int i = 0; i < j; ++i)
        dot = mul_add(splat(reflectors.overlap[j][i]), step.at[i][c], dot);
      step.at[j][c] = -reflectors.tau[j] * dot;
      top = mul_add(head, step.at[j][c], top);
    }
  }
  _Pragma("GCC unroll 2") for (Index k = 0; k < rows; ++k) {
    // As in panel_product, the operand with fewer vectors stays in registers.
    if constexpr (kGroup <= kLanes) {
      Lanes row[Count];
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) row[c] = tile[c * tile_stride + k];
      LSQ_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        const Lanes x = splat_lane(v + k, j);
        LSQ_UNROLL
        for (int c = 0; c < Count; ++c) row[c] = mul_add(x, step.at[j][c], row[c]);
      }
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) tile[c * tile_stride + k] = row[c];
    } else {
      const Lanes x = v[k];
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) {
        Lanes entry = in_register(tile[c * tile_stride + k]);
        LSQ_UNROLL
        for (int j = 0; j < kLanes; ++j) entry = mul_add(splat(x[j]), step.at[j][c], entry);
        tile[c * tile_stride + k] = entry;
      }
    }
  }
}

// One tile on its way through the triangle.
struct Tile {
  const PanelMatrix& entries;
  const Buffer<Reflectors>& reflectors;  // by panel
  Index number;
  Index rows;
  Index first_panel;  // the earlier ones are zero
};

// The triangle, cut into blocks of one group of columns by one band of rows.
class AssemblyLine {
 public:
  AssemblyLine(const PanelMatrix& r, Vector& rss)
      : r_(r),
        rss_(rss),
        pivot_panels_(ceil_div(r.rows(), kLanes)),
        band_(kGroup * std::max<Index>(1, pivot_panels_ / kGroup / kBands)),
        bands_(std::max<Index>(1, ceil_div(pivot_panels_, band_))),
        turns_(ceil_div(r.panels(), kGroup) * bands_) {}

  // Left-looking: a task takes one group of panels through every earlier reflector, then factors
  // it.
  void fold(const Tile& tile) {
    const Range panels{0, r_.panels()};
    const Index first_group = tile.first_panel / kGroup;
    const double flops = r_.cols() < kNarrowestShared ? 0 : 2.0 * tile.rows * r_.rows() * r_.cols();
    Pipeline factored;
    parallel_for(panels.pieces(kGroup) - first_group, flops, [&](Index task) {
      const Index g = first_group + task;
      const Range whole = panels.piece(g, kGroup);
      const Range group{std::max(whole.begin, tile.first_panel), whole.end};
      const Index end = std::min(group.end, pivot_panels_);
      const Index last_band = std::max<Index>(0, end - 1) / band_;
      for (Index b = tile.first_panel / band_; b <= last_band; ++b) {
        Pipeline& turn = turns_[g * bands_ + b].tiles;
        if (tile.number > 0) turn.wait_for(tile.number - 1);
        const Range band{std::max(b * band_, tile.first_panel), std::min((b + 1) * band_, end)};
        fold_block(tile, band, group, factored);
        if (b == last_band) add_residual_squares(tile, group);
        turn.publish(tile.number);
      }
    });
  }

 private:
  // More bands let more tiles be under way at once; each costs a hand-over between cores.
  static constexpr Index kBands = 12;

  struct alignas(64) Turn {
    Pipeline tiles;
  };

  void fold_block(const Tile& tile, Range band, Range group, Pipeline& factored) const {
    const auto apply = [&](Index h, Range panels) {
      with_count<kGroup>(panels.size(), [&]<int Count>() {
        apply_reflectors<Count>(tile.reflectors[h], tile.entries.panel(h), tile.rows,
                                tile.entries.panel(panels.begin), tile.entries.stride(),
                                r_.panel(panels.begin) + h * kLanes, r_.stride());
      });
    };
    for (Index h = band.begin; h < band.end; ++h) {
      if (h < group.begin) {
        factored.wait_for(h);
        apply(h, group);
        continue;
      }
      const auto count = static_cast<int>(std::min<Index>(kLanes, r_.rows() - h * kLanes));
      tile.reflectors[h] =
          factor_panel(tile.entries.panel(h), tile.rows, r_.panel(h) + h * kLanes, count);
      factored.publish(h);
      apply(h, {h + 1, group.end});
    }
  }

  // What the reflectors leave of the responses in a tile is residual.
  void add_residual_squares(const Tile& tile, Range group) {
    const Index p = r_.rows();
    for (Index h = std::max(group.begin, p / kLanes); h < group.end; ++h) {
      const Lanes squares = panel_squares(tile.entries.panel(h), tile.rows);
      for (Index j = std::max(p, h * kLanes); j < std::min(r_.cols(), (h + 1) * kLanes); ++j) {
        rss_[j - p] += squares[j % kLanes];
      }
    }
  }

  const PanelMatrix& r_;
  Vector& rss_;
  Index pivot_panels_;
  Index band_;  // in panels
  Index bands_;
  std::vector<Turn> turns_;
};

// With `triangular`, row i is zero before column i, and those panels of a tile are not used.
void fold_tiles(const PanelMatrix& r, Vector& rss, Range rows, Index height, RowReader read,
                bool triangular) {
  const Range tiles{0, rows.pieces(height)};
  AssemblyLine line(r, rss);
  // Tiles of a narrow design have too few blocks to overlap, so one task takes them all.
  const Index tiles_a_task = r.cols() < kNarrowestPipelined ? tiles.size() + 1 : 1;
  parallel_pieces(tiles, tiles_a_task, 2.0 * rows.size() * r.rows() * r.cols(), [&](Range own) {
    const PanelMatrix tile(std::min(height, rows.size()), r.cols());
    const Buffer<Reflectors> reflectors(ceil_div(r.rows(), kLanes));
    for (Index t = own.begin; t < own.end; ++t) {
      const Range piece = rows.piece(t, height);
      read(piece, tile);
      line.fold({tile, reflectors, t, piece.size(), triangular ? piece.begin / kLanes : 0});
    }
  });
}

}  // namespace

Triangle householder(Index pivots, Index cols, Range rows, Index height, RowReader read) {
  PanelMatrix r = PanelMatrix::zeros(pivots, cols);
  Vector rss = Vector::Zero(cols - pivots);
  fold_tiles(r, rss, rows, height, read, false);
  return Triangle(std::move(r), std::move(rss));
}

void Triangle::fold(const PanelMatrix& tile, Index rows, Index first_panel) {
  const Buffer<Reflectors> reflectors(ceil_div(pivots(), kLanes));
  AssemblyLine(entries_, rss_).fold({tile, reflectors, 0, rows, first_panel});
}

void Triangle::merge(const Triangle& other) {
  const auto read = [&](Range rows, const PanelMatrix& tile) {
    for (Index h = rows.begin / kLanes; h < tile.panels(); ++h) {
      std::copy_n(other.entries_.panel(h) + rows.begin, rows.size(), tile.panel(h));
    }
    checkpoint();
  };
  fold_tiles(entries_, rss_, {0, pivots()}, kTileRows, read, true);
  rss_ += other.rss_;
}

}  // namespace lsq
