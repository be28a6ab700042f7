// Free-function forms of the products of a matrix.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

inline Array2d centred_times(const Matrix& x, const Vector& center, const ArrayView& b) {
  return x.times(center, b);
}

inline Array2d centred_cross(const Matrix& x, const Vector& center, const ArrayView& v) {
  return x.cross(center, v);
}

inline Vector column_norms(const Matrix& x) { return x.norms(Vector::Zero(x.cols())); }

}  // namespace lsq
