// Products of a design with dense matrices, one tile at a time.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

// A'V. The product A B is cross(A.transposed(), B).
Array2d cross(const Design& a, const Array2d& v);

// The given rows of A as an array.
Array2d materialize(const Design& a, Range rows);

}  // namespace lsq
