#include "matrix/sparse.hpp"

namespace lsq {

Index SparseMatrix::find(Index i, Index j) const {
  return std::lower_bound(row_indices_ + starts_[j], row_indices_ + starts_[j + 1], i) -
         row_indices_;
}

double SparseMatrix::entry(Index i, Index j) const {
  const Index at = find(i, j);
  return at < starts_[j + 1] && row_indices_[at] == i ? values_[at] : 0.0;
}

void SparseMatrix::copy_tile(Range rows, Range cols, const TileTarget& target) const {
  target.fill(rows.size(), cols.size(), 0.0);
  for (Index j = cols.begin; j < cols.end; ++j) {
    for (Index at = find(rows.begin, j); at < starts_[j + 1] && row_indices_[at] < rows.end; ++at) {
      Index k = row_indices_[at] - rows.begin, l = j - cols.begin;
      if (target.transposed) std::swap(k, l);
      target.put(k, l, values_[at]);
    }
  }
}

// A column that is mostly filled is handed over dense.
void SparseMatrix::visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const {
  Vector filled;
  for (Index c = 0; c < std::ssize(columns); ++c) {
    if (!is_filled(columns[c])) {
      visitor(c, column(columns[c]));
      continue;
    }
    filled.resize(rows());
    column(columns[c]).copy_to(filled);
    visitor(c, {{filled.data(), static_cast<std::size_t>(rows())}});
  }
}

}  // namespace lsq
