// A view of a dense matrix that notes whether anything read through it lies outside [0, 2].
//
// Dosages must be searched for codes of missing calls. Looking at each tile while it is in the
// cache spares that search a pass of its own.
#pragma once

#include <atomic>

#include "matrix/matrix.hpp"

namespace lsq {

class RangeWatch final : public Matrix {
 public:
  explicit RangeWatch(const Matrix& x) : Matrix(x.rows(), x.cols()), x_(x) {}

  bool saw_other_values() const { return saw_other_values_; }

  // For the tiles of `cross_observed`, which are shifted by column and start at a whole panel.
  void copy_tile(Range rows, Range cols, const TileTarget& target) const override {
    x_.copy_tile(rows, cols, target);
    for (Index first = 0; first < cols.size(); first += kLanes) {
      const Lanes* panel = target.tile->panel((target.first_lane + first) / kLanes);
      Lanes lows = splat(kInfinity), highs = -lows;
      for (Index k = 0; k < rows.size(); ++k) widen(lows, highs, panel[target.first_row + k]);
      for (int lane = 0; lane < std::min<Index>(kLanes, cols.size() - first); ++lane) {
        const double shift = target.along_lanes.shift_at(first + lane);
        note(lows[lane] + shift, highs[lane] + shift);
      }
    }
  }

  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override {
    x_.visit_columns(columns, [&](Index position, ColumnView column) {
      Lanes lows = splat(kInfinity), highs = -lows;
      Index i = 0;
      for (; i + kLanes <= column.size(); i += kLanes) widen(lows, highs, load(&column.values[i]));
      for (; i < column.size(); ++i) widen(lows, highs, splat(column.values[i]));
      for (int lane = 0; lane < kLanes; ++lane) note(lows[lane], highs[lane]);
      visitor(position, column);
    });
  }

  double entry(Index i, Index j) const override { return x_.entry(i, j); }
  bool is_sparse() const override { return false; }
  bool is_row_major() const override { return x_.is_row_major(); }
  double stored() const override { return x_.stored(); }

 private:
  LSQ_INLINE static void widen(Lanes& lows, Lanes& highs, Lanes x) {
    lows = x < lows ? x : lows;
    highs = x > highs ? x : highs;
  }

  // Codes are whole numbers, so the margin for the rounding of a shift can be wide.
  void note(double low, double high) const {
    if ((low < -0.5 || high > 2.5) && !saw_other_values_) saw_other_values_ = true;
  }

  const Matrix& x_;
  mutable std::atomic<bool> saw_other_values_ = false;
};

}  // namespace lsq
