#include "dense/gram.hpp"

#include "matrix/panel_update.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Rows of the Cholesky factor that are finished before the rest is updated. More rows mean fewer
// sweeps over the rest, and a longer serial chain along the diagonal.
constexpr Index kCholeskyBand = 256;

// The rectangle that one task updates, in panels. At its largest, 384 × 96 entries, it takes 0.8 MB
// of the second-level cache with its strips of U and V, and does 19 flops for each byte of them.
// Smaller matrices take narrower ones to have enough tasks. Tall ones measure 5% faster than
// squares, since a group of V then serves more panels of U.
Index task_height(Index panels) { return ceil_div(panels, ceil_div(panels, 384 / kLanes)); }

Index task_width(Index panels) {
  return std::clamp<Index>(panels / 40 / kGroup * kGroup, 24 / kLanes, 96 / kLanes);
}

// Adds or subtracts U'V, summed over the rows `depth`, in the upper half of `target` from row and
// column `first_panel` on. Tasks suit the second-level cache, and groups within them the first.
template <bool Subtract>
void update_upper_half(const PanelMatrix& target, const PanelMatrix& u, const PanelMatrix& v,
                       Range depth, Index first_panel) {
  const Range all_rows{first_panel, ceil_div(target.rows(), kLanes)};
  const Range all_cols{first_panel, target.panels()};
  const auto update = [&](Range rows, Range cols) {
    for (Index t = 0; t < depth.pieces(kTileRows); ++t) {
      const Range band = depth.piece(t, kTileRows);
      // Groups count from the end, so that a short one falls where the columns are shortest.
      for (Index end = cols.end; end > cols.begin; end -= kGroup) {
        for (Index h = rows.begin; h < std::min(rows.end, end); ++h) {
          const Index first = std::max({h, cols.begin, end - kGroup});
          update_block<Subtract>(u.panel(h) + band.begin, v.panel(first) + band.begin, v.stride(),
                                 band.size(), end - first, target.panel(first) + h * kLanes,
                                 target.stride());
        }
      }
    }
  };
  // A narrow matrix is one task: its threads share out the rows instead.
  if (all_cols.size() * kLanes < 192) return update(all_rows, all_cols);

  const Index height = task_height(all_cols.size());
  const Index width = task_width(all_cols.size());
  const Index down = all_rows.pieces(height);
  const double flops = 1.0 * depth.size() * all_rows.size() * all_cols.size() * kLanes * kLanes;
  parallel_for(down * all_cols.pieces(width), flops, [&](Index task) {
    const Range rows = all_rows.piece(task % down, height);
    const Index end = all_cols.end - task / down * width;
    if (rows.begin >= end) return;
    update(rows, {std::max(first_panel, end - width), end});
    if (task % down == 0) checkpoint();
  });
}

// Cholesky of diagonal block h, given the rows from `first_row` down to it. False at a pivot that
// is not positive.
bool factor_diagonal_block(const PanelMatrix& r, Index h, Index first_row) {
  const Index top = h * kLanes;
  Lanes* block = r.panel(h) + top;
  const Lanes* above = r.panel(h) + first_row;
  Block<1> known = panel_product<1>(above, above, 0, top - first_row);
  bool positive = true;
  for (int i = 0; i < kLanes; ++i) {
    if (top + i >= r.rows()) {
      block[i] = Lanes{};
      continue;
    }
    const Lanes row = block[i] - known.at[i][0];
    positive = positive && row[i] > 0;
    block[i] = from_lane(i, row / std::sqrt(row[i]));
    for (int j = i + 1; j < kLanes; ++j) {
      known.at[j][0] = mul_add(splat(block[i][j]), block[i], known.at[j][0]);
    }
  }
  return positive;
}

// Finishes one band of block rows of the factor, from which all earlier rows have been subtracted.
// A task solves for one group of panels as the diagonal blocks before it become known.
bool factor_band(const PanelMatrix& r, Range band) {
  const Index first_row = band.begin * kLanes;
  const double height = band.size() * kLanes;
  Pipeline factored;
  std::atomic<bool> positive = true;
  const double flops = height * height * (r.cols() - first_row) / 3;
  parallel_pieces({band.begin, r.panels()}, kGroup, flops, [&](Range group) {
    for (Index h = band.begin; h < std::min(group.end, band.end); ++h) {
      if (h < group.begin) {
        factored.wait_for(h);
      } else {
        if (positive && !factor_diagonal_block(r, h, first_row)) positive = false;
        factored.publish(h);
      }
      if (!positive) continue;
      substitute_block_row(r, h, r, {std::max(h + 1, group.begin), group.end}, first_row);
    }
  });
  return positive;
}

// body(h, rows) for each panel of the upper half, with its number of rows.
template <typename Body>
void for_each_panel(const PanelMatrix& upper, const Body& body) {
  const Index length = 1 + 2048 / (upper.rows() + 1);
  parallel_pieces({0, upper.panels()}, length, 4.0 * upper.rows() * upper.cols(), [&](Range own) {
    for (Index h = own.begin; h < own.end; ++h) body(h, std::min(upper.rows(), (h + 1) * kLanes));
  });
}

}  // namespace

Gram::Gram(Index pivots, Index cols)
    : entries_(PanelMatrix::zeros(pivots, cols)), response_squares_(Vector::Zero(cols - pivots)) {}

Gram Gram::inverse_of(const Triangle& triangle) {
  const Index p = triangle.pivots();
  const PanelMatrix lower = triangle.inverse_transposed();
  Gram inverse(p, p);
  const PanelMatrix& out = inverse.entries_;
  parallel_pieces({0, out.panels()}, kGroup, 1.0 * p * p * p / 3, [&](Range group) {
    const Range rows{group.begin * kLanes, p};
    for (Index t = 0; t < rows.pieces(kTileRows); ++t) {
      const Range band = rows.piece(t, kTileRows);
      for (Index h = 0; h < group.end; ++h) {
        const Index first = std::max(h, group.begin);
        add_panel_product(lower.panel(h) + band.begin, lower.panel(first) + band.begin,
                          lower.stride(), band.size(), group.end - first,
                          out.panel(first) + h * kLanes, out.stride());
      }
    }
    checkpoint();
  });
  return inverse;
}

Vector Gram::diagonal() const {
  return Vector::NullaryExpr(cols(), [&](Index j) {
    return j < pivots() ? entries_(j, j) : response_squares_[j - pivots()];
  });
}

Array2d Gram::symmetric() const {
  Array2d full = checked_array(pivots(), pivots());
  // A task writes whole columns, so that each faults in its own pages of the result.
  parallel_pieces({0, pivots()}, 16, 16.0 * full.size(), [&](Range cols) {
    for (Index top = 0; top < pivots(); top += 64) {
      for (Index j = cols.begin; j < cols.end; ++j) {
        for (Index i = top; i < std::min(pivots(), top + 64); ++i) {
          full(i, j) = entries_(std::min(i, j), std::max(i, j));
        }
      }
    }
  });
  return full;
}

void Gram::set(const ArrayView& symmetric) {
  for_each_panel(entries_, [&](Index h, Index) {
    for (Index j = h * kLanes; j < std::min(pivots(), (h + 1) * kLanes); ++j) {
      for (Index i = 0; i <= j; ++i) entries_(i, j) = symmetric(i, j);
    }
  });
}

void Gram::add_product(const PanelMatrix& u, const PanelMatrix& v, Index rows) {
  update_upper_half<false>(entries_, u, v, {0, rows}, 0);
}

void Gram::fold(const PanelMatrix& tile, Index rows) {
  add_product(tile, tile, rows);
  const Range panels{pivots() / kLanes, entries_.panels()};
  parallel_pieces(panels, 32, 4.0 * rows * response_squares_.size(), [&](Range own) {
    for (Index h = own.begin; h < own.end; ++h) {
      const Lanes squares = panel_squares(tile.panel(h), rows);
      for (Index j = std::max(pivots(), h * kLanes); j < std::min(cols(), (h + 1) * kLanes); ++j) {
        response_squares_[j - pivots()] += squares[j % kLanes];
      }
    }
  });
}

void Gram::merge(const Gram& other) {
  for_each_panel(entries_, [&](Index h, Index rows) {
    for (Index i = 0; i < rows; ++i) entries_.panel(h)[i] += other.entries_.panel(h)[i];
  });
  response_squares_ += other.response_squares_;
}

void Gram::subtract_from_identity() {
  for_each_panel(entries_, [&](Index h, Index rows) {
    for (Index i = 0; i < rows; ++i) entries_.panel(h)[i] *= -1;
  });
  for (Index j = 0; j < pivots(); ++j) entries_(j, j) += 1;
  response_squares_ = 1 - response_squares_.array();
}

// Right-looking by bands: each band of the factor is subtracted from the rows below it.
std::optional<Triangle> Gram::cholesky() && {
  const Index p = pivots();
  const Range pivot_panels{0, ceil_div(p, kLanes)};
  for (Index b = 0; b < pivot_panels.pieces(kCholeskyBand / kLanes); ++b) {
    const Range band = pivot_panels.piece(b, kCholeskyBand / kLanes);
    if (!factor_band(entries_, band)) return std::nullopt;
    if (band.end == pivot_panels.end) break;
    update_upper_half<true>(entries_, entries_, entries_, {band.begin * kLanes, band.end * kLanes},
                            band.end);
  }
  // The rows that pad the last block hold products of responses.
  for (Index h = pivot_panels.end; h < entries_.panels(); ++h) {
    std::fill(entries_.panel(h) + p, entries_.panel(h) + pivot_panels.end * kLanes, Lanes{});
  }
  Vector rss = response_squares_;
  if (rss.size() > 0) rss = (rss - column_squares(entries_, p).tail(rss.size())).cwiseMax(0.0);
  return Triangle(std::move(entries_), std::move(rss));
}

}  // namespace lsq
