// Numbering the levels of a factor that is given as whole numbers.
#pragma once

#include <span>

#include "runtime/types.hpp"

namespace lsq {

struct Levels {
  Eigen::VectorXi codes;  // the rank of each number among those that occur
  Counts occurring;       // in order
};

// Throws std::out_of_range unless every number is from `least` to `least` + `count` − 1.
Levels number_levels(std::span<const Index> numbers, Index least, Index count);

}  // namespace lsq
