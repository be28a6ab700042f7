#include "ols/rank.hpp"

#include <Eigen/Householder>

#include "runtime/call.hpp"

namespace lsq {
namespace {

constexpr double kFactorizationNoise = 1e-12;

// Column j of R⁻¹ is (−c, 1)/Rⱼⱼ, so the rule reads Σₖ |R⁻¹ₖⱼ| noiseₖ ≥ 1.
bool all_independent(const PanelMatrix& inverse_transposed, const Vector& noise) {
  const Index p = inverse_transposed.rows();
  Vector sums = Vector::Zero(p);
  for (Index k = 0; k < p; ++k) {
    for (Index j = k; j < p; ++j) sums[j] += std::abs(inverse_transposed(j, k)) * noise[k];
  }
  return (sums.array() < 1).all();
}

}  // namespace

Vector input_noise(const Design& design, const Factor& factor, const Vector& precision) {
  return Vector::NullaryExpr(design.cols(), [&](Index j) {
    const double offset = std::abs(design.shift_at(j)) * design.scale_at(j) * factor.norms[0];
    return precision[j] * (factor.norms[j] + offset);
  });
}

Vector column_noise(const Design& design, const Factor& factor, const Vector& precision) {
  return input_noise(design, factor, precision) + kFactorizationNoise * factor.norms;
}

Echelon echelon_form(Array2d r, Vector rss, const Vector& noise) {
  const Index p = r.rows(), q = r.cols();
  Indices kept;
  Array2d kept_triangle = checked_array(p, p);
  Vector kept_noise(p), workspace(q);
  for (Index j = 0; j < p; ++j) {
    const Index rank = std::ssize(kept), depth = j + 1 - rank;
    const Vector c = kept_triangle.topLeftCorner(rank, rank)
                         .triangularView<Eigen::Upper>()
                         .solve(r.col(j).head(rank));
    auto remainder = r.col(j).segment(rank, depth);
    if (!(remainder.norm() > noise[j] + c.cwiseAbs().dot(kept_noise.head(rank)))) {
      remainder.setZero();
      continue;
    }
    if (depth > 1) {
      Vector essential(depth - 1);
      double tau = 0, beta = 0;
      remainder.makeHouseholder(essential, tau, beta);
      r.block(rank, j + 1, depth, q - j - 1)
          .applyHouseholderOnTheLeft(essential, tau, workspace.data());
      remainder.setZero();
      remainder[0] = beta;
    }
    kept_triangle.col(rank) = r.col(j);
    kept_noise[rank] = noise[j];
    kept.push_back(j);
    checkpoint();
  }
  const Index rank = std::ssize(kept);
  rss += r.bottomRightCorner(p - rank, q - p).colwise().squaredNorm().transpose();
  return {std::move(kept), r.topRows(rank), std::move(rss)};
}

FullRank decide_rank(Triangle triangle, const Vector& noise) {
  const Index p = triangle.pivots();
  Indices all = indices({0, triangle.cols()});
  if (PanelMatrix inverse = triangle.inverse_transposed(); all_independent(inverse, noise)) {
    all.resize(p);
    return {std::move(all), std::move(triangle), std::move(inverse), Array2d(p, 0)};
  }
  Echelon echelon = echelon_form(triangle.entries().to_array(), triangle.rss(), noise);
  Indices aliased, columns = echelon.kept;
  std::set_difference(all.begin(), all.begin() + p, columns.begin(), columns.end(),
                      std::back_inserter(aliased));
  columns.insert(columns.end(), all.begin() + p, all.end());
  Triangle reduced(PanelMatrix::from(echelon.rows(Eigen::indexing::all, columns)), echelon.rss);
  Array2d aliases(reduced.pivots(), std::ssize(aliased));
  for (Index a = 0; a < aliases.cols(); ++a) {
    aliases.col(a) = reduced.solve(echelon.rows.col(aliased[a]));
    checkpoint();
  }
  PanelMatrix inverse = reduced.inverse_transposed();
  return {std::move(echelon.kept), std::move(reduced), std::move(inverse), std::move(aliases)};
}

}  // namespace lsq
