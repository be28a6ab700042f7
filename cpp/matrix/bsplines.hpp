// The values of a B-spline basis, as a sparse matrix with a row for each point.
#pragma once

#include "matrix/sparse.hpp"

namespace lsq {

// The rising `knots` have `degree` more beyond each end of the range. Past the range, each function
// continues as a straight line.
SparseArrays bspline_matrix(const Vector& points, const Vector& knots, Index degree);

}  // namespace lsq
