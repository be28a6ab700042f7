#include "nnls/active_set.hpp"

#include <string>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Σ vᵢ rowᵢ over `height` rows of a panel.
template <int Vectors>
LSQ_INLINE void combine_rows(const double* rows, const double* v, Index height,
                             Lanes (&sums)[Vectors]) {
  for (Index i = 0; i < height; ++i) {
    LSQ_UNROLL
    for (int c = 0; c < Vectors; ++c)
      sums[c] = mul_add(splat(v[i]), load(rows + (i * Vectors + c) * kLanes), sums[c]);
  }
}

}  // namespace

ActiveSet::ActiveSet(const Array2d& a, const Vector& norms, double rounding)
    : a_(a),
      norms_(norms),
      rounding_(rounding),
      rows_(a.rows()),
      panels_(ceil_div(a.cols(), kWidth)),
      rotated_(panels_ * rows_ * kWidth),
      triangle_(checked_array(rows_, rows_)),
      column_(rows_),
      gradient_(panels_ * kWidth) {}

template <typename Body>
void ActiveSet::for_panels(Index height, const Body& body) const {
  const Index a_task = 1 + 1024 / height;  // 256 kB with the widest vectors
  const auto run = [&](Range panels) {
    for (Index index = panels.begin; index < panels.end; ++index) body(index);
  };
  if (panels_ <= a_task) return run({0, panels_});
  parallel_pieces({0, panels_}, a_task, 16.0 * height * a_.cols(), run);
}

void ActiveSet::reset(const Vector& b) {
  for_panels(rows_, [&](Index index) {
    const Index width = std::min(kWidth, a_.cols() - index * kWidth);
    RowMajor::MapType block(panel(index), rows_, kWidth);
    if (width < kWidth) block.setZero();
    block.leftCols(width) = a_.middleCols(index * kWidth, width);
  });
  target_ = b;
  target_norm_ = b.norm();
  free_.clear();
  barred_.assign(a_.cols(), false);
}

// Clears a free column under its diagonal entry.
void ActiveSet::reflect(Index position) {
  Free& entry = free_[position];
  const Index height = entry.height - position;
  double* column = triangle_.col(position).data();
  const double* source = &at(0, entry.column);
  for (Index i = 0; i < entry.height; ++i) column[i] = source[i * kWidth];
  entry.height = position + 1;
  if (height == 1) return;

  auto v = triangle_.col(position).segment(position, height);
  const double pivot = -std::copysign(v.norm(), v[0]);
  v[0] -= pivot;
  const double weight = 1 / (pivot * v[0]);
  target_.segment(position, height) += weight * v.dot(target_.segment(position, height)) * v;
  for_panels(height, [&](Index index) {
    double* rows = panel(index) + position * kWidth;
    Lanes sums[kVectors] = {};
    combine_rows(rows, column + position, height, sums);
    for (Index i = 0; i < height; ++i) {
      const Lanes factor = splat(weight * column[position + i]);
      LSQ_UNROLL
      for (int c = 0; c < kVectors; ++c) {
        double* place = rows + i * kWidth + c * kLanes;
        store(place, mul_add(factor, sums[c], load(place)));
      }
    }
  });
  v[0] = at(position, entry.column) = pivot;
  for (Index i = 1; i < height; ++i) at(position + i, entry.column) = 0;
}

void ActiveSet::bind_zeros() {
  std::erase_if(free_, [](const Free& entry) { return !(entry.value > 0); });
  for (Index t = 0; t < free_count(); ++t) {
    if (free_[t].height > t + 1) reflect(t);
    if (t % 64 == 63) checkpoint();
  }
}

Vector ActiveSet::solve_free(Vector z) const {
  triangle_.topLeftCorner(z.size(), z.size()).triangularView<Eigen::Upper>().solveInPlace(z);
  return z;
}

// Binds all negative coefficients at once, until the rest are positive.
void ActiveSet::start_from_unconstrained() {
  triangle_ = a_;
  for (Index j = 0; j < rows_; ++j) free_.push_back({j, j + 1, 0});
  for (Index before = -1; free_count() != before;) {
    before = free_count();
    const Vector minimum = solve_free(target_.head(before));
    for (Index t = 0; t < before; ++t) free_[t].value = minimum[t];
    bind_zeros();
  }
}

// Whether a gradient is more than the rounding in the residual and in the column. If the column
// cancels free ones, their coefficients grow with its own, so their rounding counts too.
bool ActiveSet::descends(Index j, double gradient, double residual) {
  for (Index i = 0; i < rows_; ++i) column_[i] = at(i, j);
  const double from_residual = kEpsilon * target_norm_ * column_.tail(rows_ - free_count()).norm();
  const Vector combination = solve_free(column_.head(free_count()));
  double growth = 0;
  for (Index t = 0; t < free_count(); ++t) growth -= combination[t] * norms_[free_[t].column];
  return gradient > from_residual + rounding_ * residual * (norms_[j] + std::max(growth, 0.0));
}

std::optional<Index> ActiveSet::entering_column() {
  const Index top = free_count();
  const double residual = target_.tail(rows_ - top).norm();
  if (residual <= kEpsilon * target_norm_) return std::nullopt;
  for_panels(rows_ - top, [&](Index index) {
    Lanes sums[kVectors] = {};
    combine_rows(panel(index) + top * kWidth, target_.data() + top, rows_ - top, sums);
    std::memcpy(gradient_.data() + index * kWidth, sums, sizeof sums);
  });
  while (true) {
    std::optional<Index> best;
    double steepest = rounding_ * residual;
    for (Index j = 0; j < a_.cols(); ++j) {
      if (gradient_[j] <= steepest * norms_[j] || barred_[j]) continue;
      best = j;
      steepest = gradient_[j] / norms_[j];
    }
    if (!best || descends(*best, gradient_[*best], residual)) return best;
    gradient_[*best] = 0;
  }
}

// Moves towards the minimum over the free columns, binding each one that reaches 0 on the way.
void ActiveSet::move_to_minimum() {
  while (true) {
    const Vector minimum = solve_free(target_.head(free_count()));
    std::optional<Index> blocking;
    double step = kInfinity;
    for (Index t = 0; t < free_count(); ++t) {
      if (minimum[t] > 0) continue;
      const double value = free_[t].value;
      const double reach = value > 0 ? value / (value - minimum[t]) : 0;
      if (reach >= step) continue;
      blocking = t;
      step = reach;
    }
    for (Index t = 0; t < free_count(); ++t) {
      double& value = free_[t].value;
      value = blocking ? value + step * (minimum[t] - value) : minimum[t];
    }
    if (!blocking) return;
    free_[*blocking].value = 0;
    bind_zeros();
  }
}

Vector ActiveSet::solve(const Vector& b, bool from_unconstrained, Index most_steps) {
  reset(b);
  if (from_unconstrained) start_from_unconstrained();
  // Each step lowers the least residual so far or bars a column, so rounding cannot cause a cycle.
  double least = kInfinity;
  for (Index steps = 0; const auto j = entering_column(); ++steps) {
    if (steps == most_steps) {
      throw std::runtime_error("nnls did not finish in " + std::to_string(most_steps) +
                               " iterations; raise maxiter");
    }
    free_.push_back({*j, rows_, 0});
    reflect(free_count() - 1);
    move_to_minimum();
    const double residual = target_.tail(rows_ - free_count()).norm();
    if (residual < least) {
      least = residual;
      barred_.assign(a_.cols(), false);
    } else {
      barred_[*j] = true;
    }
    checkpoint();
  }
  Vector x = Vector::Zero(a_.cols());
  for (const Free& entry : free_) x[entry.column] = entry.value;
  return x;
}

}  // namespace lsq
