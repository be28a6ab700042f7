#include "scan/linear_scan.hpp"

#include "matrix/columns.hpp"
#include "matrix/moments.hpp"
#include "matrix/packed_products.hpp"
#include "qr/complete_cases.hpp"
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
    Vector along = column.products.head(rank_);
    if (!column.missing.empty() && (triangle = cases_.without(column.missing)))
      along = triangle->solve_transposed(along);
    const double xx = column.squares - along.squaredNorm();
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

void scan_dense(const Matrix& x, const Array2d& basis, Range block, LinearScan& scan) {
  const Index n = x.rows();
  Array2d centred(n, block.size());
  std::vector<ColumnSums> columns(block.size());
  x.visit_dense_columns(indices(block), [&](Index c, const double* values) {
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
  for (Index c = 0; c < block.size(); ++c) {
    columns[c].products = products.col(c);
    scan.finish(block.begin + c, columns[c]);
  }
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
  const auto* packed = dynamic_cast<const PackedMatrix*>(&x);
  std::optional<PackedProduct> product;
  if (packed) product.emplace(*packed, basis);
  const Index width =
      packed ? PackedProduct::kBlock : std::clamp<Index>(4'000'000 / x.rows(), 1, 32);
  parallel_pieces({0, x.cols()}, width, 4.0 * x.cols() * basis.size(), [&](Range block) {
    packed ? scan_packed(*packed, *product, block, scan) : scan_dense(x, basis, block, scan);
    checkpoint(1.0 * block.size() / x.cols());
  });
  return std::move(scan.results);
}

}  // namespace lsq
