#include "lasso/updated_cholesky.hpp"

#include "dense/gram.hpp"
#include "matrix/columns.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr double kSmallestPivot = 1e-13;
// Columns appended at once. Up to this order, appending is also faster than a blocked
// factorisation.
constexpr Index kBlock = 48;

// Rows in a band. A square tile of it fits the first-level cache.
constexpr Index kBand = 64;
constexpr Index kTile = kBand * kBand;
// Their product is the number of sums, which take three quarters of the vector registers.
constexpr int kVectorsAtOnce = kVectorRegisters / 4;
constexpr int kColumnsAtOnce = 3;
// An entry of L comes from beyond a core's own cache, which takes as long as this many flops.
constexpr double kFlopsPerRead = 8;

double& entry(const std::vector<Buffer<double>>& bands, Index i, Index j) {
  return bands[i / kBand][j * kBand + i % kBand];
}

Buffer<double> zero_band(Index number) {
  Buffer<double> band((number + 1) * kTile);
  std::fill_n(band.data(), band.size(), 0.0);
  return band;
}

// Subtracts tile · x from Count columns of b. Both have the same `stride`.
template <int Count>
void subtract_product(const double* tile, const double* x, double* b, Index stride) {
  for (Index first = 0; first < kBand; first += kVectorsAtOnce * kLanes) {
    Lanes sums[Count][kVectorsAtOnce] = {};
    for (Index j = 0; j < kBand; ++j) {
      LSQ_UNROLL
      for (int v = 0; v < kVectorsAtOnce; ++v) {
        const Lanes entries = in_register(load(tile + j * kBand + first + v * kLanes));
        LSQ_UNROLL
        for (int c = 0; c < Count; ++c)
          sums[c][v] = mul_add(entries, splat(x[c * stride + j]), sums[c][v]);
      }
    }
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) {
      LSQ_UNROLL
      for (int v = 0; v < kVectorsAtOnce; ++v) {
        double* target = b + c * stride + first + v * kLanes;
        store(target, load(target) - sums[c][v]);
      }
    }
  }
}

// The vectors of a tile on the diagonal that hold column j's entries, down to row `count`.
Range below_diagonal(Index j, Index count) { return {(j + 1) / kLanes * kLanes, count}; }

struct Rotation {
  double cosine = 1;
  double sine = 0;

  LSQ_INLINE void apply(Range rows, double* __restrict column, double* __restrict extra) const {
    for (Index i = rows.begin; i < rows.end; i += kLanes) {
      const Lanes kept = load(column + i);
      const Lanes removed = load(extra + i);
      store(column + i, mul_add(splat(cosine), kept, sine * removed));
      store(extra + i, mul_add(splat(cosine), removed, -sine * kept));
    }
  }
};

}  // namespace

// Each task subtracts the share of each earlier band as soon as that is solved.
void UpdatedCholesky::forward_substitute(Eigen::Ref<Array2d> b) const {
  const Range all{0, extent()};
  Index first = 0;  // the bands before it hold only zeros
  while (first < all.pieces(kBand) && b.middleRows(first * kBand, kBand).isZero(0)) ++first;
  const double flops = (kFlopsPerRead / 2 + b.cols()) * std::pow(all.size() - first * kBand, 2);
  Pipeline solved;
  parallel_for(all.pieces(kBand) - first, flops, [&](Index task) {
    const Index band = first + task;
    const Range rows = all.piece(band, kBand);
    const double* tile = &bands_[band][first * kTile];
    for (Index earlier = first; earlier < band; ++earlier, tile += kTile) {
      solved.wait_for(earlier);
      for (Index c = 0; c < b.cols(); c += kColumnsAtOnce) {
        with_count<kColumnsAtOnce>(std::min<Index>(kColumnsAtOnce, b.cols() - c), [&]<int Count>() {
          subtract_product<Count>(tile, &b(earlier * kBand, c), &b(rows.begin, c), b.outerStride());
        });
      }
    }
    for (Index j = 0; j < rows.size(); ++j) {
      const Range below = below_diagonal(j, rows.size());
      for (Index c = 0; c < b.cols(); ++c) {
        double* x = &b(rows.begin, c);
        const double value = x[j] * reciprocals_[rows.begin + j];
        for (Index i = below.begin; i < below.end; i += kLanes)
          store(x + i, mul_add(load(tile + j * kBand + i), splat(-value), load(x + i)));
      }
    }
    b.middleRows(rows.begin, kBand).array().colwise() *=
        reciprocals_.segment(rows.begin, kBand).array();
    solved.publish(band);
  });
}

// Likewise, from the last band to the first.
void UpdatedCholesky::back_substitute(Vector& b) const {
  const Range all{0, extent()};
  const Index tasks = all.pieces(kBand);
  Pipeline solved;
  parallel_for(tasks, kFlopsPerRead / 2 * all.size() * all.size(), [&](Index task) {
    const Index band = tasks - 1 - task;
    const Range rows = all.piece(band, kBand);
    Lanes sums[kBand] = {};
    for (Index earlier = 0; earlier < task; ++earlier) {
      const Index later_band = tasks - 1 - earlier;
      const double* __restrict tile = &bands_[later_band][band * kTile];
      const double* __restrict known = &b[later_band * kBand];
      solved.wait_for(earlier);
      for (Index j = 0; j < kBand; ++j) {
        LSQ_UNROLL
        for (Index i = 0; i < kBand; i += kLanes)
          sums[j] = mul_add(load(tile + j * kBand + i), load(known + i), sums[j]);
      }
    }
    // Within the vector that holds the diagonal, each unknown is passed on as soon as it is found.
    const double* tile = &bands_[band][band * kTile];
    double* x = &b[rows.begin];
    for (Index first = (rows.size() - 1) / kLanes * kLanes; first >= 0; first -= kLanes) {
      double rest[kLanes];
      for (int l = 0; l < kLanes; ++l) rest[l] = x[first + l] - sum_lanes(sums[first + l]);
      LSQ_UNROLL
      for (int l = kLanes - 1; l >= 0; --l) {
        rest[l] *= reciprocals_[rows.begin + first + l];
        for (int k = 0; k < l; ++k) rest[k] -= tile[(first + k) * kBand + first + l] * rest[l];
      }
      const Lanes found = make_lanes([&](int l) { return rest[l]; });
      store(x + first, found);
      for (Index j = 0; j < first; ++j)
        sums[j] = mul_add(load(tile + j * kBand + first), found, sums[j]);
    }
    solved.publish(task);
  });
}

void UpdatedCholesky::reserve(Index rows) {
  const Range added{std::ssize(bands_), ceil_div(rows, kBand)};
  if (added.size() <= 0) return;
  const double bytes = 8.0 * kTile * added.size() * (added.begin + added.end + 1) / 2;
  require_memory(bytes);
  bands_.resize(added.end);
  parallel_pieces(added, 1, bytes, [&](Range one) { bands_[one.begin] = zero_band(one.begin); });
  for (Vector* vector : {&pivots_, &reciprocals_, &half_solved_})
    vector->conservativeResizeLike(Vector::Zero(added.end * kBand));
}

void UpdatedCholesky::set_pivot(Index row, double pivot) {
  pivots_[row] = pivot;
  reciprocals_[row] = pivot == 0 ? 0 : 1 / pivot;
}

void UpdatedCholesky::factor(Index size, Column column) {
  rows_.clear();
  pivots_.setZero();
  reciprocals_.setZero();
  if (size <= kBlock) return append(size, column);
  reserve(size);
  Gram gram(size, size);
  parallel_pieces({0, size}, 32, 8.0 * size * size, [&](Range cols) {
    Vector entries(cols.end);
    for (Index j = cols.begin; j < cols.end; ++j) {
      column(j, entries.data());
      for (Index i = 0; i <= j; ++i) gram(i, j) = entries[i];
    }
  });
  const Vector diagonal = gram.diagonal();
  const auto triangle = std::move(gram).cholesky();
  if (!triangle) return append(size, column);
  const PanelMatrix& upper = triangle->entries();
  const Vector pivots = Vector::NullaryExpr(size, [&](Index i) { return upper(i, i); });
  if ((pivots.cwiseAbs2() - kSmallestPivot * diagonal).minCoeff() < 0) return append(size, column);
  parallel_pieces({0, size}, kBand, 8.0 * size * size, [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; i += kLanes) {
      const Lanes* panel = upper.panel(i / kLanes);
      for (Index j = 0; j < std::min(i + kLanes, size); ++j)
        store(&entry(bands_, i, j), j < i ? panel[j] : from_lane(j - i + 1, panel[j]));
    }
  });
  rows_ = indices({0, size});
  for (const Index i : rows_) set_pivot(i, pivots[i]);
}

void UpdatedCholesky::append(Index count, Column column) {
  for (Index done = 0; done < count; done += kBlock) {
    append_block(std::min(kBlock, count - done), column);
    checkpoint();
  }
}

void UpdatedCholesky::append_block(Index width, Column column) {
  const Index k = size();
  const Index end = extent();
  reserve(end + width);
  Array2d added = Array2d::Zero(round_up(end, kBand) + kLanes, width);
  Array2d corner(width, width);  // its upper triangle
  parallel_pieces({0, width}, 2 * kColumnsAtOnce, 1.0 * k * k * width, [&](Range cols) {
    Vector entries(k + width);
    for (Index c = cols.begin; c < cols.end; ++c) {
      column(k + c, entries.data());
      for (Index i = 0; i < k; ++i) added(rows_[i], c) = entries[i];
      corner.col(c).head(c + 1) = entries.segment(k, c + 1);
    }
    forward_substitute(added.middleCols(cols.begin, cols.size()));
    for (Index j = 0; j < end; ++j) {
      for (Index c = cols.begin; c < cols.end; ++c) entry(bands_, end + c, j) = added(j, c);
    }
  });
  const ColumnPointers solved = pointers_to(added);
  const Array2d explained = column_dots(solved, solved, round_up(end, kLanes));
  for (Index j = 0; j < width; ++j) {
    const auto rest = [&](Index i) {
      return corner(i, j) - explained(i, j) - corner.col(i).head(i).dot(corner.col(j).head(i));
    };
    for (Index i = 0; i < j; ++i)
      entry(bands_, end + j, end + i) = corner(i, j) = rest(i) / pivots_[end + i];
    // A negative pivot shows how far rounding has grown. The floor in its place would magnify that
    // again in each later row, up to overflow.
    set_pivot(end + j, std::sqrt(std::max(std::abs(rest(j)), kSmallestPivot * corner(j, j))));
    rows_.push_back(end + j);
  }
}

// Rotations merge the removed column of L into the later ones. Each task applies those of the
// earlier bands to its own, and then finds the next ones.
void UpdatedCholesky::remove(Index position, double value) {
  const Index removed = rows_[position];
  for (Index j = 0; j < removed && value != 0; ++j)
    half_solved_[j] -= value * entry(bands_, removed, j);
  double rest = half_solved_[removed] - value * pivots_[removed];
  rows_.erase(rows_.begin() + position);
  set_pivot(removed, 0);
  const Range later{removed + 1, extent()};
  if (later.size() <= 0) return;
  const Index first = later.begin / kBand;
  const Range all{0, later.end};
  std::vector<Rotation> rotations(later.end);
  Pipeline found;
  const double flops = kFlopsPerRead * later.size() * later.size();
  parallel_for(all.pieces(kBand) - first, flops, [&](Index task) {
    const Range rows = all.piece(first + task, kBand);
    double* band = bands_[first + task].data();
    alignas(Lanes) double extra[kBand];
    std::copy_n(band + removed * kBand, kBand, extra);
    for (Index earlier = 0; earlier < task; ++earlier) {
      const Range cols = all.piece(first + earlier, kBand);
      found.wait_for(earlier);
      for (Index j = std::max(cols.begin, later.begin); j < cols.end; ++j)
        rotations[j].apply({0, kBand}, band + j * kBand, extra);
    }
    for (Index j = std::max(rows.begin, later.begin); j < rows.end; ++j) {
      const double cleared = std::exchange(extra[j - rows.begin], 0);
      const double pivot = pivots_[j];
      if (pivot == 0) continue;
      set_pivot(j, std::sqrt(pivot * pivot + cleared * cleared));
      rotations[j] = {pivot / pivots_[j], cleared / pivots_[j]};
      rotations[j].apply(below_diagonal(j - rows.begin, rows.size()), band + j * kBand, extra);
    }
    found.publish(task);
  });
  for (Index j = later.begin; j < later.end; ++j) {
    const auto [cosine, sine] = rotations[j];
    const double kept = half_solved_[j];
    half_solved_[j] = cosine * kept + sine * rest;
    rest = cosine * rest - sine * kept;
  }
  if (extent() - size() > 8 + size() / 16) close_holes();
}

void UpdatedCholesky::close_holes() {
  const Range all{0, size()};
  std::vector<Buffer<double>> closed(all.pieces(kBand));
  parallel_pieces(all, kBand, kFlopsPerRead * size() * size(), [&](Range rows) {
    Buffer<double>& band = closed[rows.begin / kBand] = zero_band(rows.begin / kBand);
    const double* sources[kBand];
    for (Index i = 0; i < rows.size(); ++i) sources[i] = &entry(bands_, rows_[rows.begin + i], 0);
    for (Index j = 0; j < rows.end; ++j) {
      for (Index i = std::max<Index>(j + 1 - rows.begin, 0); i < rows.size(); ++i)
        band[j * kBand + i] = sources[i][rows_[j] * kBand];
    }
  });
  bands_ = std::move(closed);
  for (Vector* vector : {&pivots_, &reciprocals_, &half_solved_}) {
    *vector = (*vector)(rows_).eval();
    vector->conservativeResizeLike(Vector::Zero(std::ssize(bands_) * kBand));
  }
  rows_ = indices(all);
}

Vector UpdatedCholesky::solve(const Vector& rhs) {
  half_solved_.setZero();
  half_solved_(rows_) = rhs;
  forward_substitute(half_solved_);
  return solution();
}

Vector UpdatedCholesky::solution() const {
  Vector x = Vector::Zero(half_solved_.size());
  x(rows_) = half_solved_(rows_);
  back_substitute(x);
  return x(rows_);
}

}  // namespace lsq
