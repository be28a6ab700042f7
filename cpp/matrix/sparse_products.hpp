// Products with a sparse matrix, in time that grows with its stored entries.
//
// A column is centred after its product, unless it is mostly filled; see `SparseMatrix::is_filled`.
#pragma once

#include "matrix/sparse.hpp"

namespace lsq {

// (X − center)B
Array2d sparse_times(const SparseMatrix& x, const Vector& center, const ArrayView& b);

// (X − center)'V
Array2d sparse_cross(const SparseMatrix& x, const Vector& center, const ArrayView& v);

// XX'
Array2d sparse_outer_products(const SparseMatrix& x);

}  // namespace lsq
