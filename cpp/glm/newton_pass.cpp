#include "glm/newton_pass.hpp"

#include "dense/rounded_gram.hpp"
#include "glm/narrow_gram.hpp"
#include "glm/short_rows.hpp"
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

Vector shifts_of(const Design& x) {
  return Vector::NullaryExpr(x.cols(), [&](Index j) { return x.shift_at(j); });
}

Vector scales_of(const Design& x) {
  return Vector::NullaryExpr(x.cols(), [&](Index j) { return x.scale_at(j); });
}

// Reads tiles of [X 1] and sums their gradient. The ones go last, so that X fills whole panels.
class TileReader {
 public:
  // With `weighs`, each tile is left with its rows times √(wV).
  TileReader(const Design& x, bool intercept, const Vector& coefs, bool weighs, Working working_at)
      : x_(x),
        intercept_(intercept),
        coefs_(coefs),
        weighs_(weighs),
        working_at_(working_at),
        gradient_(Vector::Zero(coefs.size())) {
    if (const auto lines = lines_of(x); lines && ShortRows::suits(*lines))
      short_rows_ = std::make_unique<ShortRows>(*lines, shifts_of(x), scales_of(x), coefs);
  }

  void read(Range rows, const PanelMatrix& tile) {
    if (!short_rows_) return read_any(rows, tile);
    for (Index t = 0; t < rows.pieces(ShortRows::kBand); ++t)
      read_short(rows.piece(t, ShortRows::kBand), tile, t * ShortRows::kBand);
  }

  Vector gradient() const {
    Vector all = gradient_;
    if (short_rows_) all.head(x_.cols()) = short_rows_->sums();
    return all;
  }

 private:
  void read_any(Range rows, const PanelMatrix& tile) {
    x_.copy_rows(rows, tile);
    for (Index i = 0; intercept_ && i < rows.size(); ++i) tile(i, x_.cols()) = 1;
    WorkingValues working = working_at_(rows, multiply(tile, coefs_).head(rows.size()));
    working.residuals.conservativeResizeLike(TileColumn::Zero(tile.rows()));
    add_cross(tile, working.residuals, gradient_);
    if (weighs_) scale_rows(tile, working.weights.sqrt());
  }

  void read_short(Range rows, const PanelMatrix& tile, Index first_row) {
    const Index p = x_.cols();
    TileColumn fitted(ShortRows::kBand);
    short_rows_->multiply(rows, fitted.data());
    if (intercept_) fitted.head(rows.size()) += coefs_[p];
    const WorkingValues working = working_at_(rows, fitted.head(rows.size()));
    if (intercept_) gradient_[p] += working.residuals.sum();
    if (!weighs_) return short_rows_->cross(working.residuals.data());
    const TileColumn roots = working.weights.sqrt();
    short_rows_->cross(working.residuals.data(), roots.data(), tile, first_row);
    for (Index i = 0; intercept_ && i < rows.size(); ++i) tile(first_row + i, p) = roots[i];
  }

  const Design& x_;
  bool intercept_;
  const Vector& coefs_;  // padded to whole vectors
  bool weighs_;
  Working working_at_;
  Vector gradient_;
  std::unique_ptr<ShortRows> short_rows_;
};

// The gradient alone, with no copy to tiles.
Vector gradient_in_place(const Design& x, const Lines& lines, bool intercept, const Vector& coefs,
                         Working working_at) {
  const Index p = x.cols();
  const Vector scale = scales_of(x);
  const double level = intercept ? coefs[0] : 0;
  const auto to_residuals = [&](Range band, double* values) {
    for (Index t = 0; t < band.pieces(kTileRows); ++t) {
      const Range rows = band.piece(t, kTileRows);
      Eigen::Map<Eigen::ArrayXd> own(values + t * kTileRows, rows.size());
      own = working_at(rows, own + level).residuals;
    }
  };
  const Vector sums =
      sweep_there_and_back(lines, shifts_of(x), coefs.tail(p).cwiseProduct(scale), to_residuals);
  Vector gradient(p + intercept);
  gradient << sums.tail(intercept), sums.head(p).cwiseProduct(scale);
  return gradient;
}

NewtonPass pass_over(const Design& x, bool intercept, const Vector& coefs,
                     const Curvature& curvature, Working working_at) {
  const Information information = curvature.information;
  const Stage stage("fitting");
  const auto lines = lines_of(x);
  if (lines && !ShortRows::suits(*lines) && information == Information::none)
    return {gradient_in_place(x, *lines, intercept, coefs, working_at), {}};
  const bool with_triangle = information != Information::none;
  const Index n = x.rows(), p = x.cols(), q = p + intercept;
  Eigen::PermutationMatrix<Eigen::Dynamic> ones_first(q);
  for (Index j = 0; j < q; ++j) ones_first.indices()[j] = static_cast<int>((j + intercept) % q);
  const Vector tile_coefs = padded(ones_first.transpose() * coefs);
  const Index order = with_triangle ? q : 0;
  const Index cached_rows = kCachedTileBytes / (8 * tile_coefs.size()) / 32 * 32;
  const Index height = with_triangle ? kTileRows : std::clamp<Index>(cached_rows, 32, kTileRows);
  const bool is_narrow = information == Information::exact && NarrowGram::suits(q);
  const RowBlocks blocks(n, std::max<Index>(1024, 8 * q));
  const Sums total = parallel_reduce(blocks.count(), (24.0 + order) * n * q, [&](Index b) {
    Sums sums{{}, RoundedGram(order)};
    TileReader reader(x, intercept, tile_coefs, with_triangle, working_at);
    const PanelMatrix tile = PanelMatrix::zeros(height, q);
    RoundedTile rounded(height, information == Information::rounded ? q : 0);
    NarrowGram narrow(is_narrow ? q : 0);
    for (Index t = 0; t < blocks[b].pieces(height); ++t) {
      const Range rows = blocks[b].piece(t, height);
      reader.read(rows, tile);
      const Range next{rows.end, std::min(rows.end + height, blocks[b].end)};
      const ReadAhead next_tile = lines ? ReadAhead(*lines, next, {0, p}) : ReadAhead();
      if (is_narrow) {
        narrow.fold(tile, rows.size(), next_tile);
      } else if (information == Information::exact) {
        sums.information.products.fold(tile, rows.size());
      } else if (information == Information::rounded) {
        rounded.set(tile, rows.size(), {0, q}, sums.information);
        rounded.add_products(rows.size(), sums.information.products, next_tile);
      }
      if (t % 16 == 0) checkpoint(std::min(16.0 * height, 1.0 * blocks[b].end - rows.begin) / n);
    }
    sums.gradient = reader.gradient();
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
