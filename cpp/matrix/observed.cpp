// The default of Matrix::cross_observed, in which NaN marks a missing entry.
//
// A first pass sums each column about its first entry, straight from the storage. The columns that
// this leaves in doubt (those with a NaN, of an extreme size, or whose first entry is an outlier)
// are centred in a copy and summed again.
#include "matrix/columns.hpp"
#include "matrix/dense.hpp"
#include "matrix/design.hpp"
#include "matrix/moments.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Past this many columns of V, a copy costs less than the risk of a wasted first pass.
constexpr Index kWidestFirstPass = 64;
// Moving the centre to the mean may cancel two digits of a sum of squares, and no more.
constexpr double kSmallestShare = 0.01;

// For some columns A of a design: V'A, and the sums of their entries and of their squares.
struct TileSums {
  PanelMatrix products, entries, squares;

  TileSums(const Design& a, Range cols, const PanelMatrix& v)
      : products(PanelMatrix::zeros(v.cols(), cols.size())),
        entries(PanelMatrix::zeros(1, cols.size())),
        squares(PanelMatrix::zeros(1, cols.size())) {
    const Range all{0, a.rows()};
    const PanelMatrix tile(std::min(kTileRows, all.size()), cols.size());
    for (Index t = 0; t < all.pieces(kTileRows); ++t) {
      const Range rows = all.piece(t, kTileRows);
      a.copy_tile(rows, cols, tile);
      for (Index h = 0; h < tile.panels(); ++h) {
        *entries.panel(h) += std::reduce(tile.panel(h), tile.panel(h) + rows.size(), Lanes{});
        *squares.panel(h) += panel_squares(tile.panel(h), rows.size());
      }
      add_cross_product(v, rows, tile, tile.panels(), products);
      if (t % 16 == 15) checkpoint();
    }
  }
};

// Visits the columns that this pass settles, and returns the others.
Indices visit_in_place(const Matrix& x, Range block, const Design& shifted, const PanelMatrix& v,
                       const Vector& v_sums, Matrix::ObservedVisitor visitor) {
  const TileSums sums(shifted, block, v);
  ObservedColumn column;
  Indices rest;
  for (Index c = 0; c < block.size(); ++c) {
    const Index j = block.begin + c;
    const double offset = sums.entries(0, c) / x.rows();
    const double about_first = sums.squares(0, c);
    column.squares = about_first - offset * sums.entries(0, c);
    if (safely_squared(std::sqrt(about_first)) && column.squares > kSmallestShare * about_first) {
      column.mean = shifted.shift[j] + offset;
      column.products = sums.products.column(c) - offset * v_sums;
      visitor(j, column);
    } else {
      rest.push_back(j);
    }
  }
  return rest;
}

// Writes d to `out`, and returns all but its products.
ObservedColumn centre_observed(const double* values, Eigen::Ref<Vector> out) {
  const Index n = out.size();
  ObservedColumn column;
  const double first = fill_gaps(values, out.data(), n, true, column.missing);
  // Eigen would sum the column itself in an order that depends on its address.
  const double offset = (1.0 * out).sum() / (n - std::ssize(column.missing));
  out.array() -= offset;
  for (const Index i : column.missing) out[i] = 0;
  column.mean = first + offset;
  column.squares = dot(out.data(), out.data(), n);
  if (!safely_squared(std::sqrt(column.squares))) {
    column.unit = unit_scale(out.lpNorm<Eigen::Infinity>());
    out *= column.unit;
    column.squares = dot(out.data(), out.data(), n);
  }
  return column;
}

void visit_copies(const Matrix& x, const Indices& chosen, const PanelMatrix& v,
                  Matrix::ObservedVisitor visitor) {
  const Index count = std::ssize(chosen);
  Array2d centred = checked_array(x.rows(), count);
  std::vector<ObservedColumn> columns(count);
  x.visit_dense_columns(chosen, [&](Index c, const double* values) {
    columns[c] = centre_observed(values, centred.col(c));
  });
  const DenseMatrix<double> copy(centred.data(), x.rows(), count, 1, x.rows());
  const TileSums sums(Design({&copy}, false), {0, count}, v);
  for (Index c = 0; c < count; ++c) {
    columns[c].products = sums.products.column(c);
    visitor(chosen[c], columns[c]);
  }
}

}  // namespace

void Matrix::cross_observed(const ArrayView& v, ObservedVisitor visitor) const {
  const PanelMatrix panels = PanelMatrix::from(v);
  const bool first_pass = v.cols() <= kWidestFirstPass;
  const Vector v_sums = first_pass ? Vector((1.0 * v).colwise().sum()) : Vector();
  Design shifted({this}, false);
  shifted.shift = Vector::NullaryExpr(cols(), [&](Index j) { return entry(0, j); });
  // Blocks are narrow enough to give 128 tasks, and for a copy to take at most 32 MB.
  const Index groups = std::clamp<Index>(cols() / (128 * kGroupColumns), 2, 8);
  const Index width = std::clamp<Index>(4'000'000 / rows(), kLanes, groups * kGroupColumns);
  parallel_pieces({0, cols()}, width, (16.0 + 2 * v.cols()) * rows() * cols(), [&](Range block) {
    const Indices rest = first_pass ? visit_in_place(*this, block, shifted, panels, v_sums, visitor)
                                    : indices(block);
    if (!rest.empty()) visit_copies(*this, rest, panels, visitor);
    checkpoint(1.0 * block.size() / cols());
  });
}

}  // namespace lsq
