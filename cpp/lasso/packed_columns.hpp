// The columns of a lasso problem on packed genotypes, which are never decoded.
//
// These are √w (xⱼ − centerⱼ) scaleⱼ, before the projection off Q, with the problem's own values at
// the missing calls.
#pragma once

#include "genotypes/short_products.hpp"
#include "lasso/problem.hpp"

namespace lsq {

// How many digits a product has, relative to the largest entry of its vector: four, nine, or those
// of float64. Its time is about in proportion.
enum class Digits { kRough, kMedium, kFull };

// Its columns are numbered by the slots of the working set.
class PackedColumns {
 public:
  PackedColumns(const ShortProducts& calls, const LassoProblem& problem);

  void load(Index slot, Index column);
  // After the problem's weights and basis have changed.
  void reweight();

  Array2d cross(const Indices& slots, const Array2d& v, Digits digits) const;
  Vector times(const Indices& slots, const Vector& b, Digits digits) const;

  // ‖zⱼ‖² after the projection, to two digits or more; or NaN, where rough products give fewer.
  Vector squared_norms(const Indices& slots) const;

  // Rough products of one centred variant with others, over all rows, with no weights or scales.
  Vector plain_products(Index slot, const Indices& others) const;

 private:
  struct Column {
    CenteredVariant variant;
    double scale;
    double absolute_sum;  // Σ |x − center|
  };

  CenteredVariants variants(const Indices& slots) const;
  Vector scales(const Indices& slots) const;

  const ShortProducts& calls_;
  const LassoProblem& problem_;
  std::vector<Column> columns_;
  RoundedVectors ones_;
  RoundedVectors weights_;
  RoundedVectors weighted_basis_;  // √w Q
};

}  // namespace lsq
