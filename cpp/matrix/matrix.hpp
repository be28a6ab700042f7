// The design-matrix interface. Solvers read data through it and never know the storage.
//
// A storage must give two things, both as float64: a tile for the dense kernels, and whole columns
// for the coordinate methods. Its products, Gram matrix and moments have defaults that are built on
// those two, and it overrides the ones that it can do faster. Centring, scaling and weights are
// applied on the way, never stored.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "matrix/lines.hpp"
#include "matrix/panels.hpp"

namespace lsq {

class CodedColumns;
class Gram;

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

// One column: all its entries, or, if it is `sparse`, the stored ones with their rows.
struct ColumnView {
  std::span<const double> values;
  const std::int32_t* rows = nullptr;
  bool sparse = false;
  std::span<const Index> missing = {};  // rows whose values are imputed

  Index size() const { return std::ssize(values); }
  // With the zeros filled in.
  void copy_to(Eigen::Ref<Vector> out) const;
};

// One row per column of the matrix, and one column per set of weights.
struct ColumnMoments {
  Array2d mean;
  Array2d sd;  // with divisor Σw; exactly 0 for a column that is constant on the weighted rows
};

// Sums over d = (x − mean) · unit, with d = 0 where the column x is missing.
struct ObservedColumn {
  double mean = 0;     // of the observed entries, or NaN if there are none
  double unit = 1;     // a power of two that keeps the sums from overflow and underflow
  double squares = 0;  // d'd
  Vector products;     // V'd
  Indices missing;     // rows, in no set order
};

// The matrix A with entries √wᵢ (xᵢⱼ − centerⱼ) scaleⱼ.
struct GramOptions {
  Vector center;
  Vector scale;
  Vector weights;  // empty for weights of 1
  bool by_rows;    // AA' in place of A'A
};

class Matrix {
 public:
  using ColumnVisitor = FunctionRef<void(Index position, ColumnView column)>;
  using BlockVisitor = FunctionRef<void(Index first_position, const RowMajor& products)>;
  using ObservedVisitor = FunctionRef<void(Index j, const ObservedColumn& column)>;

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
  // The number of entries that are stored, and the bytes that one pass over them reads.
  virtual double stored() const = 0;
  virtual double bytes() const { return 8 * stored(); }

  // (X − center)B and (X − center)'V. A centre far from zero costs no digits.
  virtual Array2d times(const Vector& center, const ArrayView& b) const;
  virtual Array2d cross(const Vector& center, const ArrayView& v) const;

  // X'V without centring, for some columns of X. Each visit gets the rows of the product for a
  // block of consecutive positions in `columns`, and may come from any thread.
  virtual void cross_blocks(std::span<const Index> columns, const ArrayView& v,
                            BlockVisitor visitor) const;

  // Visits every column, from any thread. NaN counts as missing, and infinity throws NonFinite.
  virtual void cross_observed(const ArrayView& v, ObservedVisitor visitor) const;

  // A'A or AA'. Throws NonFinite if an entry is not finite, or if its square is out of range.
  virtual Gram gram(const GramOptions& options) const;
  // Whether `gram` takes much less time than it would for a dense array of this shape.
  virtual bool has_fast_gram() const { return false; }

  // For each column of `weights`. Imputed entries count as the weighted mean of the others. Throws
  // NonFinite, also for a value in a row of weight 0.
  virtual ColumnMoments moments(const Array2d& weights) const;

  // The Euclidean norms of the centred columns, free of overflow and underflow. A NaN gives NaN.
  virtual Vector norms(const Vector& center) const;

  // The columns in terms of their carriers; see matrix/carriers.hpp. It refers to this matrix.
  virtual std::unique_ptr<CodedColumns> coded_columns(const Vector& weights) const;

  // Empty unless floating-point rows or columns lie contiguously in memory.
  virtual std::optional<Lines> lines() const { return std::nullopt; }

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
