#include "matrix/panels.hpp"

#include "matrix/panel_update.hpp"
#include "runtime/parallel.hpp"

namespace lsq {

PanelMatrix PanelMatrix::from(const ArrayView& source) {
  PanelMatrix matrix = zeros(source.rows(), source.cols());
  parallel_pieces({0, source.cols()}, kLanes, 8.0 * source.size(), [&](Range cols) {
    for (Index j = cols.begin; j < cols.end; ++j) {
      for (Index i = 0; i < source.rows(); ++i) matrix(i, j) = source(i, j);
    }
  });
  return matrix;
}

Array2d PanelMatrix::to_array() const {
  Array2d array = checked_array(rows_, cols_);
  parallel_pieces({0, cols_}, std::max<Index>(kLanes, round_up(8192 / (rows_ + 1), kLanes)),
                  8.0 * array.size(), [&](Range cols) {
                    for (Index j = cols.begin; j < cols.end; ++j) {
                      for (Index i = 0; i < rows_; ++i) array(i, j) = (*this)(i, j);
                    }
                  });
  return array;
}

Vector PanelMatrix::column(Index j) const {
  return Vector::NullaryExpr(rows_, [&](Index i) { return (*this)(i, j); });
}

void add_panel_product(const Lanes* a, const Lanes* b, Index b_stride, Index rows, Index count,
                       Lanes* target, Index target_stride) {
  update_block<false>(a, b, b_stride, rows, count, target, target_stride);
}

void add_cross_product(const PanelMatrix& a, Range rows, const PanelMatrix& tile, Index panels,
                       const PanelMatrix& sums) {
  for (Index first = 0; first < panels; first += kGroup) {
    for (Index h = 0; h < a.panels(); ++h) {
      add_panel_product(a.panel(h) + rows.begin, tile.panel(first), tile.stride(), rows.size(),
                        std::min<Index>(kGroup, panels - first), sums.panel(first) + h * kLanes,
                        sums.stride());
    }
  }
}

Lanes panel_squares(const Lanes* panel, Index rows) {
  Lanes sum[4] = {};
  Index k = 0;
  for (; k + 4 <= rows; k += 4) {
    LSQ_UNROLL
    for (int u = 0; u < 4; ++u) sum[u] = mul_add(panel[k + u], panel[k + u], sum[u]);
  }
  for (; k < rows; ++k) sum[0] = mul_add(panel[k], panel[k], sum[0]);
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

}  // namespace lsq
