#include "qr/many.hpp"

#include "matrix/columns.hpp"
#include "matrix/dense.hpp"
#include "matrix/products.hpp"
#include "qr/complete_cases.hpp"
#include "qr/ols.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Residuals under this share of the response lose digits in working precision.
constexpr double kSmallestResidual = 1e-5;

// Responses ready for the products: shifted, weighted, and zero where missing.
struct Batch {
  Array2d values;
  Vector shift;
  std::vector<Indices> missing;
};

class ManySolver {
 public:
  ManySolver(const SharedDesign& shared, const Matrix& responses, double precision)
      : shared_(shared),
        responses_(responses),
        precision_(precision),
        basis_(pointers_to(shared.q)),
        cases_(shared.q),
        directions_(PanelMatrix::from(shared.to_params.transpose())),
        complete_se_(shared.to_params.rowwise().stableNorm()),
        root_weights_(Vector::Ones(responses.rows())) {
    if (const auto w = shared.design.weights(); !w.empty()) {
      root_weights_ = Vector::Map(w.data(), std::ssize(w)).cwiseSqrt();
    }
    root_weights_norm_ = root_weights_.norm();
    const Index p = shared.to_params.rows(), m = responses.cols();
    fits_ = {checked_array(p, m), checked_array(p, m), Vector(m), Counts(m), Counts(m)};
  }

  void solve(Range columns) {
    const Index n = responses_.rows();
    Batch batch = read(columns);
    const Vector squares = batch.values.colwise().squaredNorm();
    Array2d effects = column_dots(basis_, pointers_to(batch.values), n);
    std::vector<bool> downdated(columns.size(), true);
    for (Index c = 0; c < columns.size(); ++c) {
      const Index j = columns.begin + c;
      fits_.unit_se.col(j) = complete_se_;
      if (batch.missing[c].empty()) continue;
      const auto triangle = cases_.without(batch.missing[c]);
      downdated[c] = triangle.has_value();
      if (!triangle) continue;
      effects.col(c) = triangle->solve(triangle->solve_transposed(effects.col(c)));
      fits_.unit_se.col(j) = standard_errors(*triangle);
    }
    add_combinations(basis_, -effects, batch.values);
    for (Index c = 0; c < columns.size(); ++c) {
      const Index j = columns.begin + c;
      batch.values.col(c)(batch.missing[c]).setZero();
      fits_.rss[j] = batch.values.col(c).squaredNorm();
      fits_.rows[j] = n - std::ssize(batch.missing[c]);
      fits_.rank[j] = shared_.q.cols();
      fits_.params.col(j) = shared_.to_params.lazyProduct(effects.col(c));
      fits_.params(0, j) += batch.shift[c];
      const double offset = std::abs(batch.shift[c]) * root_weights_norm_;
      const double floor = std::max(kSmallestResidual * std::sqrt(squares[c]),
                                    64 * precision_ * (std::sqrt(squares[c]) + offset));
      const bool constant = squares[c] == 0 && batch.values.col(c).isZero(0);
      if (!downdated[c] || !(constant || std::sqrt(fits_.rss[j]) > floor)) solve_alone(j);
    }
  }

  ManyFits& fits() { return fits_; }

 private:
  Batch read(Range columns) const {
    const Index n = responses_.rows();
    Batch batch{Array2d(n, columns.size()), Vector::Zero(columns.size()),
                std::vector<Indices>(columns.size())};
    responses_.visit_dense_columns(indices(columns), [&](Index c, const double* y) {
      const double* first = std::find_if(y, y + n, [](double value) { return value == value; });
      if (shared_.design.intercept() && first != y + n) batch.shift[c] = *first;
      auto column = batch.values.col(c);
      column = (Vector::Map(y, n).array() - batch.shift[c]) * root_weights_.array();
      if (std::isfinite(column.sum())) return;
      for (Index i = 0; i < n; ++i) {
        if (std::isfinite(y[i])) continue;
        if (std::isinf(y[i])) throw NonFinite();
        column[i] = 0;
        batch.missing[c].push_back(i);
      }
    });
    return batch;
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

  // The full method, with its own rank decision and refinement, on the rows that this response has.
  void solve_alone(Index j) {
    const Design& design = shared_.design;
    Indices rows;
    std::vector<double> y, weights;
    responses_.visit_dense_columns({&j, 1}, [&](Index, const double* values) {
      for (Index i = 0; i < responses_.rows(); ++i) {
        if (std::isnan(values[i])) continue;
        rows.push_back(i);
        y.push_back(values[i]);
        if (!design.weights().empty()) weights.push_back(design.weights()[i]);
      }
    });
    if (rows.empty()) {
      fits_.params.col(j).setConstant(kNaN);
      fits_.unit_se.col(j).setConstant(kNaN);
      fits_.rank[j] = 0;
      return;
    }
    std::call_once(copied_,
                   [&] { x_ = materialize(Design(design.blocks(), false), {0, design.rows()}); });
    const DenseMatrix<double> x(x_.data(), std::ssize(rows), x_.cols(), 1, x_.rows(), rows.data());
    const DenseMatrix<double> response(y.data(), std::ssize(rows), 1, 1, 0);
    Design own({&x, &response}, design.intercept());
    own.set_weights(weights);
    Vector precision = shared_.precision;
    precision[precision.size() - 1] = precision_;
    const Ols fit = ols(own, precision);
    fits_.params.col(j) = fit.params;
    fits_.unit_se.col(j) = fit.unit_se;
    fits_.rss[j] = fit.perfect ? 0 : fit.residual_norm * fit.residual_norm;
    fits_.rank[j] = std::ssize(fit.kept);
  }

  const SharedDesign& shared_;
  const Matrix& responses_;
  double precision_;
  ColumnPointers basis_;
  CompleteCases cases_;
  PanelMatrix directions_;
  Vector complete_se_;
  Vector root_weights_;
  double root_weights_norm_ = 0;
  std::once_flag copied_;
  Array2d x_;
  ManyFits fits_;
};

}  // namespace

ManyFits ols_many(const SharedDesign& shared, const Matrix& responses, double response_precision) {
  const Stage stage("fitting responses");
  ManySolver solver(shared, responses, response_precision);
  const Index m = responses.cols(), width = std::clamp<Index>(4'000'000 / responses.rows(), 1, 32);
  parallel_pieces({0, m}, width, 16.0 * m * shared.q.size(), [&](Range columns) {
    solver.solve(columns);
    checkpoint(1.0 * columns.size() / m);
  });
  return std::move(solver.fits());
}

}  // namespace lsq
