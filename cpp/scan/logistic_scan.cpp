#include "scan/logistic_scan.hpp"

#include "matrix/carriers.hpp"
#include "ols/complete_cases.hpp"
#include "runtime/parallel.hpp"
#include "scan/logistic_lanes.hpp"
#include "scan/logistic_refit.hpp"
#include "scan/score_tails.hpp"

namespace lsq {
namespace {

// The normal tail is good within this many standard deviations (Dey et al. 2017).
constexpr double kNormalRange = 2;
// Up to this many carriers the score has too few values for a smooth tail.
constexpr Index kFewCarriers = 20;
// Up to this many, the saddlepoint counts the observed outcome in full, as enumeration does. Beyond
// them the continuous formula is kept, whose p-values are at their level and not under it.
constexpr Index kDiscreteCarriers = 100;
// Enumeration ignores that the covariates were fitted, which overstates the variance. It is used
// only where they leave this share of it.
constexpr double kEnumeratedShare = 0.8;
// Non-carriers share one normal term if they hold less than this share of the variance.
constexpr double kNormalShare = 0.05;
// Firth's whole fit costs as much as a hundred scores, so only one null variant in 1,000 gets it.
constexpr double kWholeFitP = 1e-3;
// A variance is found by subtraction, so below this share of the sum of squares it is rounding.
constexpr double kCollinearShare = 1e-10;
// The null model is fitted again to a variant's complete cases if its missing calls favour cases or
// controls by this many standard deviations, and that moves the log odds of the rest by this much.
constexpr double kSelectiveDeviations = 3;
constexpr double kSelectiveShift = 0.02;

// One column, in the units of u (matrix/carriers.hpp), and its score.
struct Variant {
  Index j;
  const Indices& missing;
  Coding coding;
  double mean;          // of u
  bool imputed;         // missing calls stay in, at the mean
  double score = 0;     // T
  double variance = 0;  // V
  Vector coefs{};       // of u on the covariates; empty once the null model has been fitted again
  Vector logits{};      // with `residual`, these cover all samples. They are made when needed.
  Vector residual{};
};

double probability(double logit) { return 1 / (1 + std::exp(-logit)); }

class LogisticScan {
 public:
  LogisticScan(const Matrix& x, const LogisticNull& null)
      : x_(x),
        null_(null),
        rank_(null.basis.cols()),
        mu_((1 + (-null.logits).array().exp()).inverse()),
        weights_(mu_.array() / (1 + null.logits.array().exp())),
        roots_(weights_.cwiseSqrt()),
        basis_(with_residuals()),
        total_weight_(weights_.sum()),
        total_cases_(std::lround(null.y.sum())),
        complete_(basis_, rank_),
        refit_(null.basis, roots_),
        columns_(x.coded_columns(weights_)),
        results_{{x.cols(), 1}, Vector::Constant(x.cols(), kNaN), Counts(x.cols())} {}

  LogisticResults run() && {
    const Stage stage("scanning");
    if (is_mixed()) {
      mixed_squares_.resize(x_.cols());
      x_.cross_observed(null_.mixed_factor, [&](Index j, const ObservedColumn& column) {
        mixed_squares_[j] = column.products.squaredNorm() / column.squares;
      });
    }
    results_.df.setZero();
    const Array2d weighted = basis_.array().colwise() * roots_.array();
    x_.cross_observed(weighted, [&](Index j, const ObservedColumn& column) {
      const ScanStatus status = test(j, column);
      if (status != ScanStatus::kOk) results_.set(j, 0, status);
    });
    return std::move(results_);
  }

 private:
  bool is_mixed() const { return null_.mixed_factor.size() > 0; }

  // [Q E], where E is the unit vector along the Pearson residuals, less their part in Q.
  Array2d with_residuals() {
    Array2d basis(x_.rows(), rank_ + 1);
    basis.leftCols(rank_) = null_.basis;
    Vector residuals = (null_.y - mu_).cwiseQuotient(roots_);
    for (const auto q : null_.basis.colwise()) residuals -= (1.0 * q).dot(residuals) * q;
    residual_norm_ = residuals.norm();
    basis.col(rank_) = residuals / residual_norm_;
    return basis;
  }

  ScanStatus test(Index j, const ObservedColumn& column) {
    double lost_cases = 0, lost_mu = 0, lost_weight = 0;
    for (const Index i : column.missing) {
      lost_cases += null_.y[i];
      lost_mu += mu_[i];
      lost_weight += weights_[i];
    }
    const Index rows = x_.rows() - std::ssize(column.missing);
    const Index cases = total_cases_ - std::lround(lost_cases);
    const double excess = std::abs(lost_cases - lost_mu);
    const double kept_weight = total_weight_ - lost_weight;
    const bool selective =
        excess > kSelectiveShift * kept_weight &&
        excess > kSelectiveDeviations * std::sqrt(lost_weight * kept_weight / total_weight_);
    const bool imputed = is_mixed() && !selective;
    results_.mean[j] = column.mean;
    results_.rows[j] = imputed ? x_.rows() : rows;
    results_.cases[j] = imputed ? total_cases_ : cases;
    if (rows == 0) return ScanStatus::kAllMissing;
    if (column.squares == 0) return ScanStatus::kConstant;
    if (cases == 0 || cases == rows || results_.rows[j] < rank_ + 2) return ScanStatus::kTooFew;

    const Coding coding = columns_->coding(j);
    Variant v{j, column.missing, coding, (column.mean - coding.base) / coding.step, imputed};
    const double unit = coding.step * column.unit;
    const Vector products = column.products / unit;
    // Σ w(u − ū)², where Σ w(u − ū) is the product with the first column of Q.
    const double weighted_sum = products[0] * roots_[0] / basis_(0, 0);
    const double squares =
        coding.weighted_squares - v.mean * (2 * weighted_sum + v.mean * kept_weight);
    v.coefs = products.head(rank_);
    v.score = products[rank_] * residual_norm_;
    v.variance = squares - v.coefs.squaredNorm();
    double ratio = null_.variance_ratio;
    if (is_mixed()) ratio = mixed_squares_[j] * (column.squares / unit / unit) / v.variance;
    if (!column.missing.empty() && !imputed) {
      if (const auto triangle = selective ? std::nullopt : complete_.without(column.missing)) {
        const Vector along = triangle->solve_transposed(v.coefs);
        for (Index k = 0; k < rank_; ++k)
          v.score -= along[k] * triangle->entries()(k, rank_) * residual_norm_;
        v.variance = squares - along.squaredNorm();
        v.coefs = triangle->solve(along);
      } else {
        refit_null(v);
      }
    }
    if (!(v.variance > kCollinearShare * coding.weighted_squares && ratio > 0))
      return ScanStatus::kCollinear;
    finish(v, ratio);
    return ScanStatus::kOk;
  }

  // The random effects leave the share `ratio` of a variant's effect, and of its score's variance.
  void finish(Variant& v, double ratio) {
    const double inflation = ratio * null_.inflation;  // the true variance of the score, over V
    const double score = v.score / std::sqrt(inflation);
    const double z = score / std::sqrt(v.variance);
    const bool in_tail = std::abs(z) >= kNormalRange;
    const bool unexplained = v.variance >= kEnumeratedShare * v.coding.weighted_squares;
    const bool few = unexplained && v.coding.carriers <= kFewCarriers;
    // Non-carriers hold a share of the variance that is about the carriers' share of the samples.
    const bool rare = in_tail && v.coefs.size() > 0 && v.coding.carriers < kNormalShare * x_.rows();
    const Carriers carriers = few || rare ? columns_->carriers(v.j, v.coding) : Carriers();
    std::optional<double> log_p = few ? enumerate(v, carriers, inflation) : std::nullopt;

    double beta = v.score / v.variance;
    double se = std::sqrt(inflation / v.variance);
    if (in_tail) {
      Vector logits, residual;
      double other_variance = rare ? among_carriers(v, carriers, logits, residual) : kInfinity;
      const bool whole = other_variance > kNormalShare * v.variance;
      if (whole) expand(v);
      ScoreDistribution tails(whole ? v.logits : logits, whole ? v.residual : residual,
                              whole ? 0 : other_variance);
      const bool discrete =
          v.coding.carriers <= kDiscreteCarriers ||
          (unexplained && tails.carrier_weight() <= kDiscreteCarriers * total_weight_ / x_.rows());
      if (!log_p) log_p = tails.log_p(score, discrete);
      // Scaling up can carry a score past the end of its range. A normal tail is the limit.
      if (inflation < 1 && *log_p <= std::log(kWholeFitP))
        log_p = std::max(*log_p, tails.log_p(v.score, discrete) / inflation);
      beta = tails.firth_estimate(v.score);
      if (*log_p <= std::log(kWholeFitP)) beta = whole_firth(v, beta);
      if (*log_p < -M_LN2) se = kNaN;
    }
    results_.log_p[v.j] = log_p.value_or(log_normal_tail(std::abs(z)) + M_LN2);
    results_.set(v.j, 0, ScanStatus::kOk, beta / ratio / v.coding.step,
                 se / ratio / std::abs(v.coding.step));
  }

  // The observed outcome always counts, so a variance below V leaves the score as it is.
  std::optional<double> enumerate(const Variant& v, const Carriers& carriers,
                                  double inflation) const {
    std::vector<double> logits;
    double score = 0;
    for (const Index i : carriers.rows) {
      const double u = carriers.u[logits.size()];
      logits.push_back(v.coefs.size() > 0 ? null_.logits[i] : v.logits[i]);
      score += u * (null_.y[i] - probability(logits.back()));
    }
    return enumerated_log_p(logits, carriers.u, score / std::sqrt(std::max(inflation, 1.0)));
  }

  // Sets the carriers' logits and g̃, and returns the variance that the other samples add.
  double among_carriers(const Variant& v, const Carriers& carriers, Vector& logits,
                        Vector& residual) const {
    logits = in_strips(null_.logits(carriers.rows), kAbsentLogit);
    residual = Vector::Zero(logits.size());
    double rest = v.variance;
    for (Index k = 0; k < std::ssize(carriers.rows); ++k) {
      const Index i = carriers.rows[k];
      residual[k] = carriers.u[k] - v.mean - refit_.combination(i, v.coefs);
      rest -= weights_[i] * residual[k] * residual[k];
    }
    return std::max(rest, 0.0);
  }

  // Sets `logits`, and `residual` to u − ū.
  void read(Variant& v) const {
    const Index n = x_.rows();
    v.logits = in_strips(null_.logits, kAbsentLogit);
    v.residual.resize(v.logits.size());
    v.residual.tail(v.logits.size() - n).setZero();
    x_.visit_dense_columns({&v.j, 1}, [&](Index, const double* values) {
      const Eigen::Map<const Eigen::ArrayXd> column(values, n);
      v.residual.head(n) = (column - v.coding.base) * (1 / v.coding.step) - v.mean;
    });
    for (const Index i : v.missing) {
      v.residual[i] = 0;
      if (!v.imputed) v.logits[i] = kAbsentLogit;
    }
  }

  // A sample that is left out has a residual of 0, so that no tilt brings it back.
  static void clear_absent(Variant& v) {
    for (const Index i : v.missing) {
      if (!v.imputed) v.residual[i] = 0;
    }
  }

  void expand(Variant& v) const {
    if (v.logits.size() > 0) return;
    read(v);
    refit_.subtract(v.coefs, v.residual);
    clear_absent(v);
  }

  Vector outcomes(const Variant& v) const {
    Vector y = in_strips(null_.y, 0);
    if (!v.imputed) y(v.missing).setZero();
    return y;
  }

  void refit_null(Variant& v) const {
    read(v);
    const Vector y = outcomes(v);
    v.variance = refit_.refit_and_project(v.logits, y, v.residual);
    v.coefs.resize(0);
    clear_absent(v);
    Lanes score{};
    for (Index i = 0; i < y.size(); i += kStripSamples) {
      Strip errors = Strip::read(&y[i]);
      errors.add(-1, Logistic(Strip::read(&v.logits[i])).p);
      score += errors.dot(Strip::read(&v.residual[i]));
    }
    v.score = sum_lanes(score);
  }

  double whole_firth(Variant& v, double start) const {
    expand(v);
    const double norm = std::sqrt(v.variance);
    const auto found = refit_.firth(v.logits, outcomes(v), v.residual / norm, start * norm);
    return found ? *found / norm : start;
  }

  const Matrix& x_;
  const LogisticNull& null_;
  Index rank_;
  Vector mu_, weights_, roots_;
  double residual_norm_ = 0;
  Array2d basis_;
  double total_weight_;
  Index total_cases_;
  CompleteCases complete_;
  LogisticRefit refit_;
  std::unique_ptr<CodedColumns> columns_;
  Vector mixed_squares_;  // ‖F'g‖², over the column's own sum of squares
  LogisticResults results_;
};

}  // namespace

LogisticResults logistic_scan(const Matrix& x, const LogisticNull& null) {
  const Index n = x.rows();
  if (null.y.size() != n || null.logits.size() != n || null.basis.rows() != n ||
      null.basis.cols() == 0 || (null.mixed_factor.size() > 0 && null.mixed_factor.rows() != n)) {
    throw std::invalid_argument("the null model does not match the samples");
  }
  return LogisticScan(x, null).run();
}

}  // namespace lsq
