// Solves with the triangle. Folding rows into it is in householder.cpp.
#include "dense/triangle.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
Triangle::Triangle(Index pivots, Index cols)
    : entries_(PanelMatrix::zeros(pivots, cols)), rss_(Vector::Zero(cols - pivots)) {}

Vector column_squares(const PanelMatrix& matrix, Index rows) {
  Vector squares(matrix.panels() * kLanes);
  for (Index h = 0; h < matrix.panels(); ++h) {
    store(&squares[h * kLanes], panel_squares(matrix.panel(h), rows));
  }
  return squares.head(matrix.cols());
}

Vector Triangle::column_norms() const {
  Vector squares = column_squares(entries_, pivots());
  squares.tail(rss_.size()) += rss_;
  return squares.cwiseSqrt();
}

Vector Triangle::solve(const Vector& z) const {
  const Index p = pivots(), panels = ceil_div(p, kLanes);
  Vector x = padded(z);
  for (Index h = panels - 1; h >= 0; --h) {
    Lanes known[kLanes] = {};
    for (Index later = h + 1; later < panels; ++later) {
      const Lanes solved = load(&x[later * kLanes]);
      const Lanes* block = entries_.panel(later) + h * kLanes;
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) known[i] = mul_add(block[i], solved, known[i]);
    }
    const Index begin = h * kLanes, end = std::min(p, begin + kLanes);
    for (Index i = end - 1; i >= begin; --i) {
      double rest = x[i] - sum_lanes(known[i - begin]);
      for (Index j = i + 1; j < end; ++j) rest -= entries_(i, j) * x[j];
      x[i] = rest / entries_(i, i);
    }
  }
  x.conservativeResize(p);
  return x;
}

Vector Triangle::solve_transposed(const Vector& g) const {
  const Index p = pivots();
  Vector x = padded(g);
  for (Index begin = 0; begin < p; begin += kLanes) {
    const Lanes* panel = entries_.panel(begin / kLanes);
    Lanes known[kLanes] = {};
    for (Index k = 0; k < begin; k += kLanes) {
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) known[i] = mul_add(panel[k + i], splat(x[k + i]), known[i]);
    }
    Lanes rest = load(&x[begin]);
    for (const Lanes part : known) rest -= part;
    for (Index i = begin; i < std::min(p, begin + kLanes); ++i) {
      x[i] = rest[i - begin] / entries_(i, i);
      rest -= panel[i] * x[i];
    }
  }
  x.conservativeResize(p);
  return x;
}

Array2d Triangle::solve_columns(Array2d b, bool normal) const {
  const Index p = pivots(), k = b.cols();
  const double flops = (1.0 + normal) * p * p * k;
  if (k <= 8) {
    parallel_for(k, 2 * flops, [&](Index c) {
      b.col(c) = solve(normal ? solve_transposed(b.col(c)) : b.col(c).eval());
    });
    return b;
  }
  const Array2d dense = entries_.to_array();
  const auto r = dense.leftCols(p).triangularView<Eigen::Upper>();
  parallel_pieces({0, k}, 96, flops, [&](Range cols) {
    auto own = b.middleCols(cols.begin, cols.size());
    if (normal) r.transpose().solveInPlace(own);
    r.solveInPlace(own);
    checkpoint();
  });
  return b;
}

Array2d Triangle::coefficients() const {
  Array2d z = checked_array(pivots(), cols() - pivots());
  for (Index c = 0; c < z.cols(); ++c) z.col(c) = entries_.column(pivots() + c);
  return solve_columns(std::move(z), false);
}

void substitute_block_row(const PanelMatrix& r, Index h, const PanelMatrix& b, Range panels,
                          Index first_row) {
  const Index top = h * kLanes, height = std::min<Index>(kLanes, r.rows() - top);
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
  for (Index h = first_row / kLanes; h * kLanes < pivots(); ++h) {
    substitute_block_row(entries_, h, b, panels, first_row);
  }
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
