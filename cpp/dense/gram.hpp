// The cross-product A'[A B], and the triangle from it by Cholesky.
//
// This takes half the arithmetic of Householder's method and squares the condition number, so the
// result is kept only where `Triangle::condition_estimate` shows that no digits are lost.
#pragma once

#include <optional>

#include "dense/triangle.hpp"

namespace lsq {

class Gram {
 public:
  // The cross-product of no rows.
  Gram(Index pivots, Index cols);

  // (R'R)⁻¹
  static Gram inverse_of(const Triangle& triangle);

  Index pivots() const { return entries_.rows(); }
  Index cols() const { return entries_.cols(); }

  // Entry (i, j), for i ≤ j and i < pivots().
  double& operator()(Index i, Index j) const { return entries_(i, j); }
  // The sums of squares of the columns of [A B].
  Vector diagonal() const;
  // A'A with both halves filled in.
  Array2d symmetric() const;

  void set(const ArrayView& symmetric);

  // Takes in the first `rows` rows of a tile.
  void fold(const PanelMatrix& tile, Index rows);
  void merge(const Gram& other);
  void subtract_from_identity();

  // Adds U'V, which must be symmetric. U and V have one column per column of this matrix.
  void add_product(const PanelMatrix& u, const PanelMatrix& v, Index rows);

  // Factors in place. Empty if a pivot is not positive.
  std::optional<Triangle> cholesky() &&;

 private:
  PanelMatrix entries_;
  Vector response_squares_;
};

}  // namespace lsq
