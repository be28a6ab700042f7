// G'V for packed genotypes, for one V and any block of variants.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

class PackedProduct {
 public:
  // Enough variants in one call to repay building the tables.
  static constexpr Index kBlock = 512;

  PackedProduct(const PackedMatrix& g, const ArrayView& v);

  // One row per variant, with missing calls at their fill.
  RowMajor filled(std::span<const Index> columns) const;
  // The sums over the observed calls alone, as if no variant were flipped.
  RowMajor observed(std::span<const Index> columns) const;

  // The sum of the given rows of V.
  Vector row_sum(std::span<const Index> rows) const;
  const Vector& column_sums() const { return column_sums_; }

 private:
  const PackedMatrix& g_;
  PanelMatrix v_;
  Vector column_sums_;
};

// G'V, over threads.
inline Array2d packed_cross(const PackedMatrix& g, const ArrayView& v) {
  return g.cross(Vector::Zero(g.cols()), v);
}

}  // namespace lsq
