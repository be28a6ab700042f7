#include "scan/linear_scan.hpp"

#include "matrix/columns.hpp"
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
  LinearScan(const Matrix& x, double precision, const Array2d& basis, Index rank,
             std::span<const TraitGap> gaps)
      : x_(x),
        precision_(precision),
        basis_(basis),
        covariates_(basis.middleCols(1, rank - 1)),
        rank_(rank),
        cases_(basis, rank),
        gaps_(gaps) {
    Index first = rank;
    for (const TraitGap& gap : gaps) {
      results.emplace_back(x.cols(), gap.traits);
      first_traits_.push_back(std::exchange(first, first + gap.traits));
    }
  }

  std::vector<ScanResults> results;  // for each gap

  // For traits that have every row.
  void finish(Index j, const ObservedColumn& column) {
    const Index traits = basis_.cols() - rank_;
    KeptColumn kept{x_.rows() - std::ssize(column.missing),
                    column.mean,
                    column.squares,
                    {kNaN, column.products.tail(traits), Vector::Ones(traits)}};
    ResidualProducts& residuals = kept.residuals;
    if (column.missing.empty()) {
      residuals.xx = column.squares - column.products.head(rank_).squaredNorm();
    } else if (const auto triangle = without_missing(column)) {
      // The coordinates of the column in the covariates of its complete cases.
      const Vector along = triangle->solve_transposed(column.products.head(rank_));
      residuals.xx = column.squares - along.squaredNorm();
      residuals.yy = triangle->rss();
      for (Index t = 0; t < traits; ++t) {
        for (Index k = 0; k < rank_; ++k)
          residuals.xy[t] -= along[k] * triangle->entries()(k, rank_ + t);
      }
    }
    test(j, column, 0, kept);
  }

  void finish(Index j, const ObservedColumn& column, const TraitGaps& sums) {
    const Index traits = basis_.cols() - rank_;
    RowMajor gram = RowMajor::Identity(rank_, basis_.cols());
    Vector squares = Vector::Ones(traits);
    if (const auto triangle = without_missing(column)) {
      const Array2d factor = triangle->entries().to_array();
      gram = factor.leftCols(rank_).transpose().lazyProduct(factor);
      squares = triangle->rss() + factor.rightCols(traits).colwise().squaredNorm().transpose();
    } else if (!column.missing.empty()) {
      gram.setConstant(kNaN);
    }
    sums.visit(j, column, gram, squares, [&](Index g, const KeptColumn& kept) {
      test(j, column, g, std::isnan(kept.squares) ? recounted(j, column, g, kept) : kept);
    });
  }

 private:
  std::optional<Triangle> without_missing(const ObservedColumn& column) const {
    if (column.missing.empty() || column.squares == 0) return std::nullopt;
    return cases_.without(column.missing);
  }

  // Solves from the sums where that keeps the digits, and fits the column on its own where not.
  void test(Index j, const ObservedColumn& column, Index g, const KeptColumn& kept) {
    ScanResults& out = results[g];
    out.mean[j] = kept.mean;
    out.rows[j] = kept.rows;
    out.df[j] = kept.rows - rank_ - 1;
    const double rounding = precision_ * kept.mean * column.unit;
    const double noise = kept.rows * rounding * rounding;
    if (!(kept.squares > noise)) {
      for (Index t = 0; t < gaps_[g].traits; ++t)
        out.set(j, t, kept.rows == 0 ? ScanStatus::kAllMissing : ScanStatus::kConstant);
      return;
    }
    const auto& [xx, xy, yy] = kept.residuals;
    const bool accurate =
        out.df[j] > 0 && xx > std::max(kSmallestShare * column.squares, 64 * noise);
    for (Index t = 0; t < gaps_[g].traits; ++t) {
      const double rss = yy[t] - xy[t] * xy[t] / xx;
      if (accurate && rss > kSmallestShare) {
        out.set(j, t, ScanStatus::kOk, xy[t] / xx * column.unit,
                std::sqrt(rss / out.df[j] / xx) * column.unit);
      } else {
        fit_alone(j, column, g, t);
      }
    }
  }

  // Column j, with NaN where it is missing and in the gap.
  Vector read(Index j, const ObservedColumn& column, Index g) const {
    Vector values(x_.rows());
    x_.visit_dense_columns({&j, 1}, [&](Index, const double* source) {
      std::copy_n(source, x_.rows(), values.data());
    });
    values(column.missing).setConstant(kNaN);
    values(gaps_[g].rows).setConstant(kNaN);
    return values;
  }

  // With the mean and the sum of squares from the column itself, as when it varies only in the gap.
  KeptColumn recounted(Index j, const ObservedColumn& column, Index g, KeptColumn kept) const {
    if (kept.rows == 0) return kept;
    kept.mean = column.mean;
    kept.squares = 0;
    if (column.squares == 0) return kept;
    const Vector values = read(j, column, g);
    Vector shifted(x_.rows());
    Indices absent;
    const double first = fill_gaps(values.data(), shifted.data(), x_.rows(), true, absent);
    const double offset = shifted.sum() / kept.rows;
    shifted.array() -= offset;
    shifted(absent).setZero();
    kept.mean = first + offset;
    kept.squares = (shifted * column.unit).squaredNorm();
    return kept;
  }

  void fit_alone(Index j, const ObservedColumn& column, Index g, Index trait) {
    ScanResults& out = results[g];
    Array2d extra(x_.rows(), 2);
    extra.col(0) = read(j, column, g);
    extra.col(1) = basis_.col(first_traits_[g] + trait);
    Vector precision = Vector::Constant(rank_ + 2, kBasisPrecision);
    precision[0] = 0;
    precision[rank_] = precision_;
    const Ols fit = *ols_on_complete_cases(covariates_, true, {}, extra, precision);
    const Index df = out.rows[j] - std::ssize(fit.kept);
    out.df[j] = df;
    if (df == 0) return out.set(j, trait, ScanStatus::kTooFew);
    if (fit.kept.back() != rank_) return out.set(j, trait, ScanStatus::kCollinear);
    if (fit.perfect) return out.set(j, trait, ScanStatus::kPerfect, fit.params[rank_], 0);
    out.set(j, trait, ScanStatus::kOk, fit.params[rank_],
            fit.unit_se[rank_] * fit.residual_norm / std::sqrt(df));
  }

  const Matrix& x_;
  double precision_;
  const Array2d& basis_;
  Array2d covariates_;
  Index rank_;
  CompleteCases cases_;
  std::span<const TraitGap> gaps_;
  Indices first_traits_;  // the column of the basis at which each gap's traits start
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
  const TraitGap none{basis.cols() - rank, {}, nullptr};
  LinearScan scan(x, x_precision, basis, rank, {&none, 1});
  x.cross_observed(basis, [&](Index j, const ObservedColumn& column) { scan.finish(j, column); });
  return std::move(scan.results[0]);
}

std::vector<ScanResults> linear_scan_with_gaps(const Matrix& x, double x_precision,
                                               const Array2d& basis, Index rank,
                                               const std::vector<TraitGap>& gaps) {
  const TraitGaps sums(x.cols(), basis, rank, gaps);
  const Stage stage("scanning");
  LinearScan scan(x, x_precision, basis, rank, gaps);
  x.cross_observed(basis,
                   [&](Index j, const ObservedColumn& column) { scan.finish(j, column, sums); });
  return std::move(scan.results);
}

}  // namespace lsq
