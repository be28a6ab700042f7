// Products of columns of X with residuals, each with a rigorous bound on its error.
//
// Checking that no outside column should enter is the only step of the lasso that reads all of X.
// It needs few digits, so it may read a smaller copy; the columns that the bound cannot clear are
// then evaluated in float64.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

class PackedMatrix;
class ShortProducts;

class Screen {
 public:
  // |products(c, t) − (x − center)'vₜ| ≤ errors[c] ‖vₜ‖ for the column at position first + c.
  using Visitor = FunctionRef<void(Index first, const Array2d& products, const Vector& errors)>;

  virtual ~Screen() = default;

  // Visits blocks of the given columns, from any thread. Where columns are centred, each column of
  // `v` must sum to zero.
  virtual void products(std::span<const Index> columns, const Array2d& v,
                        Visitor visitor) const = 0;

  virtual double bytes() const { return 0; }
  // The most penalties of one path that should share a pass over X. A longer batch saves passes but
  // needs more candidates, which are read at every penalty.
  virtual Index longest_batch() const { return 12; }
  // Null, unless working sets should keep their columns packed and use these products.
  virtual const ShortProducts* calls() const { return nullptr; }
};

// The fastest screen that keeps no more than `budget` bytes.
std::unique_ptr<Screen> make_screen(const Matrix& x, const Vector& center, double budget);
std::unique_ptr<Screen> make_packed_screen(const PackedMatrix& x, const Vector& center,
                                           double budget);

// A copy of the centred columns in 16-bit integers.
std::unique_ptr<Screen> make_quantized_screen(const Matrix& x, const Vector& center);

}  // namespace lsq
