// The triangular factor of [A B]: all that least squares needs to know about the rows.
//
// With A = QR, it holds the p × (p + k) matrix [R Z], where Z = Q'B, and the residual sum of
// squares of each of the k columns of B. The factor of stacked rows is the factor of the stacked
// factors, so triangles merge.
#pragma once

#include "matrix/panels.hpp"

namespace lsq {

class Triangle {
 public:
  // The factor of no rows.
  Triangle(Index pivots, Index cols);
  Triangle(PanelMatrix entries, Vector rss) : entries_(std::move(entries)), rss_(std::move(rss)) {}

  Index pivots() const { return entries_.rows(); }
  Index cols() const { return entries_.cols(); }
  const PanelMatrix& entries() const { return entries_; }
  const Vector& rss() const { return rss_; }

  // Takes in the first `rows` rows of a tile, which it overwrites, by Householder reflections. The
  // tile's panels before `first_panel` are taken as zero.
  void fold(const PanelMatrix& tile, Index rows, Index first_panel = 0);
  void merge(const Triangle& other);

  // The norms of the columns of [A B].
  Vector column_norms() const;

  Vector solve(const Vector& z) const;             // R⁻¹z
  Vector solve_transposed(const Vector& g) const;  // R⁻ᵀg
  Array2d coefficients() const;                    // R⁻¹Z
  // (R'R)⁻¹B
  Array2d solve_normal(Array2d b) const { return solve_columns(std::move(b), true); }

  // Replaces up to kGroup panels of `b`, which has p rows, by R⁻ᵀb. Its rows before `first_row`, a
  // multiple of kLanes, must be zero.
  void solve_transposed(const PanelMatrix& b, Range panels, Index first_row = 0) const;
  PanelMatrix inverse_transposed() const;

  // An estimate of ‖(A'A)⁻¹‖₂ for A with unit columns: the factor by which rounding errors in the
  // normal equations grow. Errors in QR grow by its square root.
  double condition_estimate(const Vector& column_norms) const;

 private:
  Array2d solve_columns(Array2d b, bool normal) const;

  PanelMatrix entries_;
  Vector rss_;
};

// One block row of forward substitution: replaces rows [h kLanes, (h + 1) kLanes) of up to kGroup
// panels of `b` by those of R⁻ᵀb, given the rows from `first_row` up to them.
void substitute_block_row(const PanelMatrix& r, Index h, const PanelMatrix& b, Range panels,
                          Index first_row);

// The sums of squares of the first `rows` rows of each column.
Vector column_squares(const PanelMatrix& matrix, Index rows);

}  // namespace lsq
