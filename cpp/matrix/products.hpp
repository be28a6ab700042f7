// Products of a design with dense matrices, one tile at a time.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

// A'V. The product A B is cross(A.transposed(), B).
Array2d cross(const Design& a, const ArrayView& v);

// ‖aᵢ'B‖² for each row of A, without the product itself.
Vector row_squares_of_product(const Design& a, const ArrayView& b);

// Row g is Σ factorsₑ aᵢ over the entries e with groups[e] = g. Row i of A has the entries from
// starts[i] to starts[i + 1], or with no `starts`, entry i alone.
Array2d group_sums(const Design& a, const Vector& factors, std::span<const Index> groups,
                   Index count, std::span<const Index> starts);

// The entries as an array.
Array2d materialize(const Design& a);
Array2d materialize(const Matrix& x);

}  // namespace lsq
