#include "lasso/packed_columns.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// For each of the Digits. The entries of a residual are of similar size, so 48 bits of the largest
// match the rounding of a sum in float64. Coefficients are not, and get a slice more.
constexpr Index kResidualSlices[] = {1, 2, 3};
constexpr Index kCoefficientSlices[] = {1, 2, 4};

}  // namespace

PackedColumns::PackedColumns(const ShortProducts& calls, const LassoProblem& problem)
    : calls_(calls), problem_(problem), ones_(calls.round(Vector::Ones(problem.y.size()), 1)) {
  reweight();
}

void PackedColumns::reweight() {
  weights_ = calls_.round(problem_.root_weights.cwiseAbs2(), 1);
  weighted_basis_ = calls_.round(problem_.root_weights.asDiagonal() * problem_.basis, 1);
}

void PackedColumns::load(Index slot, Index column) {
  const double center = problem_.center[column];
  const double fill =
      problem_.imputed.size() > 0 ? problem_.imputed[column] : calls_.matrix().variant(column).fill;
  const CallCounts counts = calls_.matrix().counts(column);
  double absolute_sum = counts.missing > 0 ? counts.missing * std::abs(fill - center) : 0.0;
  for (int k = 0; k < 3; ++k) absolute_sum += counts.copies[k] * std::abs(k - center);
  if (slot >= std::ssize(columns_)) columns_.resize(slot + 1);
  columns_[slot] = {calls_.variant(column, center, fill), problem_.scale[column], absolute_sum};
}

CenteredVariants PackedColumns::variants(const Indices& slots) const {
  CenteredVariants chosen;
  for (const Index s : slots) chosen.push_back(&columns_[s].variant);
  return chosen;
}

Vector PackedColumns::scales(const Indices& slots) const {
  return Vector::NullaryExpr(std::ssize(slots), [&](Index c) { return columns_[slots[c]].scale; });
}

Array2d PackedColumns::cross(const Indices& slots, const Array2d& v, Digits digits) const {
  const RoundedVectors rounded = calls_.round(problem_.root_weights.asDiagonal() * v,
                                              kResidualSlices[static_cast<int>(digits)]);
  return scales(slots).asDiagonal() * calls_.cross(variants(slots), rounded);
}

Vector PackedColumns::times(const Indices& slots, const Vector& b, Digits digits) const {
  Vector sums = calls_.times(variants(slots), b.cwiseProduct(scales(slots)),
                             kCoefficientSlices[static_cast<int>(digits)]);
  sums.array() *= problem_.root_weights.array();
  return sums;
}

Vector PackedColumns::squared_norms(const Indices& slots) const {
  const Array2d along_basis = calls_.cross(variants(slots), weighted_basis_);
  Vector norms(std::ssize(slots));
  parallel_pieces({0, norms.size()}, 16, 8.0 * problem_.y.size() * norms.size(), [&](Range piece) {
    for (Index c = piece.begin; c < piece.end; ++c) {
      const Column& column = columns_[slots[c]];
      const RoundedVectors weighted = calls_.weighted(column.variant, weights_);
      const double whole = calls_.cross({&column.variant}, weighted)(0, 0);
      const double projected = whole - along_basis.row(c).squaredNorm();
      // The first is the rounding of the weighted column, and the second that of the basis.
      const double error = std::max(weighted.steps[0] * column.absolute_sum, 1e-3 * whole);
      norms[c] = projected > 100 * error ? projected * column.scale * column.scale : kNaN;
    }
    checkpoint();
  });
  return norms;
}

Vector PackedColumns::plain_products(Index slot, const Indices& others) const {
  return calls_.cross(variants(others), calls_.weighted(columns_[slot].variant, ones_));
}

}  // namespace lsq
