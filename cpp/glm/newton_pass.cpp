#include "glm/newton_pass.hpp"

#include "dense/rounded_gram.hpp"
#include "glm/narrow_gram.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A tile of this size stays in the first-level cache. X'wVX measures faster with taller ones.
constexpr Index kCachedTileBytes = 32768;

using TileColumn = Eigen::Array<double, Eigen::Dynamic, 1, 0, kTileRows, 1>;

struct Sums {
  Vector gradient;
  RoundedGram information;  // or an exact one, in its `products`

  void merge(const Sums& other) {
    gradient += other.gradient;
    information.merge(other.information);
  }
};

struct WorkingValues {
  TileColumn residuals;  // w(y − μ)
  TileColumn weights;    // wV
};

// Of at most kTileRows rows, from their Xβ.
using Working = FunctionRef<WorkingValues(Range rows, const TileColumn& fitted)>;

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
  WorkingValues values{TileColumn(rows.size()), TileColumn(rows.size())};
  evaluate_rows(response.family, part(response.y, rows).matrix(), eta.matrix(),
                values.residuals.matrix(), values.weights.matrix());
  if (!response.weights.empty()) {
    values.residuals *= part(response.weights, rows);
    values.weights *= part(response.weights, rows);
  }
  return values;
}

// Adds the tile's transpose times `factors`, which are 0 past the last row, to `sums`. With Scales,
// it then multiplies the rows by `scales`.
template <bool Scales>
void add_cross(const PanelMatrix& tile, const TileColumn& factors, const TileColumn& scales,
               Vector& sums, ReadAhead& next_tile) {
  ReadAhead ahead = next_tile;
  for (Index h = 0; h < tile.panels(); ++h) {
    Lanes partial[kLanes] = {};
    Lanes* panel = tile.panel(h);
    for (Index top = 0, end = tile.rows(); top < end; top += kLanes) {
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const Lanes row = panel[top + i];
        partial[i] = mul_add(row, splat(factors[top + i]), partial[i]);
        if (Scales) panel[top + i] = row * splat(scales[top + i]);
        // The exact product is long enough to fetch the whole next tile.
        if (!Scales && i % 2 == 0) ahead.step();
      }
    }
    LSQ_UNROLL
    for (int i = 1; i < kLanes; ++i) partial[0] += partial[i];
    store(sums.data() + h * kLanes, load(sums.data() + h * kLanes) + partial[0]);
  }
  next_tile = ahead;
}

std::optional<Array2d> triangle_of(Array2d information, const Curvature& curvature) {
  if (curvature.ridges.size() > 0) information.diagonal() += curvature.ridges;
  Gram products(information.rows(), information.rows());
  products.set(information);
  const Vector norms = products.diagonal().cwiseSqrt();
  const auto triangle = std::move(products).cholesky();
  if (!triangle || !(triangle->condition_estimate(norms) <= curvature.condition_limit)) return {};
  return triangle->entries().to_array();
}

std::optional<Lines> lines_of(const Design& x) {
  if (x.blocks().size() > 1 || x.intercept() || x.is_transposed() || !x.weights().empty())
    return {};
  return x.blocks()[0]->lines();
}

// The gradient alone, with no copy to tiles.
Vector gradient_in_place(const Design& x, const Lines& lines, bool intercept, const Vector& coefs,
                         Working working_at) {
  const Index p = x.cols();
  const Vector shift = Vector::NullaryExpr(p, [&](Index j) { return x.shift_at(j); });
  const Vector scale = Vector::NullaryExpr(p, [&](Index j) { return x.scale_at(j); });
  const double level = intercept ? coefs[0] : 0;
  const auto to_residuals = [&](Range band, double* values) {
    for (Index t = 0; t < band.pieces(kTileRows); ++t) {
      const Range rows = band.piece(t, kTileRows);
      Eigen::Map<Eigen::ArrayXd> own(values + t * kTileRows, rows.size());
      own = working_at(rows, own + level).residuals;
    }
  };
  const Vector sums =
      sweep_there_and_back(lines, shift, coefs.tail(p).cwiseProduct(scale), to_residuals);
  Vector gradient(p + intercept);
  gradient << sums.tail(intercept), sums.head(p).cwiseProduct(scale);
  return gradient;
}

NewtonPass pass_over(const Design& x, bool intercept, const Vector& coefs,
                     const Curvature& curvature, Working working_at) {
  const Information information = curvature.information;
  const Stage stage("fitting");
  const auto lines = lines_of(x);
  if (lines && information == Information::none)
    return {gradient_in_place(x, *lines, intercept, coefs, working_at), {}};
  const bool with_triangle = information != Information::none;
  const Index n = x.rows(), p = x.cols(), q = p + intercept;
  // The ones go last in a tile, so that the columns of X fill whole panels.
  Eigen::PermutationMatrix<Eigen::Dynamic> ones_first(q);
  for (Index j = 0; j < q; ++j) ones_first.indices()[j] = static_cast<int>((j + intercept) % q);
  const Vector tile_coefs = padded(ones_first.transpose() * coefs);
  const Index order = with_triangle ? q : 0;
  const Index cached_rows = kCachedTileBytes / (8 * tile_coefs.size()) / 8 * 8;
  const Index height = with_triangle ? kTileRows : std::clamp<Index>(cached_rows, 32, kTileRows);
  const bool is_narrow = information == Information::exact && NarrowGram::suits(q);
  const RowBlocks blocks(n, std::max<Index>(1024, 8 * q));
  const Sums total = parallel_reduce(blocks.count(), (24.0 + order) * n * q, [&](Index b) {
    Sums sums{Vector::Zero(tile_coefs.size()), RoundedGram(order)};
    const PanelMatrix tile = PanelMatrix::zeros(height, q);
    RoundedTile rounded(height, information == Information::rounded ? q : 0);
    NarrowGram narrow(is_narrow ? q : 0);
    for (Index t = 0; t < blocks[b].pieces(height); ++t) {
      const Range rows = blocks[b].piece(t, height);
      x.copy_rows(rows, tile);
      for (Index i = 0; intercept && i < rows.size(); ++i) tile(i, p) = 1;
      WorkingValues working = working_at(rows, multiply(tile, tile_coefs).head(rows.size()));
      working.residuals.conservativeResizeLike(TileColumn::Zero(height));
      TileColumn roots;
      if (with_triangle) roots = working.weights.sqrt();
      roots.conservativeResizeLike(TileColumn::Zero(height));
      const Range next{rows.end, std::min(rows.end + height, blocks[b].end)};
      ReadAhead next_tile = lines ? ReadAhead(*lines, next, {0, p}) : ReadAhead();
      const auto cross = information == Information::exact ? add_cross<true> : add_cross<false>;
      cross(tile, working.residuals, roots, sums.gradient, next_tile);
      if (is_narrow) {
        narrow.fold(tile, rows.size(), next_tile);
      } else if (information == Information::exact) {
        sums.information.products.fold(tile, rows.size());
      } else if (information == Information::rounded) {
        rounded.set(tile, std::span(roots.data(), rows.size()), {0, q}, sums.information);
        rounded.add_products(rows.size(), sums.information.products, next_tile);
      }
      if (t % 16 == 0) checkpoint(std::min(16.0 * height, 1.0 * blocks[b].end - rows.begin) / n);
    }
    narrow.add_to(sums.information.products);
    return sums;
  });
  NewtonPass pass{ones_first * total.gradient.head(q), {}};
  if (with_triangle) {
    pass.triangle = triangle_of(
        ones_first * total.information.products.symmetric() * ones_first.transpose(), curvature);
  }
  return pass;
}

}  // namespace

NewtonPass newton_pass(const Design& x, bool intercept, const Vector& coefs,
                       const Response& response, const Curvature& curvature, double* eta) {
  return pass_over(x, intercept, coefs, curvature, [&](Range rows, TileColumn linear) {
    if (!response.offset.empty()) linear += part(response.offset, rows);
    std::copy_n(linear.data(), rows.size(), eta + rows.begin);
    return working_values(response, rows, linear);
  });
}

Vector residual_pass(const Design& a, const Vector& theta, const Eigen::Ref<const Vector>& y,
                     const Eigen::Ref<const Vector>& weights, Eigen::Ref<Vector> residuals) {
  const Index n = a.rows();
  if (theta.size() != a.cols() || y.size() != n || weights.size() != n || residuals.size() != n)
    throw std::invalid_argument("the shapes of a product do not match");
  const auto working_at = [&](Range rows, const TileColumn& fitted) {
    const auto own = Eigen::seqN(rows.begin, rows.size());
    residuals(own) = y(own).array() - fitted;
    return WorkingValues{weights(own).array() * residuals(own).array(), {}};
  };
  return pass_over(a, false, theta, {}, working_at).gradient;
}

}  // namespace lsq
