#include "dense/cholesky.hpp"

namespace lsq {

std::optional<RidgeFactor> ridge_factor(Gram gram, const Array2d& u, const Array2d& v,
                                        double lambda, double limit) {
  const Index order = gram.pivots();
  for (Index j = 0; j < order; ++j) gram(j, j) += lambda;
  // Errors are relative to the entries before the correction, which may cancel most of them.
  Vector norms = gram.diagonal();
  gram.add_product(PanelMatrix::from(u), PanelMatrix::from(v), u.rows());
  norms = norms.cwiseMax(gram.diagonal()).cwiseSqrt();
  auto triangle = std::move(gram).cholesky();
  if (!triangle) return std::nullopt;
  const double condition = triangle->condition_estimate(norms);
  if (condition > limit) return std::nullopt;
  return RidgeFactor{std::move(*triangle), condition};
}

}  // namespace lsq
