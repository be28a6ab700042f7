#include "matrix/moments.hpp"

namespace lsq {
namespace {

struct Sums {
  double first = 0;   // Σ w d
  double second = 0;  // Σ w d²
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

}  // namespace

RowWeights::RowWeights(Vector weights)
    : values(std::move(weights)), total(values.sum()), positive((values.array() > 0).count()) {
  values.maxCoeff(&heaviest);
}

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

// The sums are taken about the entry in the heaviest row. It lies within √n standard deviations of
// the mean, which bounds the cancellation; where that is still large, a second pass removes it.
Moments moments(ColumnView column, const RowWeights& weights) {
  if (!column.missing.empty()) {
    Vector observed = weights.values;
    for (const Index i : column.missing) observed[i] = 0;
    const RowWeights own(std::move(observed));
    if (own.total == 0) return {0, 0};
    const Moments found = moments({column.values}, own);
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
  if (sums.first * sums.first > 0.99 * weights.total * sums.second) {
    shift += sums.first / weights.total / scale;
    sums = accumulate();
  }
  const double offset = sums.first / weights.total;
  const double variance = std::max(sums.second / weights.total - offset * offset, 0.0);
  return {shift + offset / scale, std::sqrt(variance) / scale};
}

}  // namespace lsq
