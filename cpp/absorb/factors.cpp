#include "absorb/factors.hpp"

#include "runtime/memory.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A scattered update costs about as much as this many dense ones.
constexpr double kScatterCost = 25;
// Rows that stay in the first-level cache while each factor takes its turn at them.
constexpr Index kBlockRows = 1024;

// Where each level starts once the rows are sorted by level, and then their number.
std::vector<std::int32_t> level_starts(Codes codes) {
  std::vector<std::int32_t> starts(codes.levels + 1);
  for (const std::int32_t level : codes.of_row) ++starts[level + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// `weight(i)` is that of row i. Returns the sum of weight × (what is left/size)².
template <typename Weight>
double sweep_column(double* values, const std::vector<Codes>& factors, const Weight& weight,
                    const Vector& totals, const double* effects, double size,
                    Eigen::Ref<Vector> means, Eigen::Ref<Vector> sums) {
  const std::int32_t* first = factors[0].of_row.data();
  const Range all{0, std::ssize(factors[0].of_row)};
  const auto for_other_factors = [&](Range rows, const auto& visit) {
    Index offset = 0;
    for (const Codes& factor : std::span(factors).subspan(1)) {
      for (Index i = rows.begin; i < rows.end; ++i) visit(i, offset + factor.of_row[i]);
      offset += factor.levels;
    }
  };
  means.setZero();
  sums.setZero();
  for (Index block = 0; block < all.pieces(kBlockRows); ++block) {
    const Range rows = all.piece(block, kBlockRows);
    if (effects) for_other_factors(rows, [&](Index i, Index at) { values[i] -= effects[at]; });
    for (Index i = rows.begin; i < rows.end; ++i) means[first[i]] += weight(i) * values[i];
  }
  means.array() /= totals.array();
  checkpoint();
  const double unit = 1 / size;
  double squares = 0;
  for (Index block = 0; block < all.pieces(kBlockRows); ++block) {
    const Range rows = all.piece(block, kBlockRows);
    for (Index i = rows.begin; i < rows.end; ++i) {
      values[i] -= means[first[i]];
      squares += weight(i) * (values[i] * unit) * (values[i] * unit);
    }
    for_other_factors(rows, [&](Index i, Index at) { sums[at] += weight(i) * values[i]; });
  }
  return squares;
}

}  // namespace

// Two counting sorts, by column and then by row, leave equal pairs next to each other.
CrossTable cross_table(Codes rows, Codes columns, std::span<const double> weights) {
  const Index n = std::ssize(rows.of_row);
  const bool weighted = !weights.empty();
  require_memory(24.0 * n);
  std::vector<std::int32_t> next = level_starts(columns);
  const Buffer<std::int32_t> row_levels(n);
  Vector sorted_weights(weighted ? n : 0);
  for (Index i = 0; i < n; ++i) {
    const std::int32_t at = next[columns.of_row[i]]++;
    row_levels[at] = rows.of_row[i];
    if (weighted) sorted_weights[at] = weights[i];
  }
  checkpoint();
  const std::vector<std::int32_t> column_ends = std::exchange(next, level_starts(rows));
  CrossTable table{Counts::Zero(rows.levels + 1), Eigen::VectorXi(n), Vector(n)};
  for (std::int32_t column = 0, k = 0; column < columns.levels; ++column) {
    for (; k < column_ends[column]; ++k) {
      const std::int32_t at = next[row_levels[k]]++;
      table.columns[at] = column;
      if (weighted) table.values[at] = sorted_weights[k];
    }
  }
  checkpoint();
  Index count = 0;
  for (Index row = 0, k = 0; row < rows.levels; ++row) {
    for (std::int32_t previous = -1; k < next[row]; ++k) {
      const double weight = weighted ? table.values[k] : 1.0;
      if (table.columns[k] == previous) {
        table.values[count - 1] += weight;
      } else {
        table.columns[count] = previous = table.columns[k];
        table.values[count++] = weight;
      }
    }
    table.starts[row + 1] = count;
  }
  table.columns.conservativeResize(count);
  table.values.conservativeResize(count);
  return table;
}

// Union-find with path halving, in which the lower root survives.
Eigen::VectorXi connected_levels(Codes own, Codes other) {
  Eigen::VectorXi parent(own.levels);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](std::int32_t level) {
    while (parent[level] != level) level = parent[level] = parent[parent[level]];
    return level;
  };
  std::vector<std::int32_t> met(other.levels, -1);
  Index groups = own.levels;
  for (Index i = 0; i < std::ssize(own.of_row) && groups > 1; ++i) {
    const std::int32_t before = std::exchange(met[other.of_row[i]], own.of_row[i]);
    if (before < 0) continue;
    const std::int32_t a = root(before), b = root(own.of_row[i]);
    parent[std::max(a, b)] = std::min(a, b);
    groups -= a != b;
  }
  for (std::int32_t level = 0; level < own.levels; ++level) parent[level] = root(level);
  return parent;
}

Sweep sweep(Eigen::Ref<Array2d> values, const std::vector<Codes>& factors,
            std::span<const double> weights, const Vector& totals, const ArrayView& effects,
            const Vector& sizes) {
  const Index count = values.cols();
  Sweep result{checked_array(factors[0].levels, count), checked_array(effects.rows(), count),
               Vector(count)};
  parallel_for(count, kScatterCost * values.size() * std::ssize(factors), [&](Index j) {
    const double* own = effects.col(j).isZero(0) ? nullptr : effects.col(j).data();
    const auto run = [&](const auto& weight) {
      return sweep_column(values.col(j).data(), factors, weight, totals, own, sizes[j],
                          result.means.col(j), result.sums.col(j));
    };
    const double squares =
        weights.empty() ? run([](Index) { return 1.0; }) : run([&](Index i) { return weights[i]; });
    result.norms[j] = std::sqrt(squares) * sizes[j];
  });
  if (!result.norms.allFinite()) throw NonFinite();
  return result;
}

}  // namespace lsq
