// Coordinate descent on the residual, for supports too large or too sparse for a Gram matrix.
//
// Every few sweeps, Anderson extrapolation combines the last iterates, and is kept if it lowers
// the criterion (Bertrand and Massias 2021).
#pragma once

#include "lasso/working_set.hpp"

namespace lsq {

struct DescentResult {
  bool converged;
  Index sweeps;
};

// Improves `b` until the gap on the working set is at most `tolerance`, or the sweeps run out.
DescentResult coordinate_descent(const WorkingSet& set, Penalty penalty, double tolerance,
                                 Index max_sweeps, Vector& b);

}  // namespace lsq
