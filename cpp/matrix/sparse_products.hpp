// Products with a sparse matrix, in time that grows with its stored entries.
//
// A column is centred after its product, unless it is mostly filled; see `SparseMatrix::is_filled`.
#pragma once

#include <tuple>

#include "matrix/sparse.hpp"

namespace lsq {

// The values, their row indices, and where each column starts.
using SparseArrays = std::tuple<Vector, Eigen::VectorXi, Counts>;

// X', with sorted row indices.
SparseArrays sparse_transpose(const SparseMatrix& x);

// (X − center)B
Array2d sparse_times(const SparseMatrix& x, const Vector& center, const ArrayView& b);

// (X − center)b for an X stored by rows. An empty `center` stands for zero.
// No column is known to be filled, so there is no result where the centre cancels most of it.
std::optional<Vector> sparse_rows_times(const SparseMatrix& transpose, const Vector& center,
                                        const Vector& b);

// (X − center)'V
Array2d sparse_cross(const SparseMatrix& x, const Vector& center, const ArrayView& v);

// XX'
Array2d sparse_outer_products(const SparseMatrix& x);

}  // namespace lsq
