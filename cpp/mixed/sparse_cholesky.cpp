#include "mixed/sparse_cholesky.hpp"

#include <Eigen/OrderingMethods>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A scattered update costs about as much as this many dense ones (measured). So the tail starts at
// the first column that reaches 1/√25 of the remaining rows.
constexpr double kScatterCost = 25;
constexpr double kTailDensity = 0.2;
// The least work of a task: some tens of microseconds, far above the cost of handing it out.
constexpr double kTaskFlops = 4e5;
constexpr Index kTaskRows = 4096;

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
  const double tail = tail_size();
  require_memory(24 * tail * tail + 24.0 * rows_.size());
  divide_into_tasks();
}

SparseCholesky SparseCholesky::analyzed(const SparseMatrix& matrix) {
  std::vector<Entry> entries;
  for (Index j = 0; j < matrix.cols(); ++j) {
    const ColumnView column = matrix.column(j, {0, j});
    for (Index k = 0; k < column.size(); ++k) entries.emplace_back(column.rows[k], j);
  }
  return SparseCholesky(matrix.cols(), entries, !entries.empty());
}

std::optional<SparseCholesky> SparseCholesky::of(const SparseMatrix& matrix) {
  SparseCholesky result = analyzed(matrix);
  result.set_diagonal(0);
  for (Index j = 0; j < matrix.cols(); ++j) {
    const ColumnView column = matrix.column(j, {0, j + 1});
    for (Index k = 0; k < column.size(); ++k)
      result.at(result.place(column.rows[k], j)) = column.values[k];
  }
  if (!std::isfinite(result.factor())) return std::nullopt;
  return result;
}

std::optional<SparseCholesky> SparseCholesky::of(const ArrayView& matrix) {
  std::vector<Entry> first_column;  // a full one starts the tail at once
  for (Index i = 1; i < matrix.rows(); ++i) first_column.emplace_back(i, 0);
  SparseCholesky result(matrix.rows(), first_column, false);
  result.set_diagonal(0);
  result.tail_->set(matrix);
  if (!std::isfinite(result.factor())) return std::nullopt;
  return result;
}

double SparseCholesky::flops() const { return sparse_flops_ + std::pow(tail_size(), 3) / 6; }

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
  rows_.resize(starts_.back());
}

void SparseCholesky::divide_into_tasks() {
  tail_starts_.resize(tail_start_);
  by_tail_row_.resize(tail_size());
  for (std::int32_t j = 0; j < tail_start_; ++j) {
    Index k = starts_[j + 1];
    while (rows_[--k] >= tail_start_) {
      by_tail_row_[rows_[k] - tail_start_].push_back({j, static_cast<std::int32_t>(k)});
    }
    tail_starts_[j] = k + 1;
  }
  // A column's parent is its first row below the diagonal. Roots are taken from the last one down.
  const auto parent = [&](Index j) {
    return tail_starts_[j] - starts_[j] > 1 ? rows_[starts_[j] + 1] : -1;
  };
  std::vector<double> subtree_flops(tail_start_);
  for (Index j = 0; j < tail_start_; ++j) {
    const double count = starts_[j + 1] - starts_[j];
    subtree_flops[j] += kScatterCost * count * (count + 3) / 2;
    (parent(j) < 0 ? sparse_flops_ : subtree_flops[parent(j)]) += subtree_flops[j];
  }
  std::vector<std::int32_t> task_of(tail_start_);
  double filled = kTaskFlops;
  for (Index j = tail_start_ - 1; j >= 0; --j) {
    if (parent(j) >= 0) {
      task_of[j] = task_of[parent(j)];
      continue;
    }
    if (filled >= kTaskFlops) {
      tasks_.emplace_back();
      filled = 0;
    }
    filled += subtree_flops[j];
    task_of[j] = tasks_.size() - 1;
  }
  for (std::int32_t j = 0; j < tail_start_; ++j) tasks_[task_of[j]].push_back(j);
}

SparseCholesky::Place SparseCholesky::place(Index i, Index j) const {
  const auto [column, row] = std::minmax(position_[i], position_[j]);
  const auto start = static_cast<std::int32_t>(tail_start_);
  if (column >= start) return {column - start, row - start};
  const auto found =
      std::lower_bound(rows_.begin() + starts_[column], rows_.begin() + starts_[column + 1], row);
  return {static_cast<std::int32_t>(found - rows_.begin()), -1};
}

void SparseCholesky::set_diagonal(double value) {
  values_.resize(std::ssize(rows_));
  parallel_pieces({0, tail_start_}, kTaskRows, 16.0 * values_.size(), [&](Range cols) {
    std::fill(values_.data() + starts_[cols.begin], values_.data() + starts_[cols.end], 0.0);
    for (Index j = cols.begin; j < cols.end; ++j) values_[starts_[j]] = value;
  });
  tail_factor_.reset();
  tail_.emplace(tail_size(), tail_size());
  for (Index j = 0; j < tail_size(); ++j) (*tail_)(j, j) = value;
}

template <typename Visit>
void SparseCholesky::for_each_sparse_pair(Index j, const Visit& visit) {
  for (Index a = starts_[j] + 1; a < tail_starts_[j]; ++a) {
    Index at = starts_[rows_[a]];
    for (Index b = a; b < starts_[j + 1]; ++b) {
      while (rows_[at] != rows_[b]) ++at;
      visit(a, b, values_[at]);
    }
  }
}

// A task takes a whole panel, whose columns share cache lines. The last ones are the longest.
void SparseCholesky::for_each_tail_column(
    double flops, FunctionRef<void(Index, std::span<const TailEntry>)> body) const {
  const Range tail{0, tail_size()};
  parallel_for(tail.pieces(kLanes), flops, [&](Index task) {
    const Range panel = tail.piece(tail.pieces(kLanes) - 1 - task, kLanes);
    for (Index c = panel.begin; c < panel.end; ++c) body(c, by_tail_row_[c]);
  });
}

// Finishes column j and updates the later sparse columns. Returns its part of the log determinant.
double SparseCholesky::eliminate(Index j) {
  const double square = values_[starts_[j]];
  const double pivot = std::sqrt(square);
  values_[starts_[j]] = pivot;
  for (Index k = starts_[j] + 1; k < starts_[j + 1]; ++k) values_[k] /= pivot;
  for_each_sparse_pair(j,
                       [&](Index a, Index b, double& entry) { entry -= values_[a] * values_[b]; });
  if (j % 1024 == 1023) checkpoint();
  return std::log(square);
}

double SparseCholesky::factor() {
  Vector logs = Vector::Zero(std::ssize(tasks_));
  parallel_for(logs.size(), sparse_flops_, [&](Index task) {
    double sum = 0;
    for (const Index j : tasks_[task]) sum += eliminate(j);
    logs[task] = sum;
  });
  factor_.swap(values_);
  for_each_tail_column(sparse_flops_, [&](Index c, std::span<const TailEntry> entries) {
    double* column = &(*tail_)(0, c);
    for (const auto& [j, b] : entries) {
      const double multiplier = factor_[b];
      for (Index a = tail_starts_[j]; a <= b; ++a) {
        column[(rows_[a] - tail_start_) * kLanes] -= factor_[a] * multiplier;
      }
    }
  });
  tail_factor_ = std::move(*tail_).cholesky();
  if (!tail_factor_) return kNaN;
  double log_determinant = logs.sum();
  for (Index j = 0; j < tail_size(); ++j) {
    log_determinant += 2 * std::log(tail_factor_->entries()(j, j));
  }
  return log_determinant;
}

// Takahashi's recurrence: with l the column below the diagonal over its pivot, the inverse Z has
// Z[below, j] = −Z[below, below] l, which needs no entry outside the pattern.
void SparseCholesky::invert_column(Index j) {
  const Index diagonal = starts_[j], end = starts_[j + 1];
  const double* l = factor_.data();
  double* z = values_.data();
  std::fill(z + diagonal, z + end, 0.0);
  for_each_sparse_pair(j, [&](Index a, Index b, double entry) {
    z[a] -= entry * l[b];
    if (a < b) z[b] -= entry * l[a];
  });
  for (Index b = tail_starts_[j]; b < end; ++b) {
    const double* column = &(*tail_)(0, rows_[b] - tail_start_);
    double sum = column[(rows_[b] - tail_start_) * kLanes] * l[b];
    for (Index a = tail_starts_[j]; a < b; ++a) {
      const double entry = column[(rows_[a] - tail_start_) * kLanes];
      z[a] -= entry * l[b];
      sum += entry * l[a];
    }
    z[b] -= sum;
  }
  const double pivot = l[diagonal];
  double own = 1 / pivot;
  for (Index k = diagonal + 1; k < end; ++k) {
    z[k] /= pivot;
    own -= z[k] * l[k];
  }
  z[diagonal] = own / pivot;
  if (j % 1024 == 1023) checkpoint();
}

void SparseCholesky::invert() {
  tail_ = Gram::inverse_of(*tail_factor_);
  values_.resize(factor_.size());
  parallel_for(std::ssize(tasks_), 2 * sparse_flops_, [&](Index task) {
    for (auto j = tasks_[task].rbegin(); j != tasks_[task].rend(); ++j) invert_column(*j);
  });
}

RowMajor SparseCholesky::solve(const RowMajor& rhs) const {
  const Index width = rhs.cols();
  const double flops = kScatterCost * (rows_.size() + size_) * width;
  RowMajor x(size_, width), result(size_, width);
  const auto subtract = [&](Index target, double factor, Index source) {
    for (Index c = 0; c < width; ++c) x(target, c) -= factor * x(source, c);
  };
  const auto divide_by_pivot = [&](Index j) {
    for (Index c = 0; c < width; ++c) x(j, c) /= factor_[starts_[j]];
  };
  parallel_pieces({0, size_}, kTaskRows, flops, [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) x.row(position_[i]) = rhs.row(i);
  });
  parallel_for(std::ssize(tasks_), flops, [&](Index task) {
    for (const Index j : tasks_[task]) {
      divide_by_pivot(j);
      for (Index k = starts_[j] + 1; k < tail_starts_[j]; ++k) subtract(rows_[k], factor_[k], j);
    }
  });
  for_each_tail_column(flops, [&](Index c, std::span<const TailEntry> entries) {
    for (const auto& [j, k] : entries) subtract(tail_start_ + c, factor_[k], j);
  });
  x.bottomRows(tail_size()) = tail_factor_->solve_normal(x.bottomRows(tail_size()));
  parallel_for(std::ssize(tasks_), flops, [&](Index task) {
    for (auto at = tasks_[task].rbegin(); at != tasks_[task].rend(); ++at) {
      const Index j = *at;
      for (Index k = starts_[j] + 1; k < starts_[j + 1]; ++k) subtract(j, factor_[k], rows_[k]);
      divide_by_pivot(j);
    }
  });
  parallel_pieces({0, size_}, kTaskRows, flops, [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) result.row(i) = x.row(position_[i]);
  });
  return result;
}

}  // namespace lsq
