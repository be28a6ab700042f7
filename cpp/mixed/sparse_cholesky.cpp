#include "mixed/sparse_cholesky.hpp"

#include <Eigen/OrderingMethods>

#include "runtime/call.hpp"

namespace lsq {
namespace {

// A scattered update costs about as much as 25 dense ones, so the tail starts at the first column
// that reaches a fifth of the remaining rows.
constexpr double kTailDensity = 0.2;

std::vector<std::int32_t> minimum_degree_order(Index size,
                                               const std::vector<SparseCholesky::Entry>& entries) {
  std::vector<Eigen::Triplet<float>> triplets;
  for (const auto& [i, j] : entries) triplets.emplace_back(i, j, 1);
  for (int i = 0; i < size; ++i) triplets.emplace_back(i, i, 1);
  Eigen::SparseMatrix<float> pattern(size, size);
  pattern.setFromTriplets(triplets.begin(), triplets.end());
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order;
  Eigen::AMDOrdering<int>()(pattern, order);
  std::vector<std::int32_t> position(size);
  for (int k = 0; k < size; ++k) position[order.indices()[k]] = k;
  return position;
}

// The same elimination tree, and so the same fill, taken by height. Minimum degree finishes one
// subtree after another, which would leave cheap columns among those of the dense tail.
std::vector<std::int32_t> leaves_first(const std::vector<std::int32_t>& position,
                                       const std::vector<SparseCholesky::Entry>& entries) {
  const auto size = static_cast<std::int32_t>(position.size());
  std::vector<SparseCholesky::Entry> by_row;
  for (const auto& [i, j] : entries)
    by_row.emplace_back(std::max(position[i], position[j]), std::min(position[i], position[j]));
  std::ranges::sort(by_row);
  // Liu's algorithm: a row adopts the roots of the subtrees that it touches.
  std::vector<std::int32_t> ancestor(size, -1), height(size), order(size), result(size);
  for (auto [row, at] : by_row) {
    while (at != row) {
      const std::int32_t next = std::exchange(ancestor[at], row);
      if (next < 0) height[row] = std::max(height[row], height[at] + 1);
      at = next < 0 ? row : next;
    }
  }
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(height[position[i]], position[i]); });
  for (std::int32_t k = 0; k < size; ++k) result[order[k]] = k;
  return result;
}

}  // namespace

SparseCholesky::SparseCholesky(Index size, const std::vector<Entry>& entries, bool reorder)
    : size_(size), position_(size) {
  std::iota(position_.begin(), position_.end(), 0);
  if (reorder) position_ = leaves_first(minimum_degree_order(size, entries), entries);
  analyze(entries);
  const double tail = size_ - tail_start_;
  require_memory(24 * tail * tail + 16.0 * rows_.size());
}

SparseCholesky SparseCholesky::of_identity_plus(const SparseMatrix& a) {
  const auto for_upper_half = [&](const auto& visit) {
    for (Index j = 0; j < a.cols(); ++j) {
      const ColumnView column = a.column(j, {0, j + 1});
      for (Index k = 0; k < column.size(); ++k) visit(column.rows[k], j, column.values[k]);
    }
  };
  std::vector<Entry> entries;
  for_upper_half([&](Index i, Index j, double) {
    if (i < j) entries.emplace_back(i, j);
  });
  SparseCholesky result(a.cols(), entries, !entries.empty());
  result.set_identity();
  for_upper_half([&](Index i, Index j, double value) { result.at(result.place(i, j)) += value; });
  if (std::isnan(result.factor()))
    throw std::invalid_argument(
        "G is so much larger than R that the random effects are not determined");
  return result;
}

// A column's pattern is its own, joined with those of its children in the elimination tree.
void SparseCholesky::analyze(const std::vector<Entry>& entries) {
  Indices first(size_ + 2);
  for (const auto& [i, j] : entries) ++first[std::min(position_[i], position_[j]) + 2];
  std::partial_sum(first.begin(), first.end(), first.begin());
  std::vector<std::int32_t> own(entries.size()), marked(size_, -1), child(size_, -1),
      sibling(size_);
  for (const auto& [i, j] : entries) {
    own[first[std::min(position_[i], position_[j]) + 1]++] = std::max(position_[i], position_[j]);
  }
  for (std::int32_t j = 0; j < size_; tail_start_ = ++j) {
    const auto include = [&](std::int32_t row) {
      if (std::exchange(marked[row], j) != j) rows_.push_back(row);
    };
    include(j);
    for (Index k = first[j]; k < first[j + 1]; ++k) include(own[k]);
    for (std::int32_t c = child[j]; c >= 0; c = sibling[c]) {
      for (Index k = starts_[c] + 1; k < starts_[c + 1]; ++k) include(rows_[k]);
    }
    const Index count = std::ssize(rows_) - starts_[j];
    if (count >= kTailDensity * (size_ - j)) break;
    if (std::ssize(rows_) >= std::numeric_limits<std::int32_t>::max()) {
      throw OutOfMemory("the factor of the random effects needs over 2³¹ entries, or 40 GB");
    }
    std::sort(rows_.begin() + starts_[j], rows_.end());
    starts_.push_back(std::ssize(rows_));
    if (count > 1) sibling[j] = std::exchange(child[rows_[starts_[j] + 1]], j);
    if (j % 1024 == 0) checkpoint();
  }
  rows_.resize(starts_.back() + 1);  // one spare entry keeps `below` in bounds
}

SparseCholesky::Place SparseCholesky::place(Index i, Index j) const {
  const auto [column, row] = std::minmax(position_[i], position_[j]);
  const auto start = static_cast<std::int32_t>(tail_start_);
  if (column >= start) return {column - start, row - start};
  const auto found =
      std::lower_bound(rows_.begin() + starts_[column], rows_.begin() + starts_[column + 1], row);
  return {static_cast<std::int32_t>(found - rows_.begin()), -1};
}

void SparseCholesky::set_identity() {
  values_.assign(rows_.size(), 0.0);
  for (Index j = 0; j < tail_start_; ++j) values_[starts_[j]] = 1;
  tail_factor_.reset();
  tail_.emplace(size_ - tail_start_, size_ - tail_start_);
  for (Index j = 0; j < tail_->pivots(); ++j) (*tail_)(j, j) = 1;
}

template <typename Visit>
void SparseCholesky::for_each_pair(Index j, const Visit& visit) {
  const auto rows = below(j);
  const Index count = std::ssize(rows);
  Index first_in_tail = 0;
  for (; first_in_tail < count && rows[first_in_tail] < tail_start_; ++first_in_tail) {
    Index at = starts_[rows[first_in_tail]];
    for (Index b = first_in_tail; b < count; ++b) {
      while (rows_[at] != rows[b]) ++at;
      visit(first_in_tail, b, values_[at]);
    }
  }
  for (Index b = first_in_tail; b < count; ++b) {
    double* column = &(*tail_)(0, rows[b] - tail_start_);
    for (Index a = first_in_tail; a <= b; ++a)
      visit(a, b, column[(rows[a] - tail_start_) * kLanes]);
  }
}

double SparseCholesky::factor() {
  double log_determinant = 0;
  for (Index j = 0; j < tail_start_; ++j) {
    double* column = &values_[starts_[j]];
    log_determinant += std::log(column[0]);
    const double pivot = column[0] = std::sqrt(column[0]);
    const double* l = column + 1;
    for (Index k = 1; k < starts_[j + 1] - starts_[j]; ++k) column[k] /= pivot;
    for_each_pair(j, [&](Index a, Index b, double& entry) { entry -= l[a] * l[b]; });
    if (j % 1024 == 0) checkpoint();
  }
  factor_ = values_;
  tail_factor_ = std::move(*tail_).cholesky();
  if (!tail_factor_) return kNaN;
  for (Index j = 0; j < tail_factor_->pivots(); ++j) {
    log_determinant += 2 * std::log(tail_factor_->entries()(j, j));
  }
  return log_determinant;
}

// Takahashi's recurrence: with l the column below the diagonal over its pivot, the inverse Z has
// Z[below, j] = −Z[below, below] l, which needs no entry outside the pattern.
void SparseCholesky::invert() {
  tail_ = Gram::inverse_of(*tail_factor_);
  for (Index j = tail_start_ - 1; j >= 0; --j) {
    const Index count = std::ssize(below(j));
    const double pivot = factor_[starts_[j]], *l = &factor_[starts_[j] + 1];
    double* z = &values_[starts_[j] + 1];
    std::fill_n(z, count, 0.0);
    double own = 0;  // the part of z[b] from the current column, kept out of memory
    for_each_pair(j, [&](Index a, Index b, double entry) {
      if (below(j)[a] < tail_start_) {
        z[a] -= entry * l[b];
        if (a < b) z[b] -= entry * l[a];
      } else if (a < b) {
        z[a] -= entry * l[b];
        own += entry * l[a];
      } else {
        z[b] -= std::exchange(own, 0) + entry * l[b];
      }
    });
    double diagonal = 1 / pivot;
    for (Index k = 0; k < count; ++k) diagonal -= (z[k] /= pivot) * l[k];
    z[-1] = diagonal / pivot;
    if (j % 1024 == 0) checkpoint();
  }
}

RowMajor SparseCholesky::solve(const RowMajor& rhs) const {
  const Index width = rhs.cols(), tail = size_ - tail_start_;
  RowMajor x(size_, width);
  for (Index i = 0; i < size_; ++i)
    std::copy_n(rhs.row(i).data(), width, x.row(position_[i]).data());
  const auto subtract = [&](Index target, double factor, Index source) {
    for (Index c = 0; c < width; ++c) x(target, c) -= factor * x(source, c);
  };
  for (Index j = 0; j < tail_start_; ++j) {
    for (Index c = 0; c < width; ++c) x(j, c) /= factor_[starts_[j]];
    for (Index k = starts_[j] + 1; k < starts_[j + 1]; ++k) subtract(rows_[k], factor_[k], j);
  }
  x.bottomRows(tail) = tail_factor_->solve_normal(x.bottomRows(tail));
  for (Index j = tail_start_ - 1; j >= 0; --j) {
    for (Index k = starts_[j] + 1; k < starts_[j + 1]; ++k) subtract(j, factor_[k], rows_[k]);
    for (Index c = 0; c < width; ++c) x(j, c) /= factor_[starts_[j]];
  }
  RowMajor result(size_, width);
  for (Index i = 0; i < size_; ++i)
    std::copy_n(x.row(position_[i]).data(), width, result.row(i).data());
  return result;
}

}  // namespace lsq
