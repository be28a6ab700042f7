#include "dense/gram.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Cholesky of diagonal block h, given the rows above it. False at a pivot that is not positive.
bool factor_diagonal_block(const PanelMatrix& r, Index h) {
  const Index top = h * kLanes;
  Lanes* block = r.panel(h) + top;
  Block<1> known = panel_product<1>(r.panel(h), r.panel(h), 0, top);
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
  parallel_pieces({0, pivots()}, 8 * kLanes, 16.0 * full.size(), [&](Range cols) {
    for (Index i = 0; i < cols.end; ++i) {
      for (Index j = std::max(i, cols.begin); j < cols.end; ++j) {
        full(i, j) = full(j, i) = entries_(i, j);
      }
    }
  });
  return full;
}

void Gram::set(const ArrayView& symmetric) {
  for (Index j = 0; j < pivots(); ++j) {
    for (Index i = 0; i <= j; ++i) entries_(i, j) = symmetric(i, j);
  }
}

void Gram::add_product(const PanelMatrix& u, const PanelMatrix& v, Index rows) {
  const Range panels{0, entries_.panels()};
  const Index groups = panels.pieces(kGroup), pivot_panels = ceil_div(pivots(), kLanes);
  const double flops = cols() < 8 * kGroupColumns ? 0 : 1.0 * rows * pivots() * cols();
  // The last groups are the longest, so they start first. The short group is the first one.
  parallel_for(groups, flops, [&](Index g) {
    const Index end = panels.end - g * kGroup;
    for (Index h = 0; h < std::min(end, pivot_panels); ++h) {
      const Index first = std::max(h, end - kGroup);
      add_panel_product(u.panel(h), v.panel(first), v.stride(), rows, end - first,
                        entries_.panel(first) + h * kLanes, entries_.stride());
    }
  });
}

void Gram::fold(const PanelMatrix& tile, Index rows) {
  add_product(tile, tile, rows);
  for (Index h = pivots() / kLanes; h < entries_.panels(); ++h) {
    const Lanes squares = panel_squares(tile.panel(h), rows);
    for (Index j = std::max(pivots(), h * kLanes); j < std::min(cols(), (h + 1) * kLanes); ++j) {
      response_squares_[j - pivots()] += squares[j % kLanes];
    }
  }
}

void Gram::merge(const Gram& other) {
  for (Index h = 0; h < entries_.panels(); ++h) {
    const Index height = std::min(pivots(), (h + 1) * kLanes);
    for (Index i = 0; i < height; ++i) entries_.panel(h)[i] += other.entries_.panel(h)[i];
  }
  response_squares_ += other.response_squares_;
}

void Gram::subtract_from_identity() {
  for (Index h = 0; h < entries_.panels(); ++h) {
    for (Index i = 0; i < std::min(pivots(), (h + 1) * kLanes); ++i) entries_.panel(h)[i] *= -1;
  }
  for (Index j = 0; j < pivots(); ++j) entries_(j, j) += 1;
  response_squares_ = 1 - response_squares_.array();
}

// Left-looking: a task solves for one group of panels against all earlier ones, then factors it.
std::optional<Triangle> Gram::cholesky() && {
  const Index p = pivots(), pivot_panels = ceil_div(p, kLanes);
  Pipeline factored;
  std::atomic<bool> positive = true;
  parallel_pieces({0, entries_.panels()}, kGroup, 1.0 * p * p * cols() / 3, [&](Range group) {
    for (Index h = 0; h < std::min(group.end, pivot_panels); ++h) {
      if (h < group.begin) {
        factored.wait_for(h);
      } else {
        if (positive && !factor_diagonal_block(entries_, h)) positive = false;
        factored.publish(h);
      }
      if (positive)
        substitute_block_row(entries_, h, entries_, {std::max(h + 1, group.begin), group.end}, 0);
    }
    // The rows that pad the last block hold products of responses.
    for (Index h = std::max(group.begin, pivot_panels); h < group.end; ++h) {
      std::fill(entries_.panel(h) + p, entries_.panel(h) + pivot_panels * kLanes, Lanes{});
    }
    checkpoint();
  });
  if (!positive) return std::nullopt;
  Vector rss = response_squares_;
  if (rss.size() > 0) rss = (rss - column_squares(entries_, p).tail(rss.size())).cwiseMax(0.0);
  return Triangle(std::move(entries_), std::move(rss));
}

}  // namespace lsq
