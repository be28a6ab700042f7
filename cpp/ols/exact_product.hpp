// A B with each sum carried in double-double, from the unshifted data.
//
// Q = X R⁻¹ cancels as many digits as the condition number of X has. In working precision, the
// columns of Q then leave the span of X by that much.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

Array2d exact_product(const Design& a, const ArrayView& b);

}  // namespace lsq
