// Solves with the triangle. Folding rows into it is in householder.cpp.
#include "dense/triangle.hpp"

#include "matrix/panel_update.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A solve with one vector goes by strips of 64 unknowns: each is 32 kB of reading for a hand-over.
constexpr Index kStripPanels = 64 / kLanes;

// Sharing one solve pays once the triangle has left the second-level cache of one core.
constexpr Index kSmallestShared = 512;

// A solve with one vector waits for memory, so it counts as four times its arithmetic.
double solve_flops(Index pivots) { return pivots < kSmallestShared ? 0 : 4.0 * pivots * pivots; }

}  // namespace

Triangle::Triangle(Index pivots, Index cols)
    : entries_(PanelMatrix::zeros(pivots, cols)), rss_(Vector::Zero(cols - pivots)) {}

Vector column_squares(const PanelMatrix& matrix, Index rows) {
  Vector squares(matrix.panels() * kLanes);
  const Index length = 1 + 4096 / (rows + 1);
  parallel_pieces({0, matrix.panels()}, length, 4.0 * rows * matrix.cols(), [&](Range panels) {
    for (Index h = panels.begin; h < panels.end; ++h) {
      store(&squares[h * kLanes], panel_squares(matrix.panel(h), rows));
    }
  });
  return squares.head(matrix.cols());
}

Vector Triangle::column_norms() const {
  Vector squares = column_squares(entries_, pivots());
  squares.tail(rss_.size()) += rss_;
  return squares.cwiseSqrt();
}

// A task finds one strip of x, and takes in the strips before it as they become known.
Vector Triangle::solve(const Vector& z) const {
  const Index p = pivots();
  const Range panels{0, ceil_div(p, kLanes)};
  const Index strips = panels.pieces(kStripPanels);
  Vector x = padded(z);
  Pipeline solved;
  parallel_for(strips, solve_flops(p), [&](Index task) {
    const Range own = panels.piece(strips - 1 - task, kStripPanels);
    const Index top = own.begin * kLanes;
    Lanes known[kStripPanels * kLanes];
    std::fill_n(known, own.size() * kLanes, Lanes{});
    const auto take_in = [&](Index h, Index rows) {
      const Lanes part = load(&x[h * kLanes]);
      const Lanes* column = entries_.panel(h) + top;
      for (Index i = 0; i < rows; ++i) known[i] = mul_add(column[i], part, known[i]);
    };
    for (Index earlier = 0; earlier < task; ++earlier) {
      solved.wait_for(earlier);
      const Range strip = panels.piece(strips - 1 - earlier, kStripPanels);
      for (Index h = strip.end - 1; h >= strip.begin; --h) take_in(h, own.size() * kLanes);
    }
    for (Index h = own.end - 1; h >= own.begin; --h) {
      const Index end = std::min(p, (h + 1) * kLanes);
      for (Index i = end - 1; i >= h * kLanes; --i) {
        double rest = x[i] - sum_lanes(known[i - top]);
        for (Index j = i + 1; j < end; ++j) rest -= entries_(i, j) * x[j];
        x[i] = rest / entries_(i, i);
      }
      take_in(h, h * kLanes - top);
    }
    solved.publish(task);
  });
  x.conservativeResize(p);
  return x;
}

Vector Triangle::solve_transposed(const Vector& g) const {
  const Index p = pivots();
  Vector x = padded(g);
  Pipeline solved;
  parallel_pieces({0, ceil_div(p, kLanes)}, kStripPanels, solve_flops(p), [&](Range own) {
    const Index task = own.begin / kStripPanels;
    Block<1> known[kStripPanels];
    std::fill_n(known, own.size(), Block<1>{});
    const auto take_in = [&](Index h, Range rows) {
      const Lanes* panel = entries_.panel(h);
      Block<1> sums = known[h - own.begin];
      for (Index k = rows.begin; k < rows.end; k += kLanes) {
        LSQ_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          sums.at[i][0] = mul_add(panel[k + i], splat(x[k + i]), sums.at[i][0]);
        }
      }
      known[h - own.begin] = sums;
    };
    for (Index earlier = 0; earlier < task; ++earlier) {
      solved.wait_for(earlier);
      const Range rows = Range{0, p}.piece(earlier, kStripPanels * kLanes);
      for (Index h = own.begin; h < own.end; ++h) take_in(h, rows);
    }
    for (Index h = own.begin; h < own.end; ++h) {
      const Index top = h * kLanes;
      take_in(h, {own.begin * kLanes, top});
      Lanes rest = load(&x[top]);
      for (const auto& part : known[h - own.begin].at) rest -= part[0];
      for (Index i = top; i < std::min(p, top + kLanes); ++i) {
        x[i] = rest[i - top] / entries_(i, i);
        rest -= entries_.panel(h)[i] * x[i];
      }
    }
    solved.publish(task);
  });
  x.conservativeResize(p);
  return x;
}

Array2d Triangle::solve_columns(Array2d b, bool normal) const {
  const Index p = pivots();
  const Index k = b.cols();
  const double flops = (normal ? 2.0 : 1.0) * p * p * k;
  if (k <= 8) {
    parallel_for(k, 2 * flops, [&](Index c) {
      b.col(c) = solve(normal ? solve_transposed(b.col(c)) : b.col(c).eval());
    });
    return b;
  }
  const Array2d dense = entries_.to_array();
  const auto r = dense.leftCols(p).triangularView<Eigen::Upper>();
  // Eigen copies the triangle for each task, which more columns repay better.
  const Index width = std::clamp<Index>(round_up(k / 64, 24), 24, 96);
  parallel_pieces({0, k}, width, flops, [&](Range cols) {
    auto own = b.middleCols(cols.begin, cols.size());
    if (normal) r.transpose().solveInPlace(own);
    r.solveInPlace(own);
    checkpoint();
  });
  return b;
}

Array2d Triangle::coefficients() const {
  Array2d z = checked_array(pivots(), cols() - pivots());
  parallel_pieces({0, z.cols()}, 64, 8.0 * z.size(), [&](Range cols) {
    for (Index c = cols.begin; c < cols.end; ++c) z.col(c) = entries_.column(pivots() + c);
  });
  return solve_columns(std::move(z), false);
}

void substitute_block_row(const PanelMatrix& r, Index h, const PanelMatrix& b, Range panels,
                          Index first_row) {
  const Index top = h * kLanes;
  const Index height = std::min<Index>(kLanes, r.rows() - top);
  const Index stride = b.stride();
  const Lanes* diagonal = r.panel(h) + top;
  Lanes* target = b.panel(panels.begin) + top;
  const Lanes reciprocal = 1.0 / make_lanes([&](int i) { return diagonal[i][i]; });
  with_count<kGroup>(panels.size(), [&]<int Count>() {
    Block<Count> known = panel_product<Count>(
        r.panel(h) + first_row, b.panel(panels.begin) + first_row, stride, top - first_row);
    LSQ_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i >= height) break;
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) {
        const Lanes solved = (target[c * stride + i] - known.at[i][c]) * reciprocal[i];
        target[c * stride + i] = solved;
        LSQ_UNROLL
        for (int j = i + 1; j < kLanes; ++j) {
          known.at[j][c] = mul_add(splat(diagonal[i][j]), solved, known.at[j][c]);
        }
      }
    }
  });
}

void Triangle::solve_transposed(const PanelMatrix& b, Range panels, Index first_row) const {
  const Range blocks{first_row / kLanes, ceil_div(pivots(), kLanes)};
  // A long solve goes by bands whose solved rows fit the first-level cache, one band a task.
  const Index length =
      blocks.size() * kLanes < kSmallestShared ? blocks.size() + 1 : kTileRows / kLanes;
  const double height = pivots() - first_row;
  Pipeline solved;
  parallel_for(blocks.pieces(length), height * height * panels.size() * kLanes, [&](Index task) {
    const Range own = blocks.piece(task, length);
    // A last, partial block reads all earlier rows itself, which leaves the rows after it alone.
    const Index end_of_whole = std::min(own.end, pivots() / kLanes);
    for (Index earlier = 0; earlier < task; ++earlier) {
      solved.wait_for(earlier);
      const Index top = blocks.piece(earlier, length).begin * kLanes;
      for (Index h = own.begin; h < end_of_whole; ++h) {
        update_block<true>(entries_.panel(h) + top, b.panel(panels.begin) + top, b.stride(),
                           length * kLanes, panels.size(), b.panel(panels.begin) + h * kLanes,
                           b.stride());
      }
    }
    for (Index h = own.begin; h < own.end; ++h) {
      substitute_block_row(entries_, h, b, panels,
                           h < end_of_whole ? own.begin * kLanes : first_row);
    }
    solved.publish(task);
  });
}

PanelMatrix Triangle::inverse_transposed() const {
  const Index p = pivots();
  PanelMatrix inverse(p, p);
  parallel_pieces({0, inverse.panels()}, kGroup, 1.0 * p * p * p / 3, [&](Range group) {
    std::fill_n(inverse.panel(group.begin), group.size() * inverse.stride(), Lanes{});
    for (Index j = group.begin * kLanes; j < std::min(p, group.end * kLanes); ++j)
      inverse(j, j) = 1;
    solve_transposed(inverse, group, group.begin * kLanes);
    checkpoint();
  });
  return inverse;
}

// Inverse iteration. Three steps from an irregular start come within a small factor of the norm.
double Triangle::condition_estimate(const Vector& column_norms) const {
  const Index p = pivots();
  Vector v =
      Vector::NullaryExpr(p, [](Index j) { return ((j + 1) * (j + 7) * 7919 % 1009) - 504.5; });
  double growth = v.norm();
  for (int step = 0; step < 3; ++step) {
    v = solve(solve_transposed(v.cwiseProduct(column_norms.head(p)) / growth));
    v.array() *= column_norms.head(p).array();
    growth = v.norm();
  }
  return std::isnan(growth) ? kInfinity : growth;
}

}  // namespace lsq
