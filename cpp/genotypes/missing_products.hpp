// The products of packed genotypes with M, the indicator of their missing calls. They tell how the
// Gram matrix changes with the values that those calls stand for. Defined in packed_gram.cpp.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

struct MissingProducts {
  Array2d with_values;   // M'(X − center)
  Array2d with_missing;  // M'M
};

MissingProducts missing_products(const PackedMatrix& g, const Vector& center);

}  // namespace lsq
