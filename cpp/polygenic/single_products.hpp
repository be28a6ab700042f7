// Products of packed calls in float32, for fits whose own statistical error is far larger.
//
// They run at twice the rate of the float64 lookups, and keep their operands in the layout of the
// kernel from one block of variants to the next. Each variant is centred at its fill, which must be
// its mean over the samples of the view. No variant may be flipped.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

// A matrix in panels of 16 columns, each of which stores its rows one after another.
class SinglePanels {
 public:
  static constexpr int kWidth = 16;
  using Row = Eigen::Array<float, kWidth, 1>;

  // Zeros.
  SinglePanels(Index rows, Index cols)
      : rows_(rows), cols_(cols), data_(rows * ceil_div(cols, kWidth)) {
    data_.set_zero();
  }
  explicit SinglePanels(const ArrayView& source);
  Array2d to_array() const;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index panels() const { return ceil_div(cols_, kWidth); }

  Row& row(Index panel, Index i) const { return data_[panel * rows_ + i]; }
  float& operator()(Index i, Index j) const { return row(j / kWidth, i)[j % kWidth]; }

  void merge(const SinglePanels& other);

 private:
  Index rows_;
  Index cols_;
  Buffer<Row> data_;
};

// (G − fill)'V for some variants, where each column of V sums to zero.
SinglePanels single_cross(const PackedMatrix& g, Range variants, const SinglePanels& v);

// Adds (G − fill)B to `target`. B has a row for each of the `variants`.
void add_single_product(const PackedMatrix& g, Range variants, const SinglePanels& b,
                        const SinglePanels& target);

}  // namespace lsq
