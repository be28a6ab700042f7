#include "lasso/working_set.hpp"

#include "matrix/design.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// About 10 µs of reading, which repays handing a task to another thread.
constexpr Index kTaskEntries = 32'768;
// So many rows of a few dozen vectors stay in the second-level cache.
constexpr Index kBlockRows = 1024;
// The squared norm of a column that the unpenalised ones explain to rounding. It never enters.
constexpr double kExplained = 1e-26;

template <typename T>
std::vector<T> part_of(const std::vector<T>& all, Range range) {
  return {all.begin() + range.begin, all.begin() + range.end};
}

}  // namespace

// `add_combinations` shares out the rows. Short columns have too few of those, so the columns are
// also cut into groups, each large enough to make the cost of its own sum negligible.
Vector linear_combination(const ColumnPointers& columns, const Vector& weights, Index rows) {
  const Range all{0, std::ssize(columns)};
  const Index length = std::max<Index>({24, kTaskEntries / (rows + 1), rows / 32});
  return parallel_sum(all.pieces(length), 8.0 * rows * all.size(), [&](Index i) {
    const Range group = all.piece(i, length);
    Vector sum = Vector::Zero(rows);
    add_combinations(part_of(columns, group), weights.segment(group.begin, group.size()), sum);
    return sum;
  });
}

Indices support_of(const Vector& b) {
  Indices support;
  for (Index s = 0; s < b.size(); ++s) {
    if (b[s] != 0) support.push_back(s);
  }
  return support;
}

WorkingSet::WorkingSet(const Matrix& x, const LassoProblem& problem, double budget,
                       const ShortProducts* calls)
    : x_(x),
      problem_(problem),
      basis_(pointers_to(problem.basis)),
      contained_(x.cols()),
      budget_(budget) {
  if (calls) packed_.emplace(*calls, problem);
}

void WorkingSet::project(double* z) const {
  Vector coordinates(std::ssize(basis_));
  dots(z, basis_, x_.rows(), coordinates.data());
  for (Index k = 0; k < coordinates.size(); ++k) axpy(-coordinates[k], basis_[k], z, x_.rows());
}

void WorkingSet::prepare(Index column, ColumnView x, double* z) const {
  const Index n = x_.rows();
  Vector::Map(z, n) = (Vector::Map(x.values.data(), n).array() - problem_.center[column]) *
                      problem_.scale[column] * problem_.root_weights.array();
  for (const Index i : x.missing) {
    z[i] = (problem_.imputed[column] - problem_.center[column]) * problem_.scale[column] *
           problem_.root_weights[i];
  }
  project(z);
}

void WorkingSet::load(Slot& slot, ColumnView column, bool cache) const {
  slot.sparse = column.sparse;
  slot.values.resize(column.size());
  if (!column.sparse) {
    prepare(slot.column, column, slot.values.data());
    slot.squared_norm = dot(slot.values.data(), slot.values.data(), column.size());
    if (slot.squared_norm < kExplained) slot.squared_norm = 0;
    if (!cache) slot.values = decltype(slot.values)();
    return;
  }
  slot.rows.assign(column.rows, column.rows + column.size());
  for (Index k = 0; k < column.size(); ++k) {
    slot.values[k] =
        column.values[k] * problem_.scale[slot.column] * problem_.root_weights[column.rows[k]];
  }
  measure_sparse(slot);
}

void WorkingSet::measure_sparse(Slot& slot) const {
  const double before = dot(slot.values.data(), slot.values.data(), std::ssize(slot.values));
  slot.squared_norm = before;
  slot.basis_coordinates.clear();
  for (const double* q : basis_) {
    slot.basis_coordinates.push_back(sparse_dot(slot.view(), q));
    slot.squared_norm -= slot.basis_coordinates.back() * slot.basis_coordinates.back();
  }
  if (slot.squared_norm < 1e-14 * before) slot.squared_norm = 0;
}

void WorkingSet::measure_packed(const Indices& slots) {
  const Vector norms = packed_->squared_norms(slots);
  for (Index c = 0; c < norms.size(); ++c) {
    double norm = norms[c];
    if (std::isnan(norm)) {
      Vector scratch;
      const double* z = dense(slots[c], scratch);
      norm = dot(z, z, x_.rows());
      checkpoint();
    }
    slots_[slots[c]].squared_norm = norm;
  }
}

void WorkingSet::add(Indices columns) {
  if (columns.empty()) return;
  std::sort(columns.begin(), columns.end());
  Indices places;
  for (const Index column : columns) {
    if (free_.empty()) {
      free_.push_back(size());
      slots_.emplace_back();
    }
    places.push_back(free_.back());
    free_.pop_back();
    Slot& slot = slots_[places.back()];
    slot.column = column;
    slot.l1_factor = problem_.l1_factor[column];
    slot.l2_factor = problem_.l2_factor[column];
    contained_[column] = true;
  }
  if (packed_) {
    for (const Index s : places) packed_->load(s, slots_[s].column);
    measure_packed(places);
    for (const Index s : places) {
      if (slots_[s].squared_norm < kExplained) slots_[s].squared_norm = 0;
    }
    return;
  }
  const double cacheable = spare_bytes() / (8.0 * x_.rows());
  // A column of a row-major array costs a cache miss for each entry, so even a few repay threads.
  const Range all{0, std::ssize(columns)};
  const double flops = (x_.is_row_major() ? 256 : 16) * x_.stored() / x_.cols() * all.size();
  parallel_pieces(all, std::clamp<Index>(all.size() / 32, 1, 64), flops, [&](Range piece) {
    x_.visit_columns(part_of(columns, piece), [&](Index position, ColumnView view) {
      const Index c = piece.begin + position;
      load(slots_[places[c]], view, c + 1 <= cacheable);
    });
    checkpoint();
  });
  for (const Index place : places) cached_bytes_ += 8.0 * slots_[place].values.size();
}

void WorkingSet::remove(Index slot) {
  cached_bytes_ -= 8.0 * slots_[slot].values.size();
  contained_[slots_[slot].column] = false;
  slots_[slot] = Slot();
  free_.push_back(slot);
}

void WorkingSet::reweight(const Vector& ratios) {
  if (packed_) {
    packed_->reweight();
    return measure_packed(by_kind(indices({0, size()})).packed);
  }
  const Index n = x_.rows();
  const Index length = std::clamp<Index>(kTaskEntries / n, 1, 96);
  parallel_pieces({0, size()}, length, 16.0 * x_.stored() / x_.cols() * size(), [&](Range piece) {
    Vector scratch;
    for (Index s = piece.begin; s < piece.end; ++s) {
      Slot& slot = slots_[s];
      if (slot.squared_norm == 0) continue;
      if (slot.sparse) {
        for (std::size_t k = 0; k < slot.rows.size(); ++k) slot.values[k] *= ratios[slot.rows[k]];
        measure_sparse(slot);
        // A column that may be in the support must stay usable.
        if (slot.squared_norm == 0)
          slot.squared_norm =
              1e-14 * dot(slot.values.data(), slot.values.data(), slot.view().size());
        continue;
      }
      if (!slot.values.empty()) {
        Vector::Map(slot.values.data(), n).array() *= ratios.array();
        project(slot.values.data());
      }
      const double* z = dense(s, scratch);
      slot.squared_norm = dot(z, z, n);
    }
    checkpoint();
  });
}

const double* WorkingSet::dense(Index slot, Vector& scratch) const {
  const Slot& entry = slots_[slot];
  if (!entry.values.empty()) return entry.values.data();
  scratch.resize(x_.rows());
  x_.visit_columns({&entry.column, 1}, [&](Index, ColumnView column) {
    prepare(entry.column, column, scratch.data());
  });
  return scratch.data();
}

WorkingSet::SlotsByKind WorkingSet::by_kind(const Indices& slots) const {
  SlotsByKind kinds;
  for (const Index s : slots) {
    const Slot& slot = slots_[s];
    if (slot.squared_norm == 0) continue;
    if (slot.sparse) {
      kinds.sparse.push_back(s);
    } else if (packed_) {
      kinds.packed.push_back(s);
    } else if (slot.values.empty()) {
      kinds.uncached.push_back(s);
    } else {
      kinds.cached.push_back(s);
      kinds.cached_columns.push_back(slot.values.data());
    }
  }
  return kinds;
}

Array2d WorkingSet::explicit_columns(std::span<const Index> slots) const {
  Array2d z(x_.rows(), std::ssize(slots));
  parallel_for(z.cols(), 8.0 * z.size(), [&](Index c) {
    const Slot& slot = slots_[slots[c]];
    Vector scratch;
    if (slot.squared_norm == 0) {
      z.col(c).setZero();
    } else if (slot.sparse) {
      slot.view().copy_to(z.col(c));
      project(z.col(c).data());
    } else {
      z.col(c) = Vector::Map(dense(slots[c], scratch), z.rows());
    }
  });
  return z;
}

Array2d WorkingSet::products(const Array2d& v, const Indices& slots, Digits digits) const {
  Array2d result = Array2d::Zero(size(), v.cols());
  const ColumnPointers right = pointers_to(v);
  const SlotsByKind kinds = by_kind(slots);
  if (!kinds.packed.empty())
    result(kinds.packed, Eigen::indexing::all) = packed_->cross(kinds.packed, v, digits);
  const Index n = v.rows();
  const Range cached{0, std::ssize(kinds.cached)};
  // The kernel takes up to six columns and four of V at once.
  const Index length =
      round_up(std::clamp<Index>(kTaskEntries / (n * (1 + v.cols() / 4)), 1, 96), 6);
  const double flops = (6.0 + 2 * v.cols()) * n * cached.size();
  if (const RowBlocks blocks(n, kBlockRows); v.cols() > 1 && blocks.count() > 4) {
    // Each piece of the columns would read all of a long V from memory.
    result(kinds.cached, Eigen::indexing::all) = parallel_sum(blocks.count(), flops, [&](Index b) {
      return column_dots(from_row(kinds.cached_columns, blocks[b].begin),
                         from_row(right, blocks[b].begin), blocks[b].size());
    });
  } else {
    parallel_pieces(cached, length, flops, [&](Range piece) {
      result(part_of(kinds.cached, piece), Eigen::indexing::all) =
          column_dots(part_of(kinds.cached_columns, piece), right, n);
    });
  }
  const Range uncached{0, std::ssize(kinds.uncached)};
  parallel_pieces(uncached, 8, (32.0 + 2 * v.cols()) * n * uncached.size(), [&](Range piece) {
    Vector scratch;
    for (const Index s : part_of(kinds.uncached, piece))
      result.row(s) = column_dots({dense(s, scratch)}, right, n);
    checkpoint();
  });
  const Range sparse{0, std::ssize(kinds.sparse)};
  const double sparse_flops = 16.0 * x_.stored() / x_.cols() * sparse.size() * v.cols();
  parallel_for(v.cols(), sparse_flops, [&](Index t) {
    parallel_pieces(sparse, 512, sparse_flops / v.cols(), [&](Range piece) {
      for (const Index s : part_of(kinds.sparse, piece))
        result(s, t) = sparse_dot(slots_[s].view(), right[t]);
    });
  });
  return result;
}

Vector WorkingSet::add_combination(Vector start, const Vector& b, Digits digits) const {
  const SlotsByKind kinds = by_kind(support_of(b));
  const Index n = start.size();
  start += packed_ ? packed_->times(kinds.packed, b(kinds.packed), digits)
                   : linear_combination(kinds.cached_columns, b(kinds.cached), n);
  if (const Range uncached{0, std::ssize(kinds.uncached)}; uncached.size() > 0) {
    constexpr Index kColumnsPerTask = 16;
    start +=
        parallel_sum(uncached.pieces(kColumnsPerTask), 32.0 * n * uncached.size(), [&](Index i) {
          Vector sum = Vector::Zero(n);
          Vector scratch;
          for (const Index s : part_of(kinds.uncached, uncached.piece(i, kColumnsPerTask)))
            axpy(b[s], dense(s, scratch), sum.data(), n);
          checkpoint();
          return sum;
        });
  }
  for (const Index s : kinds.sparse) sparse_axpy(b[s], slots_[s].view(), start.data());
  project(start.data());
  return start;
}

Vector WorkingSet::combination(const Vector& b, Digits digits) const {
  return add_combination(Vector::Zero(x_.rows()), b, digits);
}

Vector WorkingSet::residual(const Vector& b, Digits digits) const {
  return add_combination(problem_.y, -b, digits);
}

}  // namespace lsq
