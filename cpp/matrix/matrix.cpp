#include "matrix/matrix.hpp"

#include "dense/factor.hpp"
#include "matrix/columns.hpp"
#include "matrix/products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

Design centred(const Matrix& x, const Vector& center) {
  Design design({&x}, false);
  design.shift = center;
  return design;
}

}  // namespace

void TileTarget::fill(Index rows, Index cols, double value) const {
  if (transposed) std::swap(rows, cols);
  const AxisTransform down = along_rows;  // a local copy cannot alias the tile
  const auto write = [&](auto* out, Index stride, const auto shifted, const auto scale) {
    if (down.shift || down.scale) {
      for (Index k = 0; k < rows; ++k)
        out[k * stride] = (shifted - down.shift_at(k)) * scale * down.scale_at(k);
    } else {
      for (Index k = 0; k < rows; ++k) out[k * stride] = shifted * scale;
    }
  };
  for (Index l = 0; l < cols;) {
    if ((first_lane + l) % kLanes != 0 || l + kLanes > cols) {
      write(&(*tile)(first_row, first_lane + l), kLanes, value - along_lanes.shift_at(l),
            along_lanes.scale_at(l));
      ++l;
    } else {
      write(tile->panel((first_lane + l) / kLanes) + first_row, 1,
            make_lanes([&](int i) { return value - along_lanes.shift_at(l + i); }),
            make_lanes([&](int i) { return along_lanes.scale_at(l + i); }));
      l += kLanes;
    }
  }
}

void ColumnView::copy_to(Eigen::Ref<Vector> out) const {
  if (sparse) {
    out.setZero();
    for (Index k = 0; k < size(); ++k) out[rows[k]] = values[k];
  } else {
    out = Vector::Map(values.data(), size());
  }
}

Array2d Matrix::times(const Vector& center, const ArrayView& b) const {
  return lsq::cross(centred(*this, center).transposed(), b);
}

Array2d Matrix::cross(const Vector& center, const ArrayView& v) const {
  return lsq::cross(centred(*this, center), v);
}

void Matrix::cross_blocks(std::span<const Index> columns, const ArrayView& v,
                          BlockVisitor visitor) const {
  const Index count = std::ssize(columns);
  const Index width = v.cols();
  const ColumnPointers vectors = pointers_to(v);
  // A sparse column reads scattered rows of V, so the entries of each row are laid side by side.
  const PanelMatrix by_rows = is_sparse() && width > 1 ? PanelMatrix::from(v) : PanelMatrix();
  const double per_column = 8 + stored() / std::max<Index>(cols_, 1);
  // Tasks of about 100,000 entries.
  const Index length = std::clamp<Index>(static_cast<Index>(1e5 / per_column), 16, 512);
  parallel_pieces({0, count}, length, (8.0 + 2 * width) * per_column * count, [&](Range piece) {
    RowMajor products(piece.size(), width);
    visit_columns(columns.subspan(piece.begin, piece.size()), [&](Index c, ColumnView column) {
      double* out = products.row(c).data();
      if (!column.sparse) {
        dots(column.values.data(), vectors, rows_, out);
      } else if (width == 1) {
        *out = sparse_dot(column, v.data());
      } else {
        sparse_dots(column, by_rows, out);
      }
    });
    visitor(piece.begin, products);
    checkpoint();
  });
}

Gram Matrix::gram(const GramOptions& options) const {
  Design design = centred(*this, options.center);
  design.scale = options.scale;
  design.set_weights({options.weights.data(), static_cast<std::size_t>(options.weights.size())});
  if (options.by_rows) design = design.transposed();
  Gram products = lsq::gram(design, design.cols());
  // The pass changes the scale only where squares are out of range.
  if (design.scale != options.scale) throw NonFinite();
  return products;
}

void Matrix::visit_dense_columns(std::span<const Index> columns,
                                 FunctionRef<void(Index, const double*)> visitor) const {
  Vector filled;
  visit_columns(columns, [&](Index position, ColumnView column) {
    if (!column.sparse) return visitor(position, column.values.data());
    filled.resize(rows_);
    column.copy_to(filled);
    visitor(position, filled.data());
  });
}

void Matrix::for_each_column(ColumnVisitor visitor) const {
  for_each_column(indices({0, cols_}), visitor);
}

void Matrix::for_each_column(std::span<const Index> columns, ColumnVisitor visitor) const {
  const Index count = std::ssize(columns);
  const double per_column = 1 + stored() / std::max<Index>(cols_, 1);
  // Tasks of 16,000 to 250,000 entries, 128 of them if the list allows. Row-major data are read
  // best in long tasks.
  const double longest = 2.5e5 / per_column;
  const double wanted = is_row_major() ? longest : std::clamp(count / 128.0, longest / 16, longest);
  const Index length =
      std::clamp<Index>(static_cast<Index>(wanted), 1, std::max<Index>(count / 8, 1));
  parallel_pieces({0, count}, round_up(length, 8), 16 * per_column * count, [&](Range piece) {
    visit_columns(columns.subspan(piece.begin, piece.size()),
                  [&](Index position, ColumnView view) { visitor(piece.begin + position, view); });
    checkpoint();
  });
}

}  // namespace lsq
