// What a Newton step of a generalised linear model needs, from one reading of X:
//
//   η = Xβ + offset,   the gradient X'w(y − μ),   and if asked for, the triangle of X'wVX.
//
// Three separate products would each wait for memory.
#pragma once

#include <optional>

#include "matrix/design.hpp"

namespace lsq {

struct Response {
  bool is_binomial;  // or else Poisson
  std::span<const double> y;
  std::span<const double> weights;  // empty for weights of 1
  std::span<const double> offset;   // empty for none
};

struct NewtonPass {
  Vector gradient;
  // Empty if it was not asked for, or if Cholesky's method would lose digits.
  std::optional<Array2d> triangle;
};

// `x` has no column of ones, which `intercept` puts first in `coefs` and in the results. Writes η.
NewtonPass newton_pass(const Design& x, bool intercept, const Vector& coefs,
                       const Response& response, bool with_triangle, double* eta);

}  // namespace lsq
