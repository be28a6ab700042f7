// min ‖Ax − b‖ with x ≥ 0, for each column b of B.
//
// One pass reduces a tall A and all of B to a triangle. Each response is then an active-set problem
// of p rows, whose optimality conditions are checked on the untouched triangle.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

struct Nnls {
  Array2d x;
  Vector residual_norms;
};

// No side may be empty. Throws NonFinite, and std::runtime_error if a response needs more than
// `most_steps` or fails the check.
Nnls nnls(const Matrix& a, const Matrix& b, Index most_steps);

}  // namespace lsq
