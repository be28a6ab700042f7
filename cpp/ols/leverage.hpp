// The diagonal of the hat matrix, hᵢ = ‖R⁻ᵀxᵢ‖², with neither Q nor H formed.
#pragma once

#include "dense/triangle.hpp"
#include "matrix/design.hpp"

namespace lsq {

// `triangle` is that of the `kept` columns of a design, which need not be this one: new rows give
// their prediction variance. Values are cut off at `most`, which is 1 for the design's own rows.
Vector leverage(const Design& design, const Triangle& triangle, const Indices& kept, double most);

// The leverage of a design by its own numerical rank; see `factorize` for `precision`.
Vector leverage(Design design, const Vector& precision);

}  // namespace lsq
