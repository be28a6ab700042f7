// The Cholesky solver of ridge, in either form: (A'A + λI)β = A'y, or (AA' + λI)α = y with β = A'α.
#pragma once

#include "dense/gram.hpp"

namespace lsq {

struct RidgeSolution {
  Array2d solution;
  Array2d triangle;
};

// Solves (G + U'V + λI) x = rhs, where U'V is a symmetric correction of low rank that projects out
// the unpenalised columns. Empty if rounding errors in G would grow by more than `limit`.
std::optional<RidgeSolution> solve_ridge(Gram gram, const Array2d& u, const Array2d& v,
                                         double lambda, const Array2d& rhs, double limit);

}  // namespace lsq
