// The profiled REML and ML criteria of a mixed model, with their exact gradients.
//
// The data are B = [Q e]: an orthonormal basis of the weighted X, and the least-squares residual
// scaled to length 1. Let V = I + ZΛ²Z', and let R be the Cholesky factor of S = B'V⁻¹B, with the
// leading block R_X and the last pivot r. Up to a constant, −2 log L is
//
//     log |M| + ν log r² + (for REML) log |R_X'R_X|,
//
// where ν is n − rank for REML and n for ML. θ holds the coordinates of each term's symmetric Λ in
// an orthonormal basis. A variance of 0 or a correlation of ±1 is then an ordinary minimum.
#pragma once

#include "mixed/random_effects.hpp"

namespace lsq {

// The gradient by each term's Λ is `of_determinants` − `of_residual`.
struct GradientParts {
  PerTerm of_determinants;
  PerTerm of_residual;

  PerTerm total() const;
};

// Central differences in each coordinate of θ.
struct Curvature {
  Array2d hessian;
  Vector steps;                // the distance between the two sides
  std::vector<Array2d> above;  // R on each side
  std::vector<Array2d> below;
};

class Criterion {
 public:
  // Keeps references to `effects` and to the memory of `data`, which is B.
  Criterion(RandomEffects& effects, const ArrayView& data, bool reml);

  const RandomEffects& effects() const { return effects_; }
  Index df() const { return df_; }
  double flops() const;  // of one evaluation

  // Symmetric matrices from their coordinates, and the coordinates of the symmetric parts.
  PerTerm factors(const Vector& theta) const;
  Vector coordinates(const PerTerm& matrices) const;

  // The criterion, or infinity if M cannot be factored. The next group of functions refers to the
  // latest evaluation.
  double evaluate(const Vector& theta);

  const Vector& theta() const { return theta_; }
  double value() const { return value_; }
  const Array2d& triangle() const { return triangle_; }  // R
  RowMajor conditional_modes() const;                    // b̂, for the response e
  Vector residuals() const;                              // e − Qβ̂ − Zb̂
  GradientParts gradient();
  // The average information in Λ² (Gilmour et al. 1995), plus the curvature of Λ² in θ.
  Array2d approximate_hessian(const PerTerm& gradient);

  // Ends with an evaluation near `theta`, not at it.
  Curvature curvature(Vector theta);

  // Each variance or covariance, and last the residual variance, multiplies a matrix V_a in Var(y).
  // This is tr(PV_aPV_b)/(‖V_a‖‖V_b‖), with P = I − QQ' and Frobenius norms. It is singular exactly
  // where the residuals of the fixed effects cannot tell the components apart.
  Array2d component_gram() const;

 private:
  // A coordinate of θ: an entry in the lower triangle of one term's Λ.
  struct Component {
    Index term;
    Index row;
    Index col;

    double weight() const { return row == col ? 0.5 : std::sqrt(0.5); }  // of each mirror image
  };

  Index rank() const { return data_.cols() - 1; }
  PerTerm unit(Index a) const { return factors(Vector::Unit(std::ssize(components_), a)); }
  bool factor_cross_products(const RowMajor& projected);
  void factor_rows();
  const RowMajor& weighted_cross();
  double trace_of_product(const Component& a, const Component& b, const Array2d& moments) const;

  RandomEffects& effects_;
  Eigen::Map<const Array2d, 0, Eigen::OuterStride<>> data_;
  bool reml_;
  Index df_;
  std::vector<Component> components_;
  RowMajor cross_;  // Z'B

  Vector theta_;
  double value_ = kNaN;
  RowMajor modes_;                          // U = M⁻¹ΛZ'B
  std::optional<RowMajor> weighted_cross_;  // F = Z'V⁻¹B
  Array2d triangle_;
  Array2d whitener_;  // R⁻¹; its last column times r is (−β̂, 1)
};

}  // namespace lsq
