#include "matrix/moments.hpp"

#include "matrix/products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

struct Sums {
  double first = 0;   // Σ w d
  double second = 0;  // Σ w d²

  // Whether the shift is so far from the mean that the variance would lose digits.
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
  if (sums.cancel(weights.total)) {
    shift += sums.first / weights.total / scale;
    sums = accumulate();
  }
  return sums.moments(weights.total, shift, scale);
}

std::pair<Array2d, Array2d> column_moments(const Matrix& x, const Array2d& weights) {
  if (weights.rows() != x.rows()) throw std::invalid_argument("one weight per row is needed");
  std::vector<RowWeights> sets;
  for (const auto column : weights.colwise()) sets.emplace_back(column);
  Array2d mean(x.cols(), weights.cols()), sd(x.cols(), weights.cols());
  const auto record = [&](Index j, Index s, Moments found) {
    mean(j, s) = found.mean, sd(j, s) = found.sd;
  };
  // A sweep along the rows settles the ordinary columns, and leaves the rest to be read one by one.
  Indices rest;
  if (const auto lines = x.lines(); lines && lines->are_rows && sets.size() == 1) {
    const RowWeights& own = sets[0];
    const Vector shift =
        Vector::NullaryExpr(x.cols(), [&](Index j) { return x.entry(own.heaviest, j); });
    const Array2d swept = sweep_moments(*lines, shift, own.values);
    for (Index j = 0; j < x.cols(); ++j) {
      const Sums sums{swept(j, 0), swept(j, 1)};
      record(j, 0, sums.moments(own.total, shift[j], 1));
      if (!safely_squared(std::sqrt(sums.second)) || sums.cancel(own.total)) rest.push_back(j);
    }
  } else {
    rest = indices({0, x.cols()});
  }
  x.for_each_column(rest, [&](Index c, ColumnView column) {
    for (Index s = 0; s < weights.cols(); ++s) record(rest[c], s, moments(column, sets[s]));
  });
  return {std::move(mean), std::move(sd)};
}

Vector column_norms(const Matrix& x) {
  Vector norms(x.cols());
  x.for_each_column([&](Index j, ColumnView column) {
    const auto values = Vector::Map(column.values.data(), column.size());
    norms[j] = values.norm();
    if (safely_squared(norms[j]) || !values.allFinite()) return;
    const double unit = unit_scale(values.lpNorm<Eigen::Infinity>());
    norms[j] = (unit * values).norm() / unit;
  });
  return norms;
}

double largest_entry(const Matrix& x) {
  Vector largest = Vector::Zero(x.cols() + 1);
  x.for_each_column([&](Index j, ColumnView column) {
    const auto values = Vector::Map(column.values.data(), column.size());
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
      const Moments found = moments({{z.data(), static_cast<std::size_t>(n)}}, equal);
      result.mean[j] = found.mean;
      result.scale[j] = found.sd > 0 ? found.sd * std::sqrt(1.0 * n / (n - ddof)) : 1.0;
      z = (z.array() - found.mean) / result.scale[j];
    }
    checkpoint();
  });
  return result;
}

}  // namespace lsq
