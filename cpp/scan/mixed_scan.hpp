// The exact mixed-model Wald test, with the variance ratio λ estimated by REML for each column.
//
// In the eigenvectors of the kinship matrix with the covariates projected out, y has variance
// σ²(1 + λdᵢ). With w = 1/(1 + λd), the criterion for a column x is
//
//   Σ log(1 + λdᵢ) + log Σwx² + ν log(Σwy² − (Σwxy)²/Σwx²),
//
// where ν is one less than the number of eigenvectors. Each evaluation takes O(n).
#pragma once

#include "scan/linear_scan.hpp"

namespace lsq {

// `traits` are already in that basis. Missing calls count as the mean of the others.
ScanResults mixed_model_scan(const Matrix& x, const ArrayView& eigenvectors,
                             const Vector& eigenvalues, const Array2d& traits);

}  // namespace lsq
