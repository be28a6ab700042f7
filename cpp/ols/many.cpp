#include "ols/many.hpp"

#include "matrix/columns.hpp"
#include "matrix/products.hpp"
#include "ols/complete_cases.hpp"
#include "ols/ols.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Residuals under this share of the response lose digits in working precision.
constexpr double kSmallestResidual = 1e-5;
// Residuals under this share of the unshifted response may be its rounding, which `ols` decides.
constexpr double kNearlyPerfect = 64 * kEpsilon;
// Responses that one task takes through the basis: more reuse each row of it in the cache, and
// fewer make more tasks.
constexpr Index kFewestInBatch = 8, kMostInBatch = 32;
// The entries of a batch, which bounds the memory of a thread at 32 MB.
constexpr Index kMostBatchEntries = 4'000'000;

// Responses ready for the products: shifted, weighted, and zero where missing.
struct Batch {
  Array2d values;
  Vector shift;
  Vector norms;
  std::vector<Indices> missing;
};

class ManySolver {
 public:
  ManySolver(const SharedDesign& shared, const Matrix& responses)
      : shared_(shared),
        responses_(responses),
        basis_(pointers_to(shared.q)),
        cases_(shared.q, shared.q.cols()),
        from_effects_(shared.to_params.transpose()),
        directions_(PanelMatrix::from(from_effects_)),
        complete_se_(shared.to_params.rowwise().stableNorm()),
        root_weights_(Vector::Ones(responses.rows())) {
    if (const auto w = shared.design.weights(); !w.empty()) {
      root_weights_ = Vector::Map(w.data(), std::ssize(w)).cwiseSqrt();
    }
    root_weights_norm_ = root_weights_.norm();
    const Index p = shared.to_params.rows(), m = responses.cols();
    fits_ = {checked_array(m, p), checked_array(m, p), Vector(m),
             Counts(m),           Counts(m),           Counts::Zero(m)};
  }

  void solve(Range columns) {
    const Index n = responses_.rows();
    Batch batch = read(columns);
    Array2d effects = column_dots(basis_, pointers_to(batch.values), n);
    auto params = fits_.params.middleRows(columns.begin, columns.size());
    auto unit_se = fits_.unit_se.middleRows(columns.begin, columns.size());
    unit_se.rowwise() = complete_se_.transpose();
    std::vector<bool> downdated(columns.size(), true);
    for (Index c = 0; c < columns.size(); ++c) {
      if (batch.missing[c].empty()) continue;
      const auto triangle = cases_.without(batch.missing[c]);
      downdated[c] = triangle.has_value();
      if (!triangle) continue;
      effects.col(c) = triangle->solve(triangle->solve_transposed(effects.col(c)));
      unit_se.row(c) = standard_errors(*triangle);
    }
    add_combinations(basis_, -effects, batch.values);
    const Array2d by_response = effects.transpose();
    params.setZero();
    add_combinations_serially(pointers_to(by_response), from_effects_, params);
    params.col(0) += batch.shift;
    for (Index c = 0; c < columns.size(); ++c) {
      const Index j = columns.begin + c;
      auto residuals = batch.values.col(c);
      for (const Index i : batch.missing[c]) residuals[i] = 0;
      const double rss = dot(residuals.data(), residuals.data(), n);
      const double norm = batch.norms[c];
      fits_.rows[j] = n - std::ssize(batch.missing[c]);
      record_variance(j, rss, shared_.q.cols());
      const double offset = std::abs(batch.shift[c]) * root_weights_norm_;
      const double floor = std::max(kSmallestResidual * norm, kNearlyPerfect * (norm + offset));
      const bool constant = norm == 0 && residuals.isZero(0);
      if (!downdated[c] || !(constant || std::sqrt(rss) > floor)) solve_alone(j);
    }
  }

  ManyFits& fits() { return fits_; }

 private:
  Batch read(Range columns) const {
    const Index n = responses_.rows();
    Batch batch{Array2d(n, columns.size()), Vector(columns.size()), Vector(columns.size()),
                std::vector<Indices>(columns.size())};
    responses_.visit_dense_columns(indices(columns), [&](Index c, const double* y) {
      auto column = batch.values.col(c);
      batch.shift[c] = fill_gaps(y, column.data(), n, shared_.design.intercept(), batch.missing[c]);
      if (!shared_.design.weights().empty()) column.array() *= root_weights_.array();
      batch.norms[c] = std::sqrt(dot(column.data(), column.data(), n));
    });
    return batch;
  }

  void record_variance(Index j, double rss, Index rank) {
    fits_.df[j] = fits_.rows[j] - rank;
    fits_.sigma2[j] = fits_.df[j] > 0 ? rss / fits_.df[j] : kNaN;
  }

  Vector standard_errors(const Triangle& triangle) const {
    const PanelMatrix roots(directions_.rows(), directions_.cols());
    const Range panels{0, roots.panels()};
    std::copy_n(directions_.panel(0), panels.size() * roots.stride(), roots.panel(0));
    for (Index g = 0; g < panels.pieces(kGroup); ++g) {
      triangle.solve_transposed(roots, panels.piece(g, kGroup));
    }
    return column_squares(roots, roots.rows()).cwiseSqrt();
  }

  void solve_alone(Index j) {
    const Design& design = shared_.design;
    std::call_once(copied_, [&] { x_ = materialize(*design.blocks()[0]); });
    Array2d y(design.rows(), 1);
    responses_.visit_dense_columns(
        {&j, 1}, [&](Index, const double* values) { std::copy_n(values, y.size(), y.data()); });
    Vector precision(shared_.precision.size() + 1);
    precision << shared_.precision, kEpsilon;
    fits_.alone[j] = 1;
    const auto fit = ols_on_complete_cases(x_, design.intercept(), design.weights(), y, precision);
    const Vector unknown = Vector::Constant(fits_.params.cols(), kNaN);
    fits_.params.row(j) = fit ? fit->params : unknown;
    fits_.unit_se.row(j) = fit ? fit->unit_se : unknown;
    record_variance(j, !fit || fit->perfect ? 0 : fit->residual_norm * fit->residual_norm,
                    fit ? std::ssize(fit->kept) : 0);
  }

  const SharedDesign& shared_;
  const Matrix& responses_;
  ColumnPointers basis_;
  CompleteCases cases_;
  Array2d from_effects_;
  PanelMatrix directions_;
  Vector complete_se_;
  Vector root_weights_;
  double root_weights_norm_ = 0;
  std::once_flag copied_;
  Array2d x_;
  ManyFits fits_;
};

}  // namespace

std::pair<double, double> ManyFits::extreme_sizes() const {
  Vector sizes = Vector::Zero(params.rows());
  parallel_pieces({0, params.rows()}, 512, 40.0 * params.size(), [&](Range responses) {
    for (Index k = 0; k < params.cols(); ++k) {
      for (Index j = responses.begin; j < responses.end; ++j) {
        if (unit_se(j, k) > 0)
          sizes[j] = std::max(sizes[j], std::abs(params(j, k)) / unit_se(j, k));
      }
    }
  });
  double least = 1, greatest = 1;
  for (const double size : sizes) {
    if (size > 0) least = std::min(least, size);
    greatest = std::max(greatest, size);
  }
  return {least, greatest};
}

ManyFits ols_many(const SharedDesign& shared, const Matrix& responses) {
  const Stage stage("fitting responses");
  ManySolver solver(shared, responses);
  const Index m = responses.cols();
  const Index wanted = std::clamp(m / 256 / 4 * 4, kFewestInBatch, kMostInBatch);
  const Index width =
      std::clamp<Index>(std::min(kMostBatchEntries / responses.rows(), m / 4), 1, wanted);
  parallel_pieces({0, m}, width, m * (8.0 * responses.rows() + 6.0 * shared.q.size()),
                  [&](Range columns) {
                    solver.solve(columns);
                    checkpoint(1.0 * columns.size() / m);
                  });
  return std::move(solver.fits());
}

}  // namespace lsq
