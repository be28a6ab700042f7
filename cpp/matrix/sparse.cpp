#include "matrix/sparse.hpp"

namespace lsq {

// Bisects without branches: each tile searches every column, and no outcome can be predicted.
Index SparseMatrix::find(Index i, Index j) const {
  Index at = starts_[j], count = starts_[j + 1] - at;
  if (i == 0 || count == 0) return at;
  for (; count > 1; count -= count / 2) at += (row_indices_[at + count / 2 - 1] < i) * (count / 2);
  return at + (row_indices_[at] < i);
}

bool SparseMatrix::is_within_shape() const {
  std::uint32_t largest = 0;  // read as unsigned, a negative index is a very large one
  for (const std::uint32_t row : row_indices({0, cols()})) largest = std::max(largest, row);
  return starts_.back() == 0 || largest < rows();
}

double SparseMatrix::entry(Index i, Index j) const {
  const Index at = find(i, j);
  return at < starts_[j + 1] && row_indices_[at] == i ? values_[at] : 0.0;
}

void SparseMatrix::copy_tile(Range rows, Range cols, const TileTarget& target) const {
  target.fill(rows.size(), cols.size(), 0.0);
  const TileTarget own = target;  // a local copy cannot alias the tile
  for (Index j = cols.begin; j < cols.end; ++j) {
    for (Index at = find(rows.begin, j); at < starts_[j + 1] && row_indices_[at] < rows.end; ++at) {
      const Index i = row_indices_[at] - rows.begin, column = j - cols.begin;
      own.transposed ? own.put(column, i, values_[at]) : own.put(i, column, values_[at]);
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

void SparseRowMatrix::copy_tile(Range rows, Range cols, const TileTarget& target) const {
  TileTarget turned = target;
  turned.transposed = !target.transposed;
  transpose_.copy_tile(cols, rows, turned);
}

// One pass over the rows gathers every column between the first and the last that is asked for.
void SparseRowMatrix::visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const {
  if (columns.empty()) return;
  const Range span{std::ranges::min(columns), std::ranges::max(columns) + 1};
  std::vector<std::vector<double>> values(span.size());
  std::vector<std::vector<std::int32_t>> row_indices(span.size());
  for (std::int32_t i = 0; i < rows(); ++i) {
    const ColumnView row = transpose_.column(i, span);
    for (Index k = 0; k < row.size(); ++k) {
      values[row.rows[k] - span.begin].push_back(row.values[k]);
      row_indices[row.rows[k] - span.begin].push_back(i);
    }
  }
  for (Index c = 0; c < std::ssize(columns); ++c) {
    const Index j = columns[c] - span.begin;
    visitor(c, {values[j], row_indices[j].data(), true});
  }
}

}  // namespace lsq
