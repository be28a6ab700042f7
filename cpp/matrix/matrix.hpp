// The design-matrix interface. Solvers read data through it and never know the storage.
//
// A storage gives two things, both as float64: a tile for the dense kernels, and whole columns for
// the coordinate methods. Centring, scaling and weights are applied on the way, never stored.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "matrix/lines.hpp"
#include "matrix/panels.hpp"

namespace lsq {

// (x − shift) · scale along one axis of a tile. A null pointer leaves that step out.
struct AxisTransform {
  const double* shift = nullptr;
  const double* scale = nullptr;

  AxisTransform from(Index i) const {
    return {shift ? shift + i : nullptr, scale ? scale + i : nullptr};
  }
  LSQ_INLINE double shift_at(Index i) const { return shift ? shift[i] : 0.0; }
  LSQ_INLINE double scale_at(Index i) const { return scale ? scale[i] : 1.0; }
};

// The place in a panel matrix where a storage writes a rectangle of its entries. The rectangle's
// entry (k, l) goes to tile(first_row + k, first_lane + l), transformed along both axes.
struct TileTarget {
  const PanelMatrix* tile;
  Index first_row;
  Index first_lane;
  AxisTransform along_rows;
  AxisTransform along_lanes;
  bool transposed;  // k counts the storage's columns and l its rows

  LSQ_INLINE void put(Index k, Index l, double x) const {
    (*tile)(first_row + k, first_lane + l) =
        (x - (along_rows.shift_at(k) + along_lanes.shift_at(l))) * along_lanes.scale_at(l) *
        along_rows.scale_at(k);
  }

  // The target for the rectangle without its first `count` columns of the storage.
  TileTarget from_column(Index count) const {
    return transposed
               ? TileTarget{tile,        first_row + count,
                            first_lane,  along_rows.from(count),
                            along_lanes, true}
               : TileTarget{
                     tile, first_row, first_lane + count, along_rows, along_lanes.from(count),
                     false};
  }

  // Writes `value` to the whole rectangle.
  void fill(Index rows, Index cols, double value) const;
};

// One column: all its entries, or, if `rows` is set, those that are not zero.
struct ColumnView {
  std::span<const double> values;
  const std::int32_t* rows = nullptr;
  bool sparse = false;
  std::span<const Index> missing = {};  // rows whose values are imputed

  Index size() const { return std::ssize(values); }
  // With the zeros filled in.
  void copy_to(Eigen::Ref<Vector> out) const;
};

class Matrix {
 public:
  using ColumnVisitor = FunctionRef<void(Index position, ColumnView column)>;

  Matrix(Index rows, Index cols) : rows_(rows), cols_(cols) {}
  virtual ~Matrix() = default;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  virtual void copy_tile(Range rows, Range cols, const TileTarget& target) const = 0;

  // Visits the given columns in order, on this thread. A view lasts until the visitor returns.
  virtual void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const = 0;

  virtual double entry(Index i, Index j) const = 0;
  virtual bool is_sparse() const = 0;
  virtual bool is_row_major() const { return false; }
  // Where floating-point rows or columns lie contiguously.
  virtual std::optional<Lines> lines() const { return std::nullopt; }
  // The number of entries that are stored.
  virtual double stored() const = 0;

  // visit_columns, with the zeros of sparse columns filled in.
  void visit_dense_columns(std::span<const Index> columns,
                           FunctionRef<void(Index position, const double* values)> visitor) const;

  // visit_columns over threads, for all columns or for some.
  void for_each_column(ColumnVisitor visitor) const;
  void for_each_column(std::span<const Index> columns, ColumnVisitor visitor) const;

 private:
  Index rows_;
  Index cols_;
};

}  // namespace lsq
