// Folding a tile of rows into a triangle.
//
// Reflector j is I − τ v v', where v is `head` in row j of the triangle and, below it, column j of
// the tile, left in place and unnormalised. The reflectors of one panel are applied together to a
// group of later panels: two sweeps over a group that stays in the first-level cache.
#include "dense/triangle.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A column of a tile with a smaller sum of squares is rounding noise of rounding noise: columns
// have norms above 1e-110. Skipping it keeps τ finite.
constexpr double kNegligibleSquares = 1e-280;

struct Reflectors {
  Lanes overlap[kLanes];  // overlap[j][i] = vⱼ'vᵢ for i < j
  double head[kLanes];
  double tau[kLanes];
};

LSQ_INLINE Lanes lane_of(const Lanes* row, int lane) {
  return splat(reinterpret_cast<const double*>(row)[lane]);
}

// Σ term(k) over the rows, in four chains to cover the latency of the additions.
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
      rows, [&](Index k, Lanes sum) { return mul_add(lane_of(panel + k, 0), panel[k], sum); });
  for (int j = 0; j < count; ++j) {
    Lanes step{};
    if (!(dots[j] < kNegligibleSquares)) {
      const double alpha = r[j][j];
      const double beta = -std::copysign(std::sqrt(alpha * alpha + dots[j]), alpha);
      const double head = alpha - beta, tau = -1 / (beta * head);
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
      const Lanes x = lane_of(panel + k, j);
      const Lanes next = mul_add(x, next_step, lane_of(panel + k, j + 1));
      const Lanes row = mul_add(x, step, panel[k]);
      panel[k] = row;
      return mul_add(next, row, sum);
    });
  }
  return reflectors;
}

template <int Count>
void apply_reflectors(const Reflectors& reflectors, const Lanes* v, Index rows, Lanes* tile,
                      Index tile_stride, Lanes* r, Index r_stride) {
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
    Lanes row[Count];
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) row[c] = tile[c * tile_stride + k];
    LSQ_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      const Lanes x = lane_of(v + k, j);
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) row[c] = mul_add(x, step.at[j][c], row[c]);
    }
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) tile[c * tile_stride + k] = row[c];
  }
}

}  // namespace

// Left-looking: a task takes one group of panels through every earlier reflector, then factors it.
void Triangle::fold(const PanelMatrix& tile, Index rows, Index first_panel) {
  const Index p = pivots(), pivot_panels = ceil_div(p, kLanes);
  const Buffer<Reflectors> reflectors(pivot_panels);
  const auto apply = [&](Index h, Range panels) {
    with_count<kGroup>(panels.size(), [&]<int Count>() {
      apply_reflectors<Count>(reflectors[h], tile.panel(h), rows, tile.panel(panels.begin),
                              tile.stride(), entries_.panel(panels.begin) + h * kLanes,
                              entries_.stride());
    });
  };
  Pipeline factored;
  const double flops = cols() < 8 * kGroupColumns ? 0 : 2.0 * rows * p * cols();
  parallel_pieces({first_panel, entries_.panels()}, kGroup, flops, [&](Range group) {
    for (Index h = first_panel; h < std::min(group.end, pivot_panels); ++h) {
      if (h < group.begin) {
        factored.wait_for(h);
        apply(h, group);
        continue;
      }
      const auto count = static_cast<int>(std::min<Index>(kLanes, p - h * kLanes));
      reflectors[h] = factor_panel(tile.panel(h), rows, entries_.panel(h) + h * kLanes, count);
      factored.publish(h);
      apply(h, {h + 1, group.end});
    }
    for (Index h = std::max(group.begin, p / kLanes); h < group.end; ++h) {
      const Lanes squares = panel_squares(tile.panel(h), rows);
      for (Index j = std::max(p, h * kLanes); j < std::min(cols(), (h + 1) * kLanes); ++j) {
        rss_[j - p] += squares[j % kLanes];
      }
    }
  });
}

void Triangle::merge(const Triangle& other) {
  const PanelMatrix tile(std::min(kTileRows, pivots()), cols());
  for (Index top = 0; top < pivots(); top += kTileRows) {
    const Index rows = std::min(kTileRows, pivots() - top);
    for (Index h = top / kLanes; h < tile.panels(); ++h) {
      std::copy_n(other.entries_.panel(h) + top, rows, tile.panel(h));
    }
    fold(tile, rows, top / kLanes);
  }
  rss_ += other.rss_;
}

}  // namespace lsq
