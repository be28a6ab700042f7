// A view of matrices side by side, such as [1 X y], whose entry (i, j) is
//
//   (xᵢⱼ − shiftⱼ) · scaleⱼ · √wᵢ.
//
// Copying a design copies only these vectors. The matrices must outlive it.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

class Design {
 public:
  // With `intercept`, column 0 is a column of ones, which is never shifted or scaled.
  Design(std::vector<const Matrix*> blocks, bool intercept);

  // An empty vector stands for no shift, no scaling, or equal weights.
  Vector shift;
  Vector scale;
  void set_weights(std::span<const double> weights);

  Index rows() const { return transposed_ ? cols_ : rows_; }
  Index cols() const { return transposed_ ? rows_ : cols_; }
  bool intercept() const { return intercept_; }
  bool is_transposed() const { return transposed_; }
  std::span<const double> weights() const { return weights_; }
  const std::vector<const Matrix*>& blocks() const { return blocks_; }
  double shift_at(Index j) const { return shift.size() ? shift[j] : 0.0; }
  double scale_at(Index j) const { return scale.size() ? scale[j] : 1.0; }

  // The transpose. `shift` and `scale` still refer to the columns of the matrices.
  Design transposed() const;

  // Shifts each column by a median of a few of its entries, sampled by weight. A value from the
  // data makes a constant column exactly zero, and an outlier cannot drag a median away.
  void shift_to_data();

  // Copies a rectangle to tile(first_row…, 0…) and zeroes the rest of its last panel.
  void copy_tile(Range rows, Range cols, const PanelMatrix& tile, Index first_row = 0) const;

  // The same for a tile of all columns, shared out over threads.
  void copy_rows(Range rows, const PanelMatrix& tile) const;

 private:
  void copy_rectangle(Range rows, Range cols, const PanelMatrix& tile, Index first_row,
                      Index first_lane) const;

  std::vector<const Matrix*> blocks_;
  bool intercept_;
  bool transposed_ = false;
  Index rows_;
  Index cols_;
  std::span<const double> weights_;
  std::shared_ptr<const Vector> root_weights_;
};

// Consecutive rows that one task reads, chosen from the shape alone.
struct RowBlocks {
  Index rows;
  Index length;

  // Each block but the last has at least `shortest` rows.
  RowBlocks(Index total, Index shortest);

  Index count() const { return std::max<Index>(1, ceil_div(rows, length)); }
  Range operator[](Index block) const { return Range{0, rows}.piece(block, length); }
};

}  // namespace lsq
