#include "dense/factor.hpp"

#include "matrix/moments.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Past this width a row block's own triangle leaves the cache, so threads share one by columns.
constexpr Index kWidestWithRowBlocks = 400;

// A tile of a narrow design fits the second-level cache beside its triangle.
Index tile_height(Index cols) {
  if (cols > kWidestWithRowBlocks) return kTileRows;
  return std::clamp<Index>(32768 / (cols + 1) / 8 * 8, 128, kTileRows);
}

// Folds every row into a Triangle or a Gram. Merging costs as much as `merge_rows` rows.
template <typename Summary>
Summary fold_rows(const Design& design, Index pivots, Index merge_rows) {
  const Index n = design.rows(), q = design.cols(), height = tile_height(q);
  require_memory(8.0 * q * (pivots + height));
  const Stage stage("factorising");
  const RowBlocks blocks(n,
                         q > kWidestWithRowBlocks ? n + 1 : std::max<Index>(32 * merge_rows, 1024));
  return parallel_reduce(blocks.count(), (16.0 + pivots) * n * q, [&](Index b) {
    Summary summary(pivots, q);
    const PanelMatrix tile(std::min(height, n), q);
    for (Index t = 0; t < blocks[b].pieces(height); ++t) {
      const Range rows = blocks[b].piece(t, height);
      design.copy_rows(rows, tile);
      summary.fold(tile, rows.size());
      if (q > 32 || t % 16 == 15) checkpoint((q > 32 ? 1.0 : 16.0) * rows.size() / n);
    }
    return summary;
  });
}

// Rescales the columns whose norms are out of range, zero or NaN. False if none needs it.
bool rescale(Design& design, const Vector& norms) {
  if (design.is_transposed()) {
    if (!norms.allFinite()) throw NonFinite();
    return false;
  }
  bool changed = false;
  Index start = design.intercept();
  for (const Matrix* block : design.blocks()) {
    Indices suspects;
    for (Index j = 0; j < block->cols(); ++j) {
      if (!safely_squared(norms[start + j]) && design.scale_at(start + j) != 0)
        suspects.push_back(j);
    }
    Vector largest(std::ssize(suspects));
    block->for_each_column(suspects, [&](Index s, ColumnView column) {
      largest[s] = largest_deviation(column, block->rows(), design.shift_at(start + suspects[s]));
    });
    for (Index s = 0; s < largest.size(); ++s) {
      const Index j = start + suspects[s];
      if (largest[s] == 0 || unit_scale(largest[s]) == design.scale_at(j)) continue;
      if (design.scale.size() == 0) design.scale.setOnes(design.cols());
      design.scale[j] = unit_scale(largest[s]);
      changed = true;
    }
    start += block->cols();
  }
  return changed;
}

// A column of zeros costs no digits, so it is factored as a unit vector and then cleared.
std::optional<Factor> by_cholesky(Gram products, double limit) {
  Vector norms = products.diagonal().cwiseSqrt();
  for (Index j = 0; j < products.pivots(); ++j) products(j, j) += norms[j] == 0;
  auto triangle = std::move(products).cholesky();
  if (!triangle) return std::nullopt;
  const double condition_estimate = triangle->condition_estimate(norms);
  if (condition_estimate > limit) return std::nullopt;
  for (Index j = 0; j < triangle->pivots(); ++j) triangle->entries()(j, j) *= norms[j] > 0;
  return Factor{std::move(*triangle), std::move(norms), condition_estimate, true};
}

// Whether a small sample of the rows is so ill-conditioned that a Gram pass would be wasted.
bool sample_is_ill_conditioned(const Design& design, Index pivots, double limit) {
  constexpr Index kRun = 8;
  const Index runs = std::max<Index>(pivots / 2, 32);
  if (design.rows() < 12 * runs * kRun) return false;
  const PanelMatrix tile(runs * kRun, pivots);
  for (Index run = 0; run < runs; ++run) {
    const Index top = design.rows() / runs * run;
    design.copy_tile({top, top + kRun}, {0, pivots}, tile, run * kRun);
  }
  Gram sample(pivots, pivots);
  sample.fold(tile, tile.rows());
  return !by_cholesky(std::move(sample), 8 * limit);
}

std::optional<Factor> try_cholesky(Design& design, Index pivots, double limit) {
  const double n = design.rows(), p = pivots;
  // Narrow or small problems gain nothing, and nearly square ones are seldom well conditioned.
  if (pivots < 16 || n * p * p < 1e6 || n < 1.2 * p) return std::nullopt;
  if (sample_is_ill_conditioned(design, pivots, limit)) return std::nullopt;
  return by_cholesky(gram(design, pivots), limit);
}

}  // namespace

bool Factor::needs_no_refinement() const {
  if (!by_cholesky) return true;
  const auto squares = norms.tail(triangle.rss().size()).array().square();
  return condition_estimate <= kHarmlessCondition &&
         (squares <= kRefinableCondition * triangle.rss().array()).all();
}

Gram gram(Design& design, Index pivots) {
  while (true) {
    Gram products = fold_rows<Gram>(design, pivots, 16);
    if (!rescale(design, products.diagonal().cwiseSqrt())) return products;
  }
}

Factor factor(Design& design, Index pivots, double condition_limit) {
  if (condition_limit > 0) {
    if (auto result = try_cholesky(design, pivots, condition_limit)) return std::move(*result);
  }
  while (true) {
    Triangle triangle = fold_rows<Triangle>(design, pivots, pivots);
    Vector norms = triangle.column_norms();
    if (rescale(design, norms)) continue;
    const double condition_estimate = triangle.condition_estimate(norms);
    return {std::move(triangle), std::move(norms), condition_estimate, false};
  }
}

Array2d trapezoid(Design design, Index pivots, double condition_limit) {
  const Index k = design.cols() - pivots;
  Factor found = factor(design, pivots, condition_limit);
  if (found.by_cholesky) {
    // The rounding in a sum of squares is relative to its largest terms.
    const Array2d terms = found.norms.head(pivots).asDiagonal() * found.triangle.coefficients();
    const Vector squares =
        terms.colwise().squaredNorm().transpose() + found.norms.tail(k).cwiseAbs2();
    if (!(squares.array() <= condition_limit * found.triangle.rss().array()).all())
      found = factor(design, pivots, 0);
  }
  Array2d rows = checked_array(pivots + 1, design.cols());
  rows.topRows(pivots) = found.triangle.entries().to_array();
  rows.row(pivots).setZero().tail(k) = found.triangle.rss().cwiseSqrt();
  if (design.scale.size() > 0) rows.array().rowwise() /= design.scale.transpose().array();
  return rows;
}

}  // namespace lsq
