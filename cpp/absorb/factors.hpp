// The passes over the rows that absorbing factors needs.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/types.hpp"

namespace lsq {

// The level of each row, which the caller has checked to be under `levels`.
struct Codes {
  std::span<const std::int32_t> of_row;
  Index levels;
};

// Compressed rows with sorted and distinct columns.
struct CrossTable {
  Counts starts;
  Eigen::VectorXi columns;
  Vector values;
};

// The total weight of each pair of levels that occurs. Empty `weights` stand for ones, here and
// below.
CrossTable cross_table(Codes rows, Codes columns, std::span<const double> weights);

// For each level of `own`, the lowest level that a chain of shared levels of `other` joins it to.
Eigen::VectorXi connected_levels(Codes own, Codes other);

// One column for each column that was swept.
struct Sweep {
  Array2d means;  // by level of the first factor; these were subtracted
  Array2d sums;   // of weight × what is left, by level of the other factors in turn
  Vector norms;   // of √weight × what is left
};

// Subtracts from each column the `effects` of all factors but the first, stacked as `sums` is, and
// then its weighted means by the first, whose levels have the weights `totals`. `sizes` has a
// typical entry of each column, which keeps its squares in range.
Sweep sweep(Eigen::Ref<Array2d> values, const std::vector<Codes>& factors,
            std::span<const double> weights, const Vector& totals, const ArrayView& effects,
            const Vector& sizes);

}  // namespace lsq
