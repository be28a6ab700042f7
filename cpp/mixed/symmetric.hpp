// The eigenvalues of small symmetric matrices.
#pragma once

#include "runtime/types.hpp"

namespace lsq {

struct Eigensystem {
  Vector values;  // in increasing order
  Array2d vectors;
};

Eigensystem eigensystem(const Array2d& symmetric);

// The matrix with the same eigenvectors, and f(λ) in place of each eigenvalue λ.
Array2d map_eigenvalues(const Array2d& symmetric, FunctionRef<double(double)> f);

}  // namespace lsq
