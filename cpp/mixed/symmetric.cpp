#include "mixed/symmetric.hpp"

#include <Eigen/Eigenvalues>

namespace lsq {

Eigensystem eigensystem(const Array2d& symmetric) {
  const Eigen::SelfAdjointEigenSolver<Array2d> solver(symmetric);
  return {solver.eigenvalues(), solver.eigenvectors()};
}

Array2d map_eigenvalues(const Array2d& symmetric, FunctionRef<double(double)> f) {
  if (symmetric.size() == 1) return Array2d::Constant(1, 1, f(symmetric(0, 0)));
  auto [values, vectors] = eigensystem(symmetric);
  for (double& value : values) value = f(value);
  return (vectors * values.asDiagonal()).lazyProduct(vectors.transpose());
}

}  // namespace lsq
