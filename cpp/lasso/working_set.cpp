#include "lasso/working_set.hpp"

#include "runtime/parallel.hpp"

namespace lsq {

Indices support_of(const Vector& b) {
  Indices support;
  for (Index s = 0; s < b.size(); ++s) {
    if (b[s] != 0) support.push_back(s);
  }
  return support;
}

WorkingSet::WorkingSet(const Matrix& x, const LassoProblem& problem, double budget)
    : x_(x),
      problem_(problem),
      basis_(pointers_to(problem.basis)),
      contained_(x.cols()),
      budget_(budget) {}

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

// A column that the unpenalised ones explain to rounding gets a norm of 0, and never enters.
void WorkingSet::load(Slot& slot, ColumnView column, bool cache) const {
  slot.sparse = column.sparse;
  slot.values.resize(column.size());
  if (!column.sparse) {
    prepare(slot.column, column, slot.values.data());
    slot.squared_norm = dot(slot.values.data(), slot.values.data(), column.size());
    if (slot.squared_norm < 1e-26) slot.squared_norm = 0;
    if (!cache) slot.values = std::vector<double>();
    return;
  }
  slot.rows.assign(column.rows, column.rows + column.size());
  for (Index k = 0; k < column.size(); ++k) {
    slot.values[k] =
        column.values[k] * problem_.scale[slot.column] * problem_.root_weights[column.rows[k]];
  }
  const double before = dot(slot.values.data(), slot.values.data(), column.size());
  slot.squared_norm = before;
  for (const double* q : basis_) {
    slot.basis_coordinates.push_back(sparse_dot(slot.view(), q));
    slot.squared_norm -= slot.basis_coordinates.back() * slot.basis_coordinates.back();
  }
  if (slot.squared_norm < 1e-14 * before) slot.squared_norm = 0;
}

void WorkingSet::add(Indices columns) {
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
  const double cacheable = spare_bytes() / (8.0 * x_.rows());
  x_.for_each_column(columns, [&](Index c, ColumnView view) {
    load(slots_[places[c]], view, c + 1 <= cacheable);
  });
  for (const Index place : places) cached_bytes_ += 8.0 * slots_[place].values.size();
}

void WorkingSet::remove(Index slot) {
  cached_bytes_ -= 8.0 * slots_[slot].values.size();
  contained_[slots_[slot].column] = false;
  slots_[slot] = Slot();
  free_.push_back(slot);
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

void WorkingSet::for_dense(const Indices& slots,
                           FunctionRef<void(const Indices&, const ColumnPointers&)> use) const {
  Indices cached;
  ColumnPointers pointers;
  Vector scratch;
  for (const Index s : slots) {
    if (slots_[s].sparse || slots_[s].squared_norm == 0) continue;
    if (slots_[s].values.empty()) {
      use({s}, {dense(s, scratch)});
      checkpoint();
    } else {
      cached.push_back(s);
      pointers.push_back(slots_[s].values.data());
    }
  }
  if (!cached.empty()) use(cached, pointers);
}

Array2d WorkingSet::explicit_columns(std::span<const Index> slots) const {
  Array2d z = Array2d::Zero(x_.rows(), std::ssize(slots));
  Vector scratch;
  for (Index c = 0; c < z.cols(); ++c) {
    const Slot& slot = slots_[slots[c]];
    if (slot.squared_norm == 0) continue;
    if (slot.sparse) {
      sparse_axpy(1, slot.view(), z.col(c).data());
      project(z.col(c).data());
    } else {
      z.col(c) = Vector::Map(dense(slots[c], scratch), z.rows());
    }
  }
  return z;
}

Array2d WorkingSet::products(const Array2d& v) const {
  Array2d result = Array2d::Zero(size(), v.cols());
  const ColumnPointers right = pointers_to(v);
  for_dense(indices({0, size()}), [&](const Indices& slots, const ColumnPointers& columns) {
    result(slots, Eigen::indexing::all) = column_dots(columns, right, v.rows());
  });
  if (!x_.is_sparse()) return result;
  parallel_for(v.cols(), 16.0 * x_.stored() / x_.cols() * result.size(), [&](Index t) {
    for (Index s = 0; s < size(); ++s) {
      const Slot& slot = slots_[s];
      if (slot.sparse && slot.squared_norm > 0) result(s, t) = sparse_dot(slot.view(), right[t]);
    }
  });
  return result;
}

Vector WorkingSet::add_combination(Vector start, const Vector& b) const {
  const Indices support = support_of(b);
  for_dense(support, [&](const Indices& slots, const ColumnPointers& columns) {
    add_combinations(columns, b(slots), start);
  });
  for (const Index s : support) {
    if (slots_[s].sparse) sparse_axpy(b[s], slots_[s].view(), start.data());
  }
  project(start.data());
  return start;
}

Vector WorkingSet::combination(const Vector& b) const {
  return add_combination(Vector::Zero(x_.rows()), b);
}

Vector WorkingSet::residual(const Vector& b) const { return add_combination(problem_.y, -b); }

}  // namespace lsq
