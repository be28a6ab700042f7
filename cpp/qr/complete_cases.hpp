// The cross-product of orthonormal columns Q once some of their rows are left out.
//
// That is G = I − Q_M'Q_M for the missing rows M: exact, and O(|M| r²) instead of O(n r²).
#pragma once

#include <span>

#include "matrix/panels.hpp"
#include "qr/gram.hpp"

namespace lsq {

class CompleteCases {
 public:
  explicit CompleteCases(const Array2d& q);

  // The Cholesky factor of G. Empty where the remaining rows so nearly lose a direction of Q that
  // the subtraction would cost digits; the caller then factors those rows afresh.
  std::optional<Triangle> without(std::span<const Index> missing) const;

 private:
  Index rank_;
  Index panels_;
  Buffer<Lanes> rows_;  // Q by rows, each padded to whole vectors
};

}  // namespace lsq
