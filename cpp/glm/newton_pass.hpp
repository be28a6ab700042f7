// What a Newton step of a generalised linear model needs, from one reading of X:
//
//   η = Xβ + offset,   the gradient X'w(y − μ),   and if asked for, the triangle of X'wVX.
//
// Three separate products would each wait for memory.
#pragma once

#include <optional>

#include "glm/family.hpp"
#include "matrix/design.hpp"

namespace lsq {

struct Response {
  Family family;
  std::span<const double> y;
  std::span<const double> weights;  // empty for weights of 1
  std::span<const double> offset;   // empty for none
};

// How a pass forms X'wVX. A rounded one serves for a step; see dense/rounded_gram.hpp.
enum class Information { none, rounded, exact };

// The triangle that a pass is asked for.
struct Curvature {
  Information information = Information::none;
  double condition_limit = 0;
  Vector ridges = {};  // added to the diagonal; empty for none
};

struct NewtonPass {
  Vector gradient;
  // Empty if it was not asked for, or if its condition estimate is over the limit.
  std::optional<Array2d> triangle;
};

// `x` has no column of ones, which `intercept` puts first in `coefs` and in the results. Writes η.
NewtonPass newton_pass(const Design& x, bool intercept, const Vector& coefs,
                       const Response& response, const Curvature& curvature, double* eta);

// The same for least squares: writes the residuals y − Aθ, and returns A'w(y − Aθ).
Vector residual_pass(const Design& a, const Vector& theta, const Eigen::Ref<const Vector>& y,
                     const Eigen::Ref<const Vector>& weights, Eigen::Ref<Vector> residuals);

}  // namespace lsq
