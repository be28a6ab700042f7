// The working layout of the dense kernels, and the one register kernel that they share.
//
// A matrix is cut into panels one vector wide. Each panel stores its rows one after another, so a
// kernel reads it as one stream, whatever the order and type of the data it was copied from.
#pragma once

#include "runtime/memory.hpp"
#include "runtime/simd.hpp"

namespace lsq {

// Panels that a kernel updates at once. Its kLanes × kGroup accumulators take three quarters of the
// vector registers and leave the rest for operands: 8 × 3 with AVX-512, 4 × 3 with AVX2, 2 × 12
// with NEON and 2 × 6 with SSE2.
inline constexpr int kGroup = 3 * kVectorRegisters / 4 / kLanes;
inline constexpr Index kGroupColumns = kGroup * kLanes;
// Rows of a tile: one group of that height takes 24 kB, and stays in the first-level cache.
inline constexpr Index kTileRows = 24576 / (kGroup * sizeof(Lanes));

// v with zeros up to a whole number of vectors.
inline Vector padded(const Vector& v) {
  Vector result = Vector::Zero(round_up(v.size(), kLanes));
  result.head(v.size()) = v;
  return result;
}

class PanelMatrix {
 public:
  PanelMatrix() = default;

  // Uninitialised. The stride is twice an odd number, which keeps the same row of successive panels
  // in different cache sets.
  PanelMatrix(Index rows, Index cols)
      : rows_(rows),
        cols_(cols),
        stride_((round_up(rows, kLanes) / 2 | 1) * 2),
        data_(stride_ * ceil_div(cols, kLanes)) {}

  static PanelMatrix zeros(Index rows, Index cols) {
    PanelMatrix matrix(rows, cols);
    matrix.data_.set_zero();
    return matrix;
  }

  static PanelMatrix from(const ArrayView& source);
  Array2d to_array() const;
  Vector column(Index j) const;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index panels() const { return ceil_div(cols_, kLanes); }
  Index stride() const { return stride_; }

  Lanes* panel(Index index) const { return data_.data() + index * stride_; }
  double& operator()(Index i, Index j) const {
    const auto column = static_cast<std::size_t>(j);
    return reinterpret_cast<double*>(panel(column / kLanes) + i)[column % kLanes];
  }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  Index stride_ = 0;
  Buffer<Lanes> data_;
};

// kLanes rows of Count panels.
template <int Count>
struct Block {
  Lanes at[kLanes][Count];
};

struct DoNothing {
  void operator()() const {}
};

// A'B over `rows` rows, where A is the first Width columns of a panel and B is Count panels,
// `stride` apart. `each_row` lets a caller prefetch between the multiplications.
template <int Count, int Width = kLanes, typename EachRow = DoNothing>
LSQ_INLINE Block<Count> panel_product(const Lanes* a, const Lanes* b, Index stride, Index rows,
                                      EachRow each_row = {}) {
  Block<Count> sum{};
  _Pragma("GCC unroll 4") for (Index k = 0; k < rows; ++k) {
    each_row();
    // The operand with fewer vectors stays in registers while the other passes through one.
    if constexpr (kGroup <= kLanes) {
      Lanes row[Count];
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) row[c] = b[c * stride + k];
      LSQ_UNROLL
      for (int i = 0; i < Width; ++i) {
        const Lanes factor = splat_lane(a + k, i);
        LSQ_UNROLL
        for (int c = 0; c < Count; ++c) sum.at[i][c] = mul_add(factor, row[c], sum.at[i][c]);
      }
    } else {
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c) {
        const Lanes entry = in_register(b[c * stride + k]);
        LSQ_UNROLL
        for (int i = 0; i < Width; ++i) {
          sum.at[i][c] = mul_add(splat_lane(a + k, i), entry, sum.at[i][c]);
        }
      }
    }
  }
  return sum;
}

// Adds A'B, over `rows` rows, to the kLanes rows at `target`. A is one panel; B and the target are
// `count` ≤ kGroup panels.
void add_panel_product(const Lanes* a, const Lanes* b, Index b_stride, Index rows, Index count,
                       Lanes* target, Index target_stride);

// Adds A'B to `sums`, where A is some rows of `a`, and B the first `panels` panels of a tile.
void add_cross_product(const PanelMatrix& a, Range rows, const PanelMatrix& tile, Index panels,
                       const PanelMatrix& sums);

// The sums of squares of the columns of one panel.
Lanes panel_squares(const Lanes* panel, Index rows);

}  // namespace lsq
