#include "glm/newton_pass.hpp"

#include "dense/factor.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A tile of this size stays in the first-level cache. X'wVX measures faster with taller ones.
constexpr Index kCachedTileBytes = 32768;

using TileColumn = Eigen::Array<double, Eigen::Dynamic, 1, 0, kTileRows, 1>;

struct Sums {
  Vector gradient;
  Gram information;

  void merge(const Sums& other) {
    gradient += other.gradient;
    information.merge(other.information);
  }
};

struct WorkingValues {
  TileColumn residuals;  // w(y − μ)
  TileColumn weights;    // wV
};

Eigen::Map<const Eigen::ArrayXd> part(std::span<const double> values, Range rows) {
  return {values.data() + rows.begin, rows.size()};
}

// The tile, whose height is a whole number of vectors, times the coefficients.
TileColumn multiply(const PanelMatrix& tile, const Vector& coefs) {
  TileColumn product(tile.rows());
  for (Index top = 0; top < tile.rows(); top += kLanes) {
    Lanes sums[kLanes] = {};
    for (Index h = 0; h < tile.panels(); ++h) {
      const Lanes b = load(coefs.data() + h * kLanes);
      const Lanes* rows = tile.panel(h) + top;
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) sums[i] = mul_add(rows[i], b, sums[i]);
    }
    transpose(sums);
    LSQ_UNROLL
    for (int i = 1; i < kLanes; ++i) sums[0] += sums[i];
    store(product.data() + top, sums[0]);
  }
  return product;
}

WorkingValues working_values(const Response& response, Range rows, const TileColumn& eta) {
  WorkingValues values;
  const auto y = part(response.y, rows);
  if (response.is_binomial) {
    const TileColumn odds = (-eta.abs()).exp();
    const TileColumn likelier = (1 + odds).inverse();
    const TileColumn rarer = odds * likelier;
    values.residuals.resize(rows.size());
    for (Index i = 0; i < rows.size(); ++i) {
      const double half = std::copysign(0.5, eta[i]);
      values.residuals[i] = (y[i] - (0.5 + half)) + 2 * half * rarer[i];
    }
    values.weights = rarer * likelier;
  } else {
    values.weights = eta.exp();
    values.residuals = y - values.weights;
  }
  if (!response.weights.empty()) {
    values.residuals *= part(response.weights, rows);
    values.weights *= part(response.weights, rows);
  }
  return values;
}

// Adds the tile's transpose times `factors`, which are 0 past the last row, to `sums`.
void add_cross(const PanelMatrix& tile, const TileColumn& factors, Vector& sums) {
  for (Index h = 0; h < tile.panels(); ++h) {
    Lanes partial[kLanes] = {};
    const Lanes* panel = tile.panel(h);
    for (Index top = 0; top < tile.rows(); top += kLanes) {
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        partial[i] = mul_add(panel[top + i], splat(factors[top + i]), partial[i]);
      }
    }
    LSQ_UNROLL
    for (int i = 1; i < kLanes; ++i) partial[0] += partial[i];
    store(sums.data() + h * kLanes, load(sums.data() + h * kLanes) + partial[0]);
  }
}

void scale_rows(const PanelMatrix& tile, const TileColumn& factors) {
  const Index count = factors.size();
  for (Index h = 0; h < tile.panels(); ++h) {
    Lanes* panel = tile.panel(h);
    for (Index i = 0; i < count; ++i) panel[i] *= splat(factors[i]);
  }
}

std::optional<Array2d> accurate_triangle(const Array2d& information) {
  Gram products(information.rows(), information.rows());
  products.set(information);
  const Vector norms = products.diagonal().cwiseSqrt();
  const auto triangle = std::move(products).cholesky();
  if (!triangle || !(triangle->condition_estimate(norms) <= kRefinableCondition)) return {};
  return triangle->entries().to_array();
}

}  // namespace

NewtonPass newton_pass(const Design& x, bool intercept, const Vector& coefs,
                       const Response& response, bool with_triangle, double* eta) {
  const Index n = x.rows(), p = x.cols(), q = p + intercept;
  // The ones go last in a tile, so that the columns of X fill whole panels.
  Eigen::PermutationMatrix<Eigen::Dynamic> ones_first(q);
  for (Index j = 0; j < q; ++j) ones_first.indices()[j] = static_cast<int>((j + intercept) % q);
  const Vector tile_coefs = padded(ones_first.transpose() * coefs);
  const Index order = with_triangle ? q : 0;
  const Index cached_rows = kCachedTileBytes / (8 * tile_coefs.size()) / 8 * 8;
  const Index height = with_triangle ? kTileRows : std::clamp<Index>(cached_rows, 32, kTileRows);
  const Stage stage("fitting");
  const RowBlocks blocks(n, std::max<Index>(1024, 8 * q));
  const Sums total = parallel_reduce(blocks.count(), (24.0 + order) * n * q, [&](Index b) {
    Sums sums{Vector::Zero(tile_coefs.size()), Gram(order, order)};
    const PanelMatrix tile = PanelMatrix::zeros(height, q);
    for (Index t = 0; t < blocks[b].pieces(height); ++t) {
      const Range rows = blocks[b].piece(t, height);
      x.copy_rows(rows, tile);
      for (Index i = 0; intercept && i < rows.size(); ++i) tile(i, p) = 1;
      TileColumn linear = multiply(tile, tile_coefs).head(rows.size());
      if (!response.offset.empty()) linear += part(response.offset, rows);
      std::copy_n(linear.data(), rows.size(), eta + rows.begin);
      WorkingValues working = working_values(response, rows, linear);
      working.residuals.conservativeResizeLike(TileColumn::Zero(height));
      add_cross(tile, working.residuals, sums.gradient);
      if (with_triangle) {
        scale_rows(tile, working.weights.sqrt());
        sums.information.fold(tile, rows.size());
      }
      if (t % 16 == 0) checkpoint(std::min(16.0 * height, 1.0 * blocks[b].end - rows.begin) / n);
    }
    return sums;
  });
  NewtonPass pass{ones_first * total.gradient.head(q), {}};
  if (with_triangle) {
    pass.triangle =
        accurate_triangle(ones_first * total.information.symmetric() * ones_first.transpose());
  }
  return pass;
}

}  // namespace lsq
