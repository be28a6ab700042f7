// The Gram matrix of a centred, scaled and weighted sparse matrix, from its stored entries.
//
// With r = √w, A = S − r m', where S is as sparse as X and m holds the scaled centres. So A'A is
// S'S plus a term of rank two, and AA' likewise. That term would cancel the leading digits of a
// column with a large mean. Only a column whose stored rows hold most of the weight can have one,
// and those columns are centred in S itself.
#include "dense/gram.hpp"
#include "matrix/columns.hpp"
#include "matrix/moments.hpp"
#include "matrix/sparse.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// The fewest entries that are sorted at once. They and their transpose fit the second-level cache.
constexpr double kPartEntries = 32768;
constexpr double kMostBlocks = 256;

// Up to this density, scattering products of stored entries beats the dense kernel. It was measured
// at 0.15 for an order of 1,000 and 0.04 for 2,500.
double largest_density(Index order) {
  return std::lerp(0.15, 0.04, std::clamp((order - 1000) / 1500.0, 0.0, 1.0));
}

// Adds (P − u t')'(P − u t'), given P and its transpose. Each task sums whole columns of the
// result.
void add_products(const SparseMatrix& p, const SparseMatrix& transpose, const Vector& u,
                  const Vector& t, const Gram& products) {
  const Index order = p.cols();
  const Vector half = p.cross(Vector::Zero(order), u) - 0.5 * u.squaredNorm() * t;
  const double flops = 8 * p.stored() * (1 + p.stored() / (p.rows() + 1)) + 4.0 * order * order;
  const Index panels = ceil_div(order, kLanes);
  // The last columns are the longest, so they start first.
  parallel_for(panels, flops, [&](Index task) {
    const Range own = Range{0, order}.piece(panels - 1 - task, kLanes);
    Vector sums(own.end);
    for (Index j = own.begin; j < own.end; ++j) {
      sums.head(j + 1) = -t[j] * half.head(j + 1) - half[j] * t.head(j + 1);
      const ColumnView column = p.column(j);
      for (Index k = 0; k < column.size(); ++k) {
        const ColumnView later = transpose.column(column.rows[std::min(k + 8, column.size() - 1)]);
        __builtin_prefetch(later.rows);
        __builtin_prefetch(later.values.data());
        // The row has an entry in column j, which ends the loop.
        const ColumnView row = transpose.column(column.rows[k]);
        const double value = column.values[k];
        for (Index e = 0; row.rows[e] < j; ++e)
          sums[row.rows[e]] = mul_add(value, row.values[e], sums[row.rows[e]]);
        sums[j] = mul_add(value, value, sums[j]);
      }
      for (Index i = 0; i <= j; ++i) products(i, j) += sums[i];
    }
    checkpoint();
  });
}

class SparseGram {
 public:
  SparseGram(const SparseMatrix& x, const GramOptions& options)
      : x_(x),
        options_(options),
        roots_(options.weights.size() ? Vector(options.weights.cwiseSqrt())
                                      : Vector::Ones(x.rows())),
        centred_in_place_(x.cols()),
        offsets_(x.cols()) {
    const double total = roots_.squaredNorm();
    parallel_pieces({0, x.cols()}, 1 + x.cols() / 128, 4 * x.stored(), [&](Range cols) {
      for (Index j = cols.begin; j < cols.end; ++j) {
        const ColumnView column = x.column(j);
        double weight = column.size();
        if (options.weights.size()) {
          weight = options.weights(std::span(column.rows, column.values.size())).sum();
        }
        centred_in_place_[j] = options.center[j] != 0 && 2 * weight > total;
        offsets_[j] = centred_in_place_[j] ? 0.0 : options.center[j] * options.scale[j];
      }
    });
  }

  // The entries of S, at most.
  double stored() const { return x_.stored() + 1.0 * x_.rows() * centred_in_place_.count(); }

  // Sums over blocks of the rows, or for AA' of the columns. Each block has a result of its own, so
  // it must do 16 steps for each entry of that. Sorting an entry and finding its row cost about 64.
  // A block is taken in parts, each just long enough to repay one pass over the result.
  Gram sum() const {
    const Index order = options_.by_rows ? x_.rows() : x_.cols();
    const Range all{0, options_.by_rows ? x_.cols() : x_.rows()};
    const double entries = stored();
    const double squares = 1.0 * order * order;
    const double steps = entries * (64 + entries / (2 * all.size()));
    const double parts = std::max(entries / std::max(kPartEntries, squares / 8), 1.0);
    const double blocks = std::clamp(steps / (16 * squares), 1.0, std::min(parts, kMostBlocks));
    const Index block_length = ceil_div(all.size(), static_cast<Index>(blocks));
    const Index part_length = ceil_div(block_length, static_cast<Index>(parts / blocks));
    require_memory(8 * squares + 24 * entries / parts);
    return parallel_reduce(all.pieces(block_length), 16 * steps, [&](Index b) {
      const Range block = all.piece(b, block_length);
      Gram products(order, order);
      for (Index k = 0; k < block.pieces(part_length); ++k)
        add_part(block.piece(k, part_length), products);
      return products;
    });
  }

 private:
  void add_part(Range summed, const Gram& products) const {
    if (options_.by_rows) {
      const SparseArrays part = part_of({0, x_.rows()}, summed);
      add_products(part.view().transposed().view(), part.view(),
                   offsets_.segment(summed.begin, summed.size()), roots_, products);
    } else {
      const SparseArrays part = part_of(summed, {0, x_.cols()});
      add_products(part.view(), part.view().transposed().view(),
                   roots_.segment(summed.begin, summed.size()), offsets_, products);
    }
  }

  // A rectangle of S.
  SparseArrays part_of(Range rows, Range cols) const {
    SparseArrays part{rows.size(), Indices(cols.size() + 1), {}, {}};
    std::vector<ColumnView> columns(cols.size());
    for (Index c = 0; c < cols.size(); ++c) {
      const Index j = cols.begin + c;
      columns[c] = rows.size() == x_.rows() ? x_.column(j) : x_.column(j, rows);
      part.starts[c + 1] =
          part.starts[c] + (centred_in_place_[j] ? rows.size() : columns[c].size());
    }
    part.row_indices.resize(part.starts.back());
    part.values.resize(part.starts.back());
    parallel_pieces(
        {0, cols.size()}, 1 + cols.size() / 128, 8.0 * part.values.size(), [&](Range piece) {
          for (Index c = piece.begin; c < piece.end; ++c) {
            write_column(cols.begin + c, columns[c], rows, part.row_indices.data() + part.starts[c],
                         part.values.data() + part.starts[c]);
          }
        });
    return part;
  }

  void write_column(Index j, ColumnView column, Range rows, int* row_indices,
                    double* values) const {
    const double center = centred_in_place_[j] ? options_.center[j] : 0.0;
    const auto write = [&](Index at, Index i, double x) {
      row_indices[at] = static_cast<int>(i - rows.begin);
      values[at] = (x - center) * options_.scale[j] * roots_[i];
    };
    if (centred_in_place_[j]) {
      for (Index i = rows.begin; i < rows.end; ++i) write(i - rows.begin, i, 0.0);
    }
    for (Index k = 0; k < column.size(); ++k) {
      const Index i = column.rows[k];
      write(centred_in_place_[j] ? i - rows.begin : k, i, column.values[k]);
    }
  }

  const SparseMatrix& x_;
  const GramOptions& options_;
  Vector roots_;  // r
  Eigen::VectorX<bool> centred_in_place_;
  Vector offsets_;  // m
};

}  // namespace

bool SparseMatrix::has_fast_gram() const {
  return stored() < largest_density(std::min(rows(), cols())) * rows() * cols();
}

Gram SparseMatrix::gram(const GramOptions& options) const {
  if (!has_fast_gram()) return Matrix::gram(options);
  const SparseGram sparse(*this, options);
  // Very unequal weights can leave most columns to be centred in place.
  if (sparse.stored() > 3 * largest_density(std::min(rows(), cols())) * rows() * cols())
    return Matrix::gram(options);
  Gram products = sparse.sum();
  const Vector squares = products.diagonal();
  if (!squares.allFinite()) throw NonFinite();
  // A column of A, unlike a row, must keep its digits however small it is beside the others.
  for (Index j = 0; j < cols() && !options.by_rows; ++j) {
    if (safely_squared(std::sqrt(squares[j]))) continue;
    const double largest = largest_deviation(column(j), rows(), options.center[j]);
    const double scaled = std::abs(largest * options.scale[j]);
    if (scaled != 0 && !safely_squared(scaled)) throw NonFinite();
  }
  return products;
}

}  // namespace lsq
