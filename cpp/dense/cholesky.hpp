// The Cholesky factor of ridge, in either form: (A'A + λI)β = A'y, or (AA' + λI)α = y with β = A'α.
#pragma once

#include "dense/gram.hpp"

namespace lsq {

struct RidgeFactor : Triangle {
  double condition;  // the factor by which rounding errors in G grow
};

// Of G + U'V + λI, where U'V is a symmetric correction of low rank that projects out the
// unpenalised columns. Empty if its condition is over `limit`.
std::optional<RidgeFactor> ridge_factor(Gram gram, const Array2d& u, const Array2d& v,
                                        double lambda, double limit);

}  // namespace lsq
