#include "ols/rank.hpp"

#include <Eigen/Householder>

#include "ols/precision.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// The error of the factorisation in a column, over its norm after the shift. Some thousands of
// roundings cover the growth with the number of rows.
constexpr double kFactorizationNoise = 1e-12;
// Columns that one thread decides before all threads update the later ones. More would lengthen
// the serial part, and fewer would wake the threads more often.
constexpr Index kPanelColumns = 16;
// Columns, or rows, of the triangle in one task.
constexpr Index kTaskLines = 8;

// Column j of R⁻¹ is (−c, 1)/Rⱼⱼ, so the rule reads Σₖ |R⁻¹ₖⱼ| noiseₖ ≥ 1.
bool all_independent(const PanelMatrix& inverse_transposed, const Vector& noise) {
  const Index p = inverse_transposed.rows();
  Vector sums = Vector::Zero(p);
  parallel_pieces({0, p}, kTaskLines, 4.0 * p * p, [&](Range rows) {
    for (Index j = rows.begin; j < rows.end; ++j) {
      double sum = 0;
      for (Index k = 0; k <= j; ++k) sum += std::abs(inverse_transposed(j, k)) * noise[k];
      sums[j] = sum;
    }
  });
  return (sums.array() < 1).all();
}

// What keeping a column does to the later ones: a Householder reflection brings its remainder into
// one row, and their coefficients on the kept columns gain an entry for it.
struct KeptColumn {
  Index column;
  Index row;
  Vector reflector;  // without its leading 1
  double tau = 0;

  void update(Index later, Array2d& r, Array2d& coefficients) const {
    double workspace = 0;
    r.col(later)
        .segment(row, reflector.size() + 1)
        .applyHouseholderOnTheLeft(reflector, tau, &workspace);
    if (later >= coefficients.cols()) return;  // a response
    const double multiple = r(row, later) / r(row, column);
    coefficients.col(later).head(row) -= multiple * coefficients.col(column).head(row);
    coefficients(row, later) = multiple;
  }
};

}  // namespace

Vector stored_norms(const Design& design, const Factor& factor) {
  return Vector::NullaryExpr(design.cols(), [&](Index j) {
    return factor.norms[j] + std::abs(design.shift_at(j)) * design.scale_at(j) * factor.norms[0];
  });
}

Vector column_noise(const Factor& factor, const Vector& stored_norms, const Vector& precision) {
  return precision.cwiseProduct(stored_norms) + kFactorizationNoise * factor.norms;
}

Echelon echelon_form(Array2d r, Vector rss, const Vector& noise) {
  const Index p = r.rows(), q = r.cols();
  Indices kept;
  Vector kept_noise(p);
  Array2d coefficients = checked_array(p, p);  // c of each column, on the columns kept so far
  const Range all{0, p};
  for (Index number = 0; number < all.pieces(kPanelColumns); ++number) {
    const Range panel = all.piece(number, kPanelColumns);
    std::vector<KeptColumn> steps;
    for (Index j = panel.begin; j < panel.end; ++j) {
      for (const KeptColumn& step : steps) step.update(j, r, coefficients);
      const Index rank = std::ssize(kept);
      auto remainder = r.col(j).segment(rank, j + 1 - rank);
      const double inherited = coefficients.col(j).head(rank).cwiseAbs().dot(kept_noise.head(rank));
      if (!(remainder.norm() > noise[j] + inherited)) {
        remainder.setZero();
        continue;
      }
      KeptColumn step{j, rank, Vector(j - rank)};
      double pivot = 0;
      remainder.makeHouseholder(step.reflector, step.tau, pivot);
      remainder.setZero();
      remainder[0] = pivot;
      steps.push_back(std::move(step));
      kept_noise[rank] = noise[j];
      kept.push_back(j);
    }
    const double flops = 8.0 * std::ssize(steps) * panel.end * (q - panel.end);
    parallel_pieces({panel.end, q}, kTaskLines, flops, [&](Range columns) {
      for (Index later = columns.begin; later < columns.end; ++later) {
        for (const KeptColumn& step : steps) step.update(later, r, coefficients);
      }
    });
    checkpoint();
  }
  const Index rank = std::ssize(kept);
  rss += r.bottomRightCorner(p - rank, q - p).colwise().squaredNorm().transpose();
  return {std::move(kept), r.topRows(rank), std::move(rss)};
}

FullRank decide_rank(Factor& factor, const Vector& stored_norms, const Vector& precision,
                     const Design* data) {
  Triangle triangle = std::move(factor.triangle);
  const Index p = triangle.pivots();
  Indices all = indices({0, triangle.cols()});
  Vector noise = column_noise(factor, stored_norms, precision);
  PanelMatrix inverse = triangle.inverse_transposed();
  if (all_independent(inverse, noise)) {
    all.resize(p);
    return {std::move(all), std::move(triangle), std::move(inverse), Array2d(p, 0),
            std::move(noise)};
  }
  inverse = {};
  if (data) noise = column_noise(factor, stored_norms, observed_precision(*data, precision));
  Echelon echelon = echelon_form(triangle.entries().to_array(), triangle.rss(), noise);
  Indices aliased, columns = echelon.kept;
  std::set_difference(all.begin(), all.begin() + p, columns.begin(), columns.end(),
                      std::back_inserter(aliased));
  columns.insert(columns.end(), all.begin() + p, all.end());
  Triangle reduced(PanelMatrix::from(echelon.rows(Eigen::indexing::all, columns)), echelon.rss);
  Array2d aliases(reduced.pivots(), std::ssize(aliased));
  parallel_for(aliases.cols(), 2.0 * aliases.size() * aliases.rows(), [&](Index a) {
    aliases.col(a) = reduced.solve(echelon.rows.col(aliased[a]));
    checkpoint();
  });
  inverse = reduced.inverse_transposed();
  return {std::move(echelon.kept), std::move(reduced), std::move(inverse), std::move(aliases),
          std::move(noise)};
}

}  // namespace lsq
