#include "dense/factor.hpp"

#include "dense/householder.hpp"
#include "matrix/moments.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Up to this width, half a Gram matrix and one tile share 1 MB of second-level cache.
constexpr Index kWidestInCache = 400;
// A wider Gram matrix takes this many rows in each sweep over it, at 32 flops for each of its bytes
// that moves. Twice as many measure no faster: the tile then leaves the caches.
constexpr Index kSweepRows = 256;

// A tile of a narrow design takes up to 256 kB.
Index tile_height(Index cols) {
  return std::clamp<Index>(32768 / (cols + 1) / 8 * 8, cols > kWidestInCache ? kTileRows : 128,
                           kTileRows);
}

// Copies rows to a tile that may be taller than kTileRows.
void copy_rows(const Design& design, Range rows, const PanelMatrix& tile) {
  if (rows.size() <= kTileRows) return design.copy_rows(rows, tile);
  // Long pieces read a column-major source faster. Short ones are needed only where there are few
  // row blocks and the copy is still a noticeable share of the work.
  const Index length = design.cols() > 1024 && design.cols() <= 2500 ? 16 : 64;
  parallel_pieces(rows, length, 16.0 * rows.size() * design.cols(), [&](Range piece) {
    design.copy_tile(piece, {0, design.cols()}, tile, piece.begin - rows.begin);
  });
}

Index gram_tile_height(Index pivots, Index cols) {
  return pivots > kWidestInCache ? kSweepRows : tile_height(cols);
}

// The counterpart of `householder`.
Gram cross_product(Index pivots, Index cols, Range rows, Index height, RowReader read) {
  Gram products(pivots, cols);
  const PanelMatrix tile(std::min(height, rows.size()), cols);
  for (Index t = 0; t < rows.pieces(height); ++t) {
    read(rows.piece(t, height), tile);
    products.fold(tile, rows.piece(t, height).size());
  }
  return products;
}

// What the summaries of all row blocks may take together. A matrix so large that this leaves it few
// blocks has enough tasks within each.
constexpr double kSummaryBytes = 256e6;

// The fewest rows in a block, such that starting and merging its summary add about 2% to its work.
template <typename Summary>
Index shortest_block(Index pivots) {
  if (std::is_same_v<Summary, Triangle>) return std::max<Index>(32 * pivots, 1024);
  return pivots > kWidestInCache ? 8 * pivots : 1024;
}

// Folds every row into a Triangle or a Gram.
template <typename Summary>
Summary fold_rows(const Design& design, Index pivots) {
  const Index n = design.rows();
  const Index q = design.cols();
  constexpr bool kIsGram = std::is_same_v<Summary, Gram>;
  const Index height = kIsGram ? gram_tile_height(pivots, q) : tile_height(q);
  const double summary_bytes = 8.0 * q * (pivots + height);
  require_memory(summary_bytes);
  const Stage stage("factorising");
  const auto fewest_for_memory = static_cast<Index>(n * summary_bytes / kSummaryBytes);
  const RowBlocks blocks(n, std::max(shortest_block<Summary>(pivots), fewest_for_memory));
  // A tile of few columns takes about a microsecond, so only some of them read the clock.
  const Index tiles_a_checkpoint = q > 32 ? 1 : 16;
  const auto read = [&](Range rows, const PanelMatrix& tile) {
    copy_rows(design, rows, tile);
    if ((rows.begin / height + 1) % tiles_a_checkpoint != 0) return;
    checkpoint(1.0 * tiles_a_checkpoint * rows.size() / n);
  };
  return parallel_reduce(blocks.count(), (16.0 + pivots) * n * q, [&](Index b) {
    if constexpr (kIsGram) {
      return cross_product(pivots, q, blocks[b], height, read);
    } else {
      return householder(pivots, q, blocks[b], height, read);
    }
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
  for (Index j = 0; j < products.pivots(); ++j) {
    if (norms[j] == 0) products(j, j) = 1;
  }
  auto triangle = std::move(products).cholesky();
  if (!triangle) return std::nullopt;
  const double condition_estimate = triangle->condition_estimate(norms);
  if (condition_estimate > limit) return std::nullopt;
  for (Index j = 0; j < triangle->pivots(); ++j) {
    if (norms[j] == 0) triangle->entries()(j, j) = 0;
  }
  return Factor{std::move(*triangle), std::move(norms), condition_estimate, true};
}

// Whether a small sample of the rows is so ill-conditioned that a Gram pass would be wasted.
bool sample_is_ill_conditioned(const Design& design, Index pivots, double limit) {
  // Four rows a column, in runs that share cache lines, and only if that is a twelfth of all or
  // less.
  constexpr Index kRun = 8;
  const Index runs = std::max<Index>(pivots / 2, 32);
  if (design.rows() < 12 * runs * kRun) return false;
  const auto read = [&](Range rows, const PanelMatrix& tile) {
    parallel_pieces(rows, kRun, 16.0 * rows.size() * pivots, [&](Range run) {
      const Index top = design.rows() / runs * (run.begin / kRun);
      design.copy_tile({top, top + kRun}, {0, pivots}, tile, run.begin - rows.begin);
    });
  };
  const Index height = gram_tile_height(pivots, pivots);
  Gram sample = cross_product(pivots, pivots, {0, runs * kRun}, height, read);
  // A sample this small is worse conditioned than the whole, hence the margin.
  return !by_cholesky(std::move(sample), 8 * limit);
}

std::optional<Factor> try_cholesky(Design& design, Index pivots, double limit) {
  const double n = design.rows();
  const double p = pivots;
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
    Gram products = fold_rows<Gram>(design, pivots);
    if (!rescale(design, products.diagonal().cwiseSqrt())) return products;
  }
}

Factor factor(Design& design, Index pivots, double condition_limit) {
  if (condition_limit > 0) {
    if (auto result = try_cholesky(design, pivots, condition_limit)) return std::move(*result);
  }
  while (true) {
    Triangle triangle = fold_rows<Triangle>(design, pivots);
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
