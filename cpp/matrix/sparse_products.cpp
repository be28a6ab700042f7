#include "matrix/sparse_products.hpp"

#include "matrix/columns.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Entries of a result that one task scatters into, in the second-level cache.
constexpr Index kBandEntries = 16384;

// Each block of columns fills a result of its own, so it must do much work per entry of that.
Index block_count(double work, double result_size) {
  return std::clamp<Index>(static_cast<Index>(work / (16 * (result_size + 1024))), 1, 8);
}

Range block_of(Index size, Index block, Index blocks) {
  return {size * block / blocks, size * (block + 1) / blocks};
}

// `out` holds the given rows side by side, and starts at zero.
void add_columns(const SparseMatrix& x, std::span<const Index> columns, Range rows,
                 const Vector& center, const RowMajor& b, double* out) {
  const Index width = b.cols();
  auto target = RowMajor::Map(out + rows.begin * width, rows.size(), width);
  Eigen::RowVectorXd offset = Eigen::RowVectorXd::Zero(width);
  Vector deviations;
  for (const Index j : columns) {
    const ColumnView column = rows.size() == x.rows() ? x.column(j) : x.column(j, rows);
    if (x.is_filled(j) && center[j] != 0) {
      deviations.setConstant(rows.size(), -center[j]);
      for (Index k = 0; k < column.size(); ++k)
        deviations[column.rows[k] - rows.begin] += column.values[k];
      for (Index c = 0; c < width; ++c) target.col(c) += b(j, c) * deviations;
    } else if (width == 1) {
      offset[0] += center[j] * b(j, 0);
      sparse_axpy(b(j, 0), column, out);
    } else {
      offset += center[j] * b.row(j);
      for (Index k = 0; k < column.size(); ++k)
        target.row(column.rows[k] - rows.begin) += column.values[k] * b.row(j);
    }
  }
  if (width == 1) {
    target.array() -= offset[0];
  } else {
    target.rowwise() -= offset;
  }
}

// A zero row of B adds nothing, unless its column has a NaN for the result to show.
Indices columns_that_count(const SparseMatrix& x, const ArrayView& b) {
  Indices columns = indices({0, x.cols()});
  if (b.cols() == 1 && 2 * (b.array() != 0).count() < x.cols()) {
    const double* values = x.column(0).values.data();
    if (std::isfinite(dot(values, values, static_cast<Index>(x.stored()))))
      std::erase_if(columns, [&](Index j) { return b(j, 0) == 0; });
  }
  return columns;
}

// A counting sort: place(position, row, column, value) for each entry. Returns where rows start.
template <typename Place>
Counts sort_by_rows(const SparseMatrix& x, const Place& place) {
  const Index n = x.rows(), blocks = block_count(4 * x.stored(), n);
  require_memory(8.0 * (blocks + 1) * n);
  std::vector<Indices> next(blocks);
  parallel_for(blocks, 16 * x.stored(), [&](Index block) {
    next[block].resize(n);
    for (const Index row : x.row_indices(block_of(x.cols(), block, blocks))) ++next[block][row];
  });
  Counts starts(n + 1);
  Index total = 0;
  for (Index i = 0; i < n; ++i) {
    starts[i] = total;
    for (Indices& cursors : next) total += std::exchange(cursors[i], total);
  }
  starts[n] = total;
  parallel_for(blocks, 16 * x.stored(), [&](Index block) {
    const Range own = block_of(x.cols(), block, blocks);
    Index* cursors = next[block].data();
    for (Index j = own.begin; j < own.end; ++j) {
      const ColumnView column = x.column(j);
      for (Index k = 0; k < column.size(); ++k)
        place(cursors[column.rows[k]]++, column.rows[k], j, column.values[k]);
    }
    checkpoint();
  });
  return starts;
}

// X'V with the entries sorted by row, so that each column of V is read once, in order.
Array2d cross_in_row_order(const SparseMatrix& x, const ArrayView& v) {
  struct Entry {
    double value;
    Index row, column;
  };
  const Buffer<Entry> entries(static_cast<Index>(x.stored()));
  sort_by_rows(x, [&](Index at, Index i, Index j, double value) { entries[at] = {value, i, j}; });
  Array2d result = checked_array(x.cols(), v.cols());
  parallel_for(v.cols(), 16 * x.stored() * v.cols(), [&](Index c) {
    double* out = result.col(c).setZero().data();
    const double* factors = v.col(c).data();
    for (const Entry& entry : std::span(entries.data(), entries.size()))
      out[entry.column] += entry.value * factors[entry.row];
    checkpoint();
  });
  return result;
}

}  // namespace

SparseArrays sparse_transpose(const SparseMatrix& x) {
  require_memory(12 * x.stored());
  Vector values(static_cast<Index>(x.stored()));
  Eigen::VectorXi columns(values.size());
  Counts starts = sort_by_rows(x, [&](Index at, Index, Index j, double value) {
    columns[at] = static_cast<int>(j);
    values[at] = value;
  });
  return {std::move(values), std::move(columns), std::move(starts)};
}

Array2d sparse_times(const SparseMatrix& x, const Vector& center, const ArrayView& b) {
  const Index n = x.rows(), width = b.cols();
  if (width == 0) return Array2d(n, 0);
  const Indices columns = columns_that_count(x, b);
  const double work = x.stored() * columns.size() / (x.cols() + 1);
  // Bands of rows serve where each still holds a long run of every column.
  const Index height =
      work * kBandEntries > 64.0 * n * width * columns.size() ? kBandEntries / width + 1 : n + 1;
  const Index blocks = height < n ? 1 : block_count(work, n);
  require_memory(8.0 * (blocks + 1) * n * width);
  const RowMajor factors = b;
  RowMajor result = parallel_sum(blocks, 16 * work * width, [&](Index block) {
    const Range own = block_of(std::ssize(columns), block, blocks);
    RowMajor part(n, width);
    parallel_pieces({0, n}, height, 16 * work * width, [&](Range rows) {
      std::fill_n(&part(rows.begin, 0), rows.size() * width, 0.0);
      add_columns(x, std::span(columns).subspan(own.begin, own.size()), rows, center, factors,
                  part.data());
      checkpoint();
    });
    return part;
  });
  if (width == 1) return Vector::Map(result.data(), n);
  return result;
}

std::optional<Vector> sparse_rows_times(const SparseMatrix& transpose, const Vector& center,
                                        const Vector& b) {
  constexpr double kLargestCancellation = 1024;
  const Index n = transpose.cols();
  const double offset = center.size() ? dot(center.data(), b.data(), b.size()) : 0.0;
  require_memory(8.0 * n);
  Vector result(n);
  const double work = transpose.stored() + 4.0 * n;
  parallel_pieces({0, n}, 1 + static_cast<Index>(kBandEntries * n / (work + 1)), 16 * work,
                  [&](Range rows) {
                    for (Index i = rows.begin; i < rows.end; ++i)
                      result[i] = sparse_dot(transpose.column(i), b.data()) - offset;
                    checkpoint();
                  });
  if (center.size() == 0) return result;
  const double least = center.cwiseProduct(b).lpNorm<Eigen::Infinity>() / kLargestCancellation;
  if (2 * (result.array().abs() < least).count() > n) return std::nullopt;
  return result;
}

Array2d sparse_cross(const SparseMatrix& x, const Vector& center, const ArrayView& v) {
  const Index width = v.cols();
  // Eigen would sum the columns themselves in an order that depends on their address.
  const Eigen::RowVectorXd sums = (1.0 * v).colwise().sum();
  // Laying the rows of V side by side repays only if each is read several times.
  const bool by_entries = width > 1 && x.stored() < 4.0 * x.rows();
  const RowMajor by_rows = width > 1 && !by_entries ? RowMajor(v) : RowMajor();
  Array2d result = by_entries ? cross_in_row_order(x, v) : checked_array(x.cols(), width);
  x.for_each_column([&](Index j, ColumnView column) {
    if (!column.sparse) {
      const Vector deviations = Vector::Map(column.values.data(), x.rows()).array() - center[j];
      result.row(j) = deviations.transpose().lazyProduct(v);
    } else if (by_entries) {
      result.row(j) -= center[j] * sums;
    } else if (width == 1) {
      result(j, 0) = sparse_dot(column, v.data()) - center[j] * sums[0];
    } else if (width > 1) {
      Eigen::RowVectorXd row = -center[j] * sums;
      for (Index k = 0; k < column.size(); ++k)
        row += column.values[k] * by_rows.row(column.rows[k]);
      result.row(j) = row;
    }
  });
  return result;
}

Array2d sparse_outer_products(const SparseMatrix& x) {
  const Index n = x.rows();
  const double pairs = x.stored() * x.stored() / (2 * x.cols() + 1);
  const Index blocks = block_count(2 * pairs, 1.0 * n * n);
  require_memory(8.0 * (blocks + 1) * n * n);
  Array2d products = parallel_sum(blocks, 16 * pairs, [&](Index block) {
    Array2d upper = Array2d::Zero(n, n);
    for (const Index j : indices(block_of(x.cols(), block, blocks))) {
      const ColumnView column = x.column(j);
      for (Index k = 0; k < column.size(); ++k) {
        sparse_axpy(column.values[k], {column.values.first(k + 1), column.rows, true},
                    upper.col(column.rows[k]).data());
      }
      if (j % 256 == 0) checkpoint();
    }
    return upper;
  });
  products.triangularView<Eigen::StrictlyLower>() = products.transpose();
  return products;
}

}  // namespace lsq
