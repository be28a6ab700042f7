#include "matrix/products.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Columns of A in one tile: with kTileRows rows, 200 kB of the second-level cache.
constexpr Index kStrip = 8 * kGroupColumns;
// Columns of V taken at once, so that the sums for a strip stay in that cache too.
constexpr Index kWidestFactor = 512;

// V'A over some rows, one strip of A's columns at a time, from any thread.
void cross_strips(const Design& a, const ArrayView& v, Range rows, double share,
                  FunctionRef<void(Range cols, const PanelMatrix& sums)> use) {
  const PanelMatrix factors = PanelMatrix::from(v.middleRows(rows.begin, rows.size()));
  const double flops = (16.0 + 2 * v.cols()) * rows.size() * a.cols();
  const Index task = kStrip * std::clamp<Index>(a.cols() / (64 * kStrip), 1, 64);
  parallel_pieces({0, a.cols()}, task, flops, [&](Range task_cols) {
    const PanelMatrix tile(std::min(kTileRows, rows.size()), std::min(kStrip, task_cols.size()));
    const PanelMatrix sums(v.cols(), tile.cols());
    for (Index s = 0; s < task_cols.pieces(kStrip); ++s) {
      const Range cols = task_cols.piece(s, kStrip);
      const Range panels{0, cols.pieces(kLanes)};
      std::fill_n(sums.panel(0), panels.size() * sums.stride(), Lanes{});
      for (Index t = 0; t < rows.pieces(kTileRows); ++t) {
        const Range band = rows.piece(t, kTileRows);
        a.copy_tile(band, cols, tile);
        add_cross_product(factors, {band.begin - rows.begin, band.end - rows.begin}, tile,
                          panels.end, sums);
        checkpoint(share * band.size() / rows.size() * cols.size() / a.cols());
      }
      use(cols, sums);
    }
  });
}

}  // namespace

Array2d cross(const Design& a, const ArrayView& v) {
  if (v.rows() != a.rows()) throw std::invalid_argument("the shapes of a product do not match");
  const Stage stage("multiplying");
  if (v.cols() > kWidestFactor && a.cols() <= 4 * a.rows()) {  // the parts are copied
    Array2d result = checked_array(a.cols(), v.cols());
    const Range all{0, v.cols()};
    const Index width = round_up(ceil_div(v.cols(), all.pieces(kWidestFactor)), kLanes);
    for (Index s = 0; s < all.pieces(width); ++s) {
      const Range own = all.piece(s, width);
      result.middleCols(own.begin, own.size()) = cross(a, v.middleCols(own.begin, own.size()));
      checkpoint(1.0 * own.size() / v.cols());
    }
    return result;
  }
  const bool few_columns = a.cols() < 16 * kStrip && a.cols() * v.cols() < 100'000;
  const RowBlocks blocks(a.rows(), few_columns ? 2048 : a.rows() + 1);
  const double flops = (16.0 + 2 * v.cols()) * a.rows() * a.cols();
  return parallel_sum(blocks.count(), flops, [&](Index b) {
    Array2d result = checked_array(a.cols(), v.cols());
    cross_strips(a, v, blocks[b], 1.0 / blocks.count(), [&](Range cols, const PanelMatrix& sums) {
      for (Index c = 0; c < v.cols(); ++c) {
        const Lanes* row = sums.panel(0) + c;
        Index j = 0;
        for (; j + kLanes <= cols.size(); j += kLanes, row += sums.stride())
          store(&result(cols.begin + j, c), *row);
        for (; j < cols.size(); ++j) result(cols.begin + j, c) = sums(c, j);
      }
    });
    return result;
  });
}

Vector row_squares_of_product(const Design& a, const ArrayView& b) {
  if (b.rows() != a.cols()) throw std::invalid_argument("the shapes of a product do not match");
  const Stage stage("multiplying");
  Vector squares(a.rows());
  cross_strips(a.transposed(), b, {0, a.cols()}, 1, [&](Range rows, const PanelMatrix& sums) {
    for (Index h = 0; h < rows.pieces(kLanes); ++h) {
      const Lanes found = panel_squares(sums.panel(h), b.cols());
      const Range own = rows.piece(h, kLanes);
      for (Index i = 0; i < own.size(); ++i) squares[own.begin + i] = found[i];
    }
  });
  return squares;
}

Array2d group_sums(const Design& a, const Vector& factors, std::span<const Index> groups,
                   Index count, std::span<const Index> starts) {
  const RowBlocks blocks(a.rows(), 16 * count + 2048);
  const Index width = round_up(ceil_div(a.cols() + 1, ceil_div(a.cols() + 1, 32)), kLanes);
  const double flops = 16.0 * a.rows() * a.cols();
  return parallel_sum(blocks.count(), flops, [&](Index b) {
    const PanelMatrix sums = PanelMatrix::zeros(count, a.cols());
    parallel_pieces({0, a.cols()}, width, flops, [&](Range cols) {
      const PanelMatrix tile(kTileRows, cols.size());
      for (Index t = 0; t < blocks[b].pieces(kTileRows); ++t) {
        const Range rows = blocks[b].piece(t, kTileRows);
        a.copy_tile(rows, cols, tile);
        for (Index h = 0; h < tile.panels(); ++h) {
          Lanes* target = sums.panel(cols.begin / kLanes + h);
          for (Index i = rows.begin; i < rows.end; ++i) {
            const Range own = starts.empty() ? Range{i, i + 1} : Range{starts[i], starts[i + 1]};
            for (Index e = own.begin; e < own.end; ++e)
              target[groups[e]] += factors[e] * tile.panel(h)[i - rows.begin];
          }
        }
        checkpoint();
      }
    });
    return sums.to_array();
  });
}

Array2d materialize(const Design& a) {
  const Range rows{0, a.rows()};
  Array2d result = checked_array(a.rows(), a.cols());
  constexpr Index kTaskRows = 8 * kTileRows;
  const Range columns{0, a.cols()};
  const Index down = rows.pieces(kTaskRows), tasks = down * columns.pieces(kStrip);
  parallel_pieces({0, tasks}, 1, 16.0 * result.size(), [&](Range task) {
    const Range part = rows.piece(task.begin % down, kTaskRows);
    const Range cols = columns.piece(task.begin / down, kStrip);
    const PanelMatrix tile(std::min(kTileRows, part.size()), cols.size());
    for (Index t = 0; t < part.pieces(kTileRows); ++t) {
      const Range band = part.piece(t, kTileRows);
      a.copy_tile(band, cols, tile);
      for (Index j = 0; j < cols.size(); ++j) {
        for (Index i = 0; i < band.size(); ++i) {
          result(band.begin + i, cols.begin + j) = tile(i, j);
        }
      }
    }
    checkpoint();
  });
  return result;
}

Array2d materialize(const Matrix& x) {
  if (x.is_row_major()) return materialize(Design({&x}, false));
  Array2d result = checked_array(x.rows(), x.cols());
  x.for_each_column([&](Index j, ColumnView column) { column.copy_to(result.col(j)); });
  return result;
}

}  // namespace lsq
