// The triangle of [Q E] once some rows are left out, where Q is orthonormal and E orthogonal to it.
//
// The cross-product of the remaining rows is that of all rows less that of the missing ones: exact,
// and O(|M| r²) instead of O(n r²).
#pragma once

#include <span>

#include "dense/gram.hpp"
#include "matrix/design.hpp"
#include "ols/ols.hpp"

namespace lsq {

class CompleteCases {
 public:
  // The first `rank` columns of `basis` are Q. The others have unit length.
  CompleteCases(const ArrayView& basis, Index rank);

  // Empty where the remaining rows so nearly lose a direction of Q that the subtraction would cost
  // digits; the caller then uses `ols_on_complete_cases`.
  std::optional<Triangle> without(std::span<const Index> missing) const;

 private:
  Index rank_;
  Index cols_;
  Index panels_;
  Buffer<Lanes> rows_;  // by rows, each padded to whole vectors
};

// The full method, with its own rank decision and refinement, for [1 X extra] on the rows where the
// `extra` columns have no NaN. The last of them is y. Empty if there are no such rows.
std::optional<Ols> ols_on_complete_cases(const Array2d& x, bool intercept,
                                         std::span<const double> weights, const Array2d& extra,
                                         const Vector& precision);

}  // namespace lsq
