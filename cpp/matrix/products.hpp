// Products of a design with dense matrices, one tile at a time.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

// A'V. The product A B is cross(A.transposed(), B).
Array2d cross(const Design& a, const Array2d& v);

// Row g is Σ factorsᵢ aᵢ over the rows i with groups[i] = g.
Array2d group_sums(const Design& a, const Vector& factors, std::span<const Index> groups,
                   Index count);

// The given rows of A as an array.
Array2d materialize(const Design& a, Range rows);

}  // namespace lsq
