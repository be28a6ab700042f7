// Products of one centred matrix with dense ones, each by the route that suits its storage.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

// (X − center)B
Array2d centred_times(const Matrix& x, const Vector& center, const ArrayView& b);

// (X − center)'V
Array2d centred_cross(const Matrix& x, const Vector& center, const ArrayView& v);

}  // namespace lsq
