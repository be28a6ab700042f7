// The last resort for a support so close to dependent that rounding defeats the other solvers.
//
// Its coefficients are huge and nearly cancel. A residual computed from them is wrong by ε‖b‖₁,
// which can exceed the thresholds, and their Gram matrix has lost its small eigenvalues. So this
// active-set method carries the residual along from step to step, and factors the support by QR.
#pragma once

#include "lasso/working_set.hpp"

namespace lsq {

// Improves `b` and its `residual` together, until their gradients are optimal to `kCarriedNoise`.
void qr_newton(const WorkingSet& set, Penalty penalty, Vector& b, Vector& residual);

}  // namespace lsq
