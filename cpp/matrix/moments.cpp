#include "matrix/moments.hpp"

#include "matrix/products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Non-negative row weights, with what every column's moments need to know about them.
struct RowWeights {
  Vector values;
  double total;
  Index positive;  // the number of rows with a positive weight
  Index heaviest;

  explicit RowWeights(Vector weights)
      : values(std::move(weights)), total(values.sum()), positive((values.array() > 0).count()) {
    values.maxCoeff(&heaviest);
  }
};

struct Moments {
  double mean;
  double sd;
};

struct Sums {
  double first = 0;   // Σ w d
  double second = 0;  // Σ w d²

  // Whether the shift is so far from the mean that the variance would lose two digits.
  bool cancel(double total) const { return first * first > 0.99 * total * second; }

  Moments moments(double total, double shift, double scale) const {
    const double offset = first / total;
    return {shift + offset / scale,
            std::sqrt(std::max(second / total - offset * offset, 0.0)) / scale};
  }
};

// Sums of d = (x − shift) · scale.
Sums dense_sums(ColumnView column, const double* weights, double shift, double scale) {
  constexpr int kUnroll = 4;
  Lanes first[kUnroll] = {}, second[kUnroll] = {};
  const double* x = column.values.data();
  Index i = 0;
  for (; i + kUnroll * kLanes <= column.size(); i += kUnroll * kLanes) {
    LSQ_UNROLL
    for (int u = 0; u < kUnroll; ++u) {
      const Lanes d = (load(x + i + u * kLanes) - shift) * scale;
      const Lanes weighted = d * load(weights + i + u * kLanes);
      first[u] += weighted;
      second[u] = mul_add(weighted, d, second[u]);
    }
  }
  Sums sums{sum_lanes((first[0] + first[1]) + (first[2] + first[3])),
            sum_lanes((second[0] + second[1]) + (second[2] + second[3]))};
  for (; i < column.size(); ++i) {
    const double d = (x[i] - shift) * scale;
    sums.first += weights[i] * d;
    sums.second += weights[i] * d * d;
  }
  return sums;
}

Sums sparse_sums(ColumnView column, const RowWeights& weights, double shift, double scale) {
  Sums sums;
  double stored_weight = 0;
  Index stored_rows = 0;
  for (Index k = 0; k < column.size(); ++k) {
    const double w = weights.values[column.rows[k]], d = (column.values[k] - shift) * scale;
    sums.first += w * d;
    sums.second += w * d * d;
    stored_weight += w;
    stored_rows += w > 0;
  }
  if (stored_rows < weights.positive) {
    const double w = std::max(weights.total - stored_weight, 0.0), d = -shift * scale;
    sums.first += w * d;
    sums.second += w * d * d;
  }
  return sums;
}

double entry_at(ColumnView column, Index row) {
  if (!column.sparse) return column.values[row];
  const Index at = std::lower_bound(column.rows, column.rows + column.size(), row) - column.rows;
  return at < column.size() && column.rows[at] == row ? column.values[at] : 0.0;
}

// The sums are taken about the entry in the heaviest row. It lies within √n standard deviations of
// the mean, which bounds the cancellation; where that is still large, a second pass removes it.
Moments moments_of(ColumnView column, const RowWeights& weights) {
  if (!column.missing.empty()) {
    Vector observed = weights.values;
    for (const Index i : column.missing) observed[i] = 0;
    const RowWeights own(std::move(observed));
    if (own.total == 0) return {0, 0};
    const Moments found = moments_of({column.values}, own);
    return {found.mean, found.sd * std::sqrt(own.total / weights.total)};
  }
  double shift = entry_at(column, weights.heaviest), scale = 1;
  const auto accumulate = [&] {
    return column.sparse ? sparse_sums(column, weights, shift, scale)
                         : dense_sums(column, weights.values.data(), shift, scale);
  };
  Sums sums = accumulate();
  if (!safely_squared(std::sqrt(sums.second))) {
    scale = unit_scale(largest_deviation(column, weights.values.size(), shift));
    sums = accumulate();
  }
  if (sums.cancel(weights.total)) {
    shift += sums.first / weights.total / scale;
    sums = accumulate();
  }
  return sums.moments(weights.total, shift, scale);
}

void record(ColumnMoments& all, Index j, Index set, Moments found) {
  all.mean(j, set) = found.mean;
  all.sd(j, set) = found.sd;
}

}  // namespace

double unit_scale(double magnitude) {
  return magnitude == 0 ? 1.0 : std::ldexp(1.0, std::clamp(-std::ilogb(magnitude), -1020, 1020));
}

double largest_deviation(ColumnView column, Index rows, double shift) {
  double largest = column.size() < rows ? std::abs(shift) : 0.0;
  for (const double x : column.values) {
    if (!std::isfinite(x - shift)) throw NonFinite();
    largest = std::max(largest, std::abs(x - shift));
  }
  return largest;
}

ColumnMoments Matrix::moments(const Array2d& weights) const {
  std::vector<RowWeights> sets;
  for (const auto column : weights.colwise()) sets.emplace_back(column);
  ColumnMoments all{Array2d(cols(), weights.cols()), Array2d(cols(), weights.cols())};
  for_each_column([&](Index j, ColumnView column) {
    for (Index s = 0; s < weights.cols(); ++s) record(all, j, s, moments_of(column, sets[s]));
  });
  return all;
}

// The sweep settles the ordinary columns, and leaves the rest to be read one by one.
ColumnMoments moments_by_rows(const Matrix& x, const Lines& rows, const Vector& weights) {
  const RowWeights set(weights);
  const Vector shift =
      Vector::NullaryExpr(x.cols(), [&](Index j) { return x.entry(set.heaviest, j); });
  const Array2d swept = sweep_moments(rows, shift, weights);
  ColumnMoments all{Array2d(x.cols(), 1), Array2d(x.cols(), 1)};
  Indices rest;
  for (Index j = 0; j < x.cols(); ++j) {
    const Sums sums{swept(j, 0), swept(j, 1)};
    record(all, j, 0, sums.moments(set.total, shift[j], 1));
    if (!safely_squared(std::sqrt(sums.second)) || sums.cancel(set.total)) rest.push_back(j);
  }
  x.for_each_column(
      rest, [&](Index c, ColumnView column) { record(all, rest[c], 0, moments_of(column, set)); });
  return all;
}

Vector Matrix::norms(const Vector& center) const {
  Vector result(cols());
  for_each_column([&](Index j, ColumnView column) {
    const auto deviations = Vector::Map(column.values.data(), column.size()).array() - center[j];
    double norm = deviations.matrix().norm();
    if (!safely_squared(norm) && deviations.allFinite()) {
      const double unit = unit_scale(deviations.matrix().lpNorm<Eigen::Infinity>());
      norm = (unit * deviations).matrix().norm() / unit;
    }
    const double of_zeros = center[j] * std::sqrt(rows() - column.size());
    result[j] = of_zeros == 0 ? norm : std::hypot(norm, of_zeros);
  });
  return result;
}

double largest_entry(const Matrix& x) {
  Vector largest = Vector::Zero(x.cols() + 1);
  x.for_each_column([&](Index j, ColumnView column) {
    const auto values = Vector::Map(column.values.data(), column.size());
    // Only a NaN or an infinity gives 0 · x ≠ 0.
    largest[j] = (0 * values).sum() == 0 ? values.lpNorm<Eigen::Infinity>() : kInfinity;
  });
  return largest.maxCoeff();
}

Standardized standardize(const Matrix& x, Index ddof) {
  const Index n = x.rows(), p = x.cols();
  const RowWeights equal(Vector::Ones(n));
  Standardized result{materialize(x), Vector(p), Vector(p)};
  parallel_pieces({0, p}, 1 + 16384 / n, 16.0 * n * p, [&](Range cols) {
    for (Index j = cols.begin; j < cols.end; ++j) {
      auto z = result.z.col(j);
      const Moments found = moments_of({{z.data(), static_cast<std::size_t>(n)}}, equal);
      result.mean[j] = found.mean;
      result.scale[j] = found.sd > 0 ? found.sd * std::sqrt(1.0 * n / (n - ddof)) : 1.0;
      z = (z.array() - found.mean) / result.scale[j];
    }
    checkpoint();
  });
  return result;
}

}  // namespace lsq
