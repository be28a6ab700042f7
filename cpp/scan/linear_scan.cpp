#include "scan/linear_scan.hpp"

#include "ols/complete_cases.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A sum of squares that falls below this share of what it was subtracted from has lost digits.
constexpr double kSmallestShare = 1e-5;
// Q and E carry the rounding of the projection that made them.
constexpr double kBasisPrecision = 1e-11;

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

  // Solves from the sums where that keeps the digits, and fits the column on its own where not.
  void finish(Index j, const ObservedColumn& column) {
    const Index rows = x_.rows() - std::ssize(column.missing);
    const Index traits = basis_.cols() - rank_;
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
    Vector along;  // the coordinates of the column in the covariates of its complete cases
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
    precision[0] = 0;
    precision[rank_] = precision_;
    const Ols fit = *ols_on_complete_cases(covariates_, true, {}, extra, precision);
    const Index df = results.rows[j] - std::ssize(fit.kept);
    results.df[j] = df;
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
  x.cross_observed(basis, [&](Index j, const ObservedColumn& column) { scan.finish(j, column); });
  return std::move(scan.results);
}

}  // namespace lsq
