#include "matrix/products.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Columns of A in one tile: with kTileRows rows, 200 kB of the second-level cache.
constexpr Index kStrip = 8 * kGroupColumns;

struct PartialProduct {
  Array2d values;
  void merge(const PartialProduct& other) { values += other.values; }
};

// A'V over some rows, with the columns of A shared out over threads.
Array2d cross_rows(const Design& a, const Array2d& v, Range rows, double share) {
  const PanelMatrix factors = PanelMatrix::from(v.middleRows(rows.begin, rows.size()));
  Array2d result = checked_array(a.cols(), v.cols());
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
        for (Index g = 0; g < panels.pieces(kGroup); ++g) {
          const Range group = panels.piece(g, kGroup);
          for (Index h = 0; h < factors.panels(); ++h) {
            add_panel_product(factors.panel(h) + (band.begin - rows.begin), tile.panel(group.begin),
                              tile.stride(), band.size(), group.size(),
                              sums.panel(group.begin) + h * kLanes, sums.stride());
          }
        }
        checkpoint(share * band.size() / rows.size() * cols.size() / a.cols());
      }
      for (Index c = 0; c < v.cols(); ++c) {
        for (Index j = 0; j < cols.size(); ++j) result(cols.begin + j, c) = sums(c, j);
      }
    }
  });
  return result;
}

}  // namespace

Array2d cross(const Design& a, const Array2d& v) {
  if (v.rows() != a.rows()) throw std::invalid_argument("the shapes of a product do not match");
  const Stage stage("multiplying");
  const bool few_columns = a.cols() < 16 * kStrip && a.cols() * v.cols() < 100'000;
  const RowBlocks blocks(a.rows(), few_columns ? 2048 : a.rows() + 1);
  const double flops = (16.0 + 2 * v.cols()) * a.rows() * a.cols();
  return parallel_reduce(blocks.count(), flops,
                         [&](Index b) {
                           return PartialProduct{cross_rows(a, v, blocks[b], 1.0 / blocks.count())};
                         })
      .values;
}

Array2d group_sums(const Design& a, const Vector& factors, std::span<const Index> groups,
                   Index count) {
  const PanelMatrix sums = PanelMatrix::zeros(count, a.cols());
  const Range all{0, a.rows()};
  parallel_pieces({0, a.cols()}, 32, 16.0 * a.rows() * a.cols(), [&](Range cols) {
    const PanelMatrix tile(kTileRows, cols.size());
    for (Index t = 0; t < all.pieces(kTileRows); ++t) {
      const Range rows = all.piece(t, kTileRows);
      a.copy_tile(rows, cols, tile);
      for (Index h = 0; h < tile.panels(); ++h) {
        Lanes* target = sums.panel(cols.begin / kLanes + h);
        for (Index i = rows.begin; i < rows.end; ++i) {
          target[groups[i]] += factors[i] * tile.panel(h)[i - rows.begin];
        }
      }
      checkpoint();
    }
  });
  return sums.to_array();
}

Array2d materialize(const Design& a, Range rows) {
  Array2d result = checked_array(rows.size(), a.cols());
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
          result(band.begin - rows.begin + i, cols.begin + j) = tile(i, j);
        }
      }
    }
    checkpoint();
  });
  return result;
}

}  // namespace lsq
