#include "scan/linear_scan.hpp"

#include "genotypes/packed_products.hpp"
#include "matrix/columns.hpp"
#include "matrix/moments.hpp"
#include "ols/complete_cases.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A sum of squares that falls below this share of what it was subtracted from has lost digits.
constexpr double kSmallestShare = 1e-5;
// Q and E carry the rounding of the projection that made them.
constexpr double kBasisPrecision = 1e-11;

// A column about its mean, with zeros where it is missing, times `unit`.
struct ColumnSums {
  double mean;
  double unit;
  double squares;
  Vector products;  // with [Q E]
  Indices missing;
};

class LinearScan {
 public:
  LinearScan(const Matrix& x, double precision, const Array2d& basis, Index rank)
      : results(x.cols(), basis.cols() - rank),
        x_(x),
        precision_(precision),
        basis_(basis),
        covariates_(basis.middleCols(1, rank - 1)),
        rank_(rank),
        cases_(basis, rank) {}

  ScanResults results;

  void finish(Index j, const ColumnSums& column) {
    const Index rows = x_.rows() - std::ssize(column.missing), traits = basis_.cols() - rank_;
    results.mean[j] = column.mean;
    results.rows[j] = rows;
    results.df[j] = rows - rank_ - 1;
    const double rounding = precision_ * column.mean * column.unit;
    if (!(column.squares > rows * rounding * rounding)) {
      for (Index t = 0; t < traits; ++t)
        results.set(j, t, rows == 0 ? ScanStatus::kAllMissing : ScanStatus::kConstant);
      return;
    }
    std::optional<Triangle> triangle;
    Vector along;
    if (!column.missing.empty() && (triangle = cases_.without(column.missing)))
      along = triangle->solve_transposed(column.products.head(rank_));
    const double xx = column.squares -
                      (triangle ? along.squaredNorm() : column.products.head(rank_).squaredNorm());
    const bool accurate =
        (triangle || column.missing.empty()) && results.df[j] > 0 &&
        xx > std::max(kSmallestShare * column.squares, 64 * rows * rounding * rounding);
    for (Index t = 0; t < traits; ++t) {
      double xy = column.products[rank_ + t];
      for (Index k = 0; triangle && k < rank_; ++k)
        xy -= along[k] * triangle->entries()(k, rank_ + t);
      const double rss = (triangle ? triangle->rss()[t] : 1.0) - xy * xy / xx;
      if (accurate && rss > kSmallestShare) {
        results.set(j, t, ScanStatus::kOk, xy / xx * column.unit,
                    std::sqrt(rss / results.df[j] / xx) * column.unit);
      } else {
        fit_alone(j, t, column.missing);
      }
    }
  }

 private:
  void fit_alone(Index j, Index trait, const Indices& missing) {
    Array2d extra(x_.rows(), 2);
    x_.visit_dense_columns({&j, 1}, [&](Index, const double* values) {
      std::copy_n(values, x_.rows(), extra.data());
    });
    for (const Index i : missing) extra(i, 0) = kNaN;
    extra.col(1) = basis_.col(rank_ + trait);
    Vector precision = Vector::Constant(rank_ + 2, kBasisPrecision);
    precision[0] = 0, precision[rank_] = precision_;
    const Ols fit = *ols_on_complete_cases(covariates_, true, {}, extra, precision);
    const Index df = results.df[j] = results.rows[j] - std::ssize(fit.kept);
    if (df == 0) return results.set(j, trait, ScanStatus::kTooFew);
    if (fit.kept.back() != rank_) return results.set(j, trait, ScanStatus::kCollinear);
    if (fit.perfect) return results.set(j, trait, ScanStatus::kPerfect, fit.params[rank_], 0);
    results.set(j, trait, ScanStatus::kOk, fit.params[rank_],
                fit.unit_se[rank_] * fit.residual_norm / std::sqrt(df));
  }

  const Matrix& x_;
  double precision_;
  const Array2d& basis_;
  Array2d covariates_;
  Index rank_;
  CompleteCases cases_;
};

void scan_packed(const PackedMatrix& g, const PackedProduct& product, Range block,
                 LinearScan& scan) {
  const RowMajor observed = product.observed(indices(block));
  ColumnSums column{};
  for (Index j = block.begin; j < block.end; ++j) {
    const CallCounts counts = g.counts(j);
    column.mean = counts.sum() / counts.observed(), column.unit = 1,
    column.squares = counts.squares();
    column.missing.clear();
    if (counts.missing > 0) g.missing_rows(j, column.missing);
    column.products = observed.row(j - block.begin).transpose() -
                      column.mean * (product.column_sums() - product.row_sum(column.missing));
    scan.finish(j, column);
  }
}

// One column at a time, for those with missing calls or of an extreme size.
void scan_columns(const Matrix& x, const Array2d& basis, const Indices& chosen, LinearScan& scan) {
  const Index n = x.rows(), count = std::ssize(chosen);
  Array2d centred(n, count);
  std::vector<ColumnSums> columns(count);
  x.visit_dense_columns(chosen, [&](Index c, const double* values) {
    ColumnSums& column = columns[c];
    auto out = centred.col(c);
    const double first = fill_gaps(values, out.data(), n, true, column.missing);
    const double offset = out.sum() / (n - std::ssize(column.missing));
    out.array() -= offset;
    for (const Index i : column.missing) out[i] = 0;
    column.mean = first + offset, column.unit = 1, column.squares = dot(out.data(), out.data(), n);
    if (safely_squared(std::sqrt(column.squares))) return;
    out *= column.unit = unit_scale(out.cwiseAbs().maxCoeff());
    column.squares = dot(out.data(), out.data(), n);
  });
  const Array2d products = column_dots(pointers_to(basis), pointers_to(centred), n);
  for (Index c = 0; c < count; ++c) {
    columns[c].products = products.col(c);
    scan.finish(chosen[c], columns[c]);
  }
}

// A tile at a time, about each column's first entry. Only the constant in Q sees that shift.
void scan_tiles(const Design& shifted, const Array2d& basis, const PanelMatrix& basis_panels,
                Range block, LinearScan& scan) {
  const Range all{0, shifted.rows()}, panels{0, block.pieces(kLanes)};
  const PanelMatrix tile(std::min(kTileRows, all.size()), block.size());
  const PanelMatrix products = PanelMatrix::zeros(basis.cols(), block.size()),
                    squares = PanelMatrix::zeros(1, block.size());
  for (Index t = 0; t < all.pieces(kTileRows); ++t) {
    const Range rows = all.piece(t, kTileRows);
    shifted.copy_tile(rows, block, tile);
    for (Index h = 0; h < panels.end; ++h)
      *squares.panel(h) += panel_squares(tile.panel(h), rows.size());
    add_cross_product(basis_panels, rows, tile, panels.end, products);
  }
  ColumnSums column{0, 1, 0, Vector(basis.cols()), {}};
  Indices rest;
  for (Index c = 0; c < block.size(); ++c) {
    const Index j = block.begin + c;
    column.squares = squares(0, c) - products(0, c) * products(0, c);
    if (!(safely_squared(std::sqrt(squares(0, c))) && column.squares > 0.01 * squares(0, c))) {
      rest.push_back(j);
      continue;
    }
    column.mean = shifted.shift[j] + products(0, c) * basis(0, 0);
    for (Index k = 0; k < basis.cols(); ++k) column.products[k] = k == 0 ? 0.0 : products(k, c);
    scan.finish(j, column);
  }
  if (!rest.empty()) scan_columns(*shifted.blocks()[0], basis, rest, scan);
}

}  // namespace

ScanResults::ScanResults(Index columns, Index traits)
    : mean(columns),
      rows(columns),
      df(columns),
      beta(checked_array(columns, traits)),
      se(checked_array(columns, traits)),
      status(columns, traits) {}

void ScanResults::set(Index j, Index trait, ScanStatus outcome, double estimate, double error) {
  status(j, trait) = static_cast<std::int8_t>(outcome);
  beta(j, trait) = estimate;
  se(j, trait) = error;
}

ScanResults linear_scan(const Matrix& x, double x_precision, const Array2d& basis, Index rank) {
  const Stage stage("scanning");
  LinearScan scan(x, x_precision, basis, rank);
  const auto in_blocks = [&](Index width, FunctionRef<void(Range)> scan_block) {
    parallel_pieces({0, x.cols()}, width, (16.0 + 2 * basis.cols()) * x.rows() * x.cols(),
                    [&](Range block) {
                      scan_block(block);
                      checkpoint(1.0 * block.size() / x.cols());
                    });
  };
  if (const auto* packed = dynamic_cast<const PackedMatrix*>(&x)) {
    const PackedProduct product(*packed, basis);
    in_blocks(PackedProduct::kBlock,
              [&](Range block) { scan_packed(*packed, product, block, scan); });
  } else {
    Design shifted({&x}, false);
    shifted.shift = Vector::NullaryExpr(x.cols(), [&](Index j) { return x.entry(0, j); });
    const PanelMatrix basis_panels = PanelMatrix::from(basis);
    in_blocks(std::clamp<Index>(4'000'000 / x.rows(), kLanes, 8 * kGroupColumns),
              [&](Range block) { scan_tiles(shifted, basis, basis_panels, block, scan); });
  }
  return std::move(scan.results);
}

}  // namespace lsq
