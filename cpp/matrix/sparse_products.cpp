// The products and the transpose of a sparse matrix.
#include "matrix/columns.hpp"
#include "matrix/sparse.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Entries of a result that one task scatters into, in the second-level cache.
constexpr Index kBandEntries = 16384;
// Two tasks for each core of a large machine.
constexpr Index kMostTasks = 128;

// Each block of columns fills a result of its own. With 16 steps of work for each entry of that
// result, clearing and merging it add a few percent.
Index block_count(double work, double result_size, Index most) {
  return std::clamp<Index>(static_cast<Index>(work / (16 * (result_size + 1024))), 1, most);
}

Range block_of(Index size, Index block, Index blocks) {
  return {size * block / blocks, size * (block + 1) / blocks};
}

// Covers a row of `width` numbers by calls of f.operator()<Piece>(first), where each Piece is an
// array of a fixed length, which stays in registers.
template <typename F>
LSQ_INLINE void for_each_piece(Index width, const F& f) {
  Index first = 0;
  const auto take = [&]<int Length>() {
    for (; first + Length <= width; first += Length)
      f.template operator()<Eigen::Array<double, 1, Length>>(first);
  };
  take.template operator()<16>();
  take.template operator()<8>();
  take.template operator()<4>();
  take.template operator()<2>();
  take.template operator()<1>();
}

// Adds some columns of X − center, times their rows of B, to some rows of the row-major `out`.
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
      for_each_piece(width, [&]<typename Piece>(Index first) {
        const Piece factors = Piece::Map(&b(j, first));
        Piece::Map(&offset[first]) += center[j] * factors;
        for (Index k = 0; k < column.size(); ++k)
          Piece::Map(out + column.rows[k] * width + first) += column.values[k] * factors;
      });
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
Indices sort_by_rows(const SparseMatrix& x, const Place& place) {
  const Index n = x.rows();
  const Index blocks = block_count(4 * x.stored(), n, kMostTasks);
  require_memory(8.0 * (blocks + 1) * n);
  // For each block of columns and each row: first its count of entries, then where its next goes.
  std::vector<Indices> next(blocks);
  parallel_for(blocks, 16 * x.stored(), [&](Index block) {
    next[block].resize(n);
    for (const Index row : x.row_indices(block_of(x.cols(), block, blocks))) ++next[block][row];
  });
  Indices starts(n + 1);
  parallel_pieces({0, n}, 2048, 8.0 * blocks * n, [&](Range rows) {
    for (Indices& counts : next) {
      for (Index i = rows.begin; i < rows.end; ++i)
        starts[i] += std::exchange(counts[i], starts[i]);
    }
  });
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
  parallel_for(blocks, 16 * x.stored(), [&](Index block) {
    const Range own = block_of(x.cols(), block, blocks);
    Index* cursors = next[block].data();
    for (Index i = 0; i < n; ++i) cursors[i] += starts[i];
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

SparseArrays SparseMatrix::transposed() const {
  require_memory(bytes());
  const Index count = starts_.back();
  SparseArrays result{cols(), {}, Eigen::VectorXi(count), Vector(count)};
  result.starts = sort_by_rows(*this, [&](Index at, Index, Index j, double value) {
    result.row_indices[at] = static_cast<int>(j);
    result.values[at] = value;
  });
  return result;
}

// Tasks are bands of rows within blocks of columns. A band needs no result of its own, but it must
// search every column for its start, so it has to hold about 64 entries of each.
Array2d SparseMatrix::times(const Vector& center, const ArrayView& b) const {
  const Index n = rows();
  const Index width = b.cols();
  if (width == 0) return Array2d(n, 0);
  const Indices columns = columns_that_count(*this, b);
  const double per_column = stored() / (cols() + 1);
  const double work = per_column * columns.size();
  const Index bands = 1 + std::min(static_cast<Index>(per_column / 64), n * width / kBandEntries);
  const Index blocks = block_count(work, n, ceil_div(kMostTasks, bands));
  require_memory(8.0 * (blocks + 1) * n * width);
  const RowMajor factors = b;
  Array2d transpose = parallel_sum(blocks, 16 * work * width, [&](Index block) {
    const Range own = block_of(std::ssize(columns), block, blocks);
    Array2d part = checked_array(width, n);
    parallel_for(bands, 16 * work * width / blocks, [&](Index band) {
      const Range band_rows = block_of(n, band, bands);
      std::fill_n(part.data() + band_rows.begin * width, band_rows.size() * width, 0.0);
      add_columns(*this, std::span(columns).subspan(own.begin, own.size()), band_rows, center,
                  factors, part.data());
      checkpoint();
    });
    return part;
  });
  if (width == 1) {
    transpose.resize(n, 1);  // the size is the same, so the entries stay
    return transpose;
  }
  Array2d result = checked_array(n, width);
  parallel_pieces({0, n}, 1 + kBandEntries / width, 8.0 * result.size(), [&](Range band) {
    result.middleRows(band.begin, band.size()) =
        transpose.middleCols(band.begin, band.size()).transpose();
  });
  return result;
}

// Rows do not show which columns are filled, so the centre is subtracted afterwards. Where that
// cancels more than three digits in most rows, the product is done again by columns.
Array2d SparseRowMatrix::times(const Vector& center, const ArrayView& b) const {
  if (b.cols() == 1) {
    const double offset = dot(center.data(), b.data(), cols());
    Array2d result = checked_array(rows(), 1);
    const double work = stored() + 4.0 * rows();
    const Index length = 1 + static_cast<Index>(kBandEntries * rows() / (work + 1));
    parallel_pieces({0, rows()}, length, 16 * work, [&](Range band) {
      for (Index i = band.begin; i < band.end; ++i)
        result(i, 0) = sparse_dot(transpose_.column(i), b.data()) - offset;
      checkpoint();
    });
    const double least = center.cwiseProduct(b).lpNorm<Eigen::Infinity>() / 1024;
    if (least == 0 || 2 * (result.array().abs() < least).count() <= rows()) return result;
  }
  return transpose_.transposed().view().times(center, b);
}

Array2d SparseMatrix::cross(const Vector& center, const ArrayView& v) const {
  const Index width = v.cols();
  // Eigen would sum the columns themselves in an order that depends on their address.
  const Eigen::RowVectorXd sums = (1.0 * v).colwise().sum();
  // Laying the rows of V side by side repays only if each is read several times.
  const bool by_entries = width > 1 && stored() < 4.0 * rows();
  const RowMajor by_rows = width > 1 && !by_entries ? RowMajor(v) : RowMajor();
  Array2d result = by_entries ? cross_in_row_order(*this, v) : checked_array(cols(), width);
  for_each_column([&](Index j, ColumnView column) {
    if (!column.sparse) {
      const Vector deviations = Vector::Map(column.values.data(), rows()).array() - center[j];
      result.row(j) = deviations.transpose().lazyProduct(v);
    } else if (by_entries) {
      result.row(j) -= center[j] * sums;
    } else if (width == 1) {
      result(j, 0) = sparse_dot(column, v.data()) - center[j] * sums[0];
    } else {
      for_each_piece(width, [&]<typename Piece>(Index first) {
        Piece sum = -center[j] * Piece::Map(&sums[first]);
        for (Index k = 0; k < column.size(); ++k)
          sum += column.values[k] * Piece::Map(&by_rows(column.rows[k], first));
        result.row(j).segment(first, sum.size()) = sum;
      });
    }
  });
  return result;
}

}  // namespace lsq
