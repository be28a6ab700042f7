// Which float32 columns were rounded when they were stored.
//
// The rank rule allows for the rounding of each column, so that a float32 sum of two columns is
// aliased. But float32 holds years, counts and flags exactly. To allow for rounding in those would
// alias real columns, such as the cube of a year.
#pragma once

#include "matrix/design.hpp"

namespace lsq {

inline constexpr double kSingleEpsilon = std::numeric_limits<float>::epsilon();

// `precision` is the relative rounding of each column's type. In the result, a float32 column has
// that of float64 if every value is one that rounding seldom gives: a whole number below 2²³, or
// a number of at most 16 significant bits.
Vector observed_precision(const Design& design, Vector precision);

}  // namespace lsq
