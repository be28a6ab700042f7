// One regression per column: y on the covariates and that column, on its complete cases.
//
// With the covariates orthogonalised once, a column needs only its products with [Q E], where E
// holds the traits' unit residuals. Missing calls subtract their rows from the cross-product.
#pragma once

#include "scan/trait_gaps.hpp"

namespace lsq {

// The order is that of STATUSES in python/lsq/genomics/null_model.py.
enum class ScanStatus : std::int8_t { kOk, kAllMissing, kConstant, kCollinear, kTooFew, kPerfect };

// One row per column of X, and one column per trait where it depends on the trait.
struct ScanResults {
  Vector mean;
  Counts rows;
  Counts df;
  Array2d beta;
  Array2d se;
  Eigen::Matrix<std::int8_t, Eigen::Dynamic, Eigen::Dynamic> status;

  ScanResults(Index columns, Index traits);
  void set(Index j, Index trait, ScanStatus outcome, double estimate = kNaN, double error = kNaN);
};

// `basis` is [Q E], and the first column of Q is constant. Estimates are for the unit residuals. A
// NaN in a dense X is a missing call, and infinity throws NonFinite.
ScanResults linear_scan(const Matrix& x, double x_precision, const Array2d& basis, Index rank);

// The same for traits that lack different rows, with the results of each gap's traits in turn.
std::vector<ScanResults> linear_scan_with_gaps(const Matrix& x, double x_precision,
                                               const Array2d& basis, Index rank,
                                               const std::vector<TraitGap>& gaps);

}  // namespace lsq
