#include "matrix/columns.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A block of kLeft × kRight sums fills the vector registers.
constexpr int kLeft = kLanes == 8 ? 6 : 4, kRight = kLanes == 8 ? 4 : 3;
// Rows per step, so that kLeft columns stay in the first-level cache.
constexpr Index kBand = 2048 / kLeft / 64 * 64;

template <int Left, int Right>
void add_dots(const double* const* a, const double* const* b, Range rows, double* out,
              Index stride) {
  // Few sums need several chains each to cover the latency.
  constexpr int kChains = std::max(1, 8 / (Left * Right));
  Lanes sum[kChains][Left][Right] = {};
  Index k = rows.begin;
  for (; k + kChains * kLanes <= rows.end; k += kChains * kLanes) {
    LSQ_UNROLL
    for (int u = 0; u < kChains; ++u) {
      Lanes right[Right];
      LSQ_UNROLL
      for (int j = 0; j < Right; ++j) right[j] = load(b[j] + k + u * kLanes);
      LSQ_UNROLL
      for (int i = 0; i < Left; ++i) {
        const Lanes left = in_register(load(a[i] + k + u * kLanes));
        LSQ_UNROLL
        for (int j = 0; j < Right; ++j) sum[u][i][j] = mul_add(left, right[j], sum[u][i][j]);
      }
    }
  }
  for (; kChains > 1 && k + kLanes <= rows.end; k += kLanes) {
    LSQ_UNROLL
    for (int j = 0; j < Right; ++j) {
      LSQ_UNROLL
      for (int i = 0; i < Left; ++i)
        sum[0][i][j] = mul_add(load(a[i] + k), load(b[j] + k), sum[0][i][j]);
    }
  }
  LSQ_UNROLL
  for (int j = 0; j < Right; ++j) {
    LSQ_UNROLL
    for (int i = 0; i < Left; ++i) {
      LSQ_UNROLL
      for (int u = 1; u < kChains; ++u) sum[0][i][j] += sum[u][i][j];
      out[i + j * stride] += sum_lanes(sum[0][i][j]);
    }
  }
  for (; k < rows.end; ++k) {
    for (int j = 0; j < Right; ++j) {
      for (int i = 0; i < Left; ++i) out[i + j * stride] += a[i][k] * b[j][k];
    }
  }
}

// Adds Left columns, weighted, to each of Right columns.
template <int Left, int Right>
void add_weighted(const double* const* a, const double* weights, Index weight_stride, Range rows,
                  double* target, Index stride) {
  Lanes weight[Left][Right];
  for (int i = 0; i < Left; ++i) {
    for (int j = 0; j < Right; ++j) weight[i][j] = splat(weights[i + j * weight_stride]);
  }
  const double* source[Left];
  std::copy_n(a, Left, source);
  Index k = rows.begin;
  for (; k + kLanes <= rows.end; k += kLanes) {
    Lanes sum[Right];
    LSQ_UNROLL
    for (int j = 0; j < Right; ++j) sum[j] = load(target + j * stride + k);
    LSQ_UNROLL
    for (int i = 0; i < Left; ++i) {
      const Lanes x = in_register(load(source[i] + k));
      LSQ_UNROLL
      for (int j = 0; j < Right; ++j) sum[j] = mul_add(x, weight[i][j], sum[j]);
    }
    LSQ_UNROLL
    for (int j = 0; j < Right; ++j) store(target + j * stride + k, sum[j]);
  }
  for (; k < rows.end; ++k) {
    for (int j = 0; j < Right; ++j) {
      for (int i = 0; i < Left; ++i) target[j * stride + k] += source[i][k] * weight[i][j][0];
    }
  }
}

// kernel<Left, Right>(i, j) over blocks of `left` × [0, right).
template <typename Kernel>
LSQ_INLINE void for_blocks(Range left, Index right, const Kernel& kernel) {
  for (Index i = left.begin; i < left.end; i += kLeft) {
    for (Index j = 0; j < right; j += kRight) {
      with_count<kLeft>(std::min<Index>(kLeft, left.end - i), [&]<int Left>() {
        with_count<kRight>(std::min<Index>(kRight, right - j),
                           [&]<int Right>() { kernel.template operator()<Left, Right>(i, j); });
      });
    }
  }
}

void add_combinations_in(Range rows, const ColumnPointers& a, const ArrayView& coefficients,
                         Eigen::Ref<Array2d>& target) {
  for_blocks({0, std::ssize(a)}, target.cols(), [&]<int Left, int Right>(Index i, Index j) {
    add_weighted<Left, Right>(&a[i], &coefficients.coeffRef(i, j), coefficients.outerStride(), rows,
                              target.col(j).data(), target.outerStride());
  });
}

}  // namespace

ColumnPointers pointers_to(const ArrayView& matrix) {
  ColumnPointers pointers(matrix.cols());
  for (Index j = 0; j < matrix.cols(); ++j) pointers[j] = matrix.col(j).data();
  return pointers;
}

double dot(const double* a, const double* b, Index rows) {
  double result = 0;
  add_dots<1, 1>(&a, &b, {0, rows}, &result, 1);
  return result;
}

void dots(const double* a, const ColumnPointers& b, Index rows, double* out) {
  std::fill_n(out, b.size(), 0.0);
  for_blocks({0, std::ssize(b)}, 1, [&]<int Left, int>(Index i, Index) {
    add_dots<Left, 1>(&b[i], &a, {0, rows}, out + i, 0);
  });
}

void sparse_dots(ColumnView a, const PanelMatrix& b, double* out) {
  for (Index h = 0; h < b.panels(); ++h) {
    const Lanes* panel = b.panel(h);
    Lanes even{}, odd{};
    Index k = 0;
    for (; k + 1 < a.size(); k += 2) {
      even = mul_add(splat(a.values[k]), panel[a.rows[k]], even);
      odd = mul_add(splat(a.values[k + 1]), panel[a.rows[k + 1]], odd);
    }
    if (k < a.size()) even = mul_add(splat(a.values[k]), panel[a.rows[k]], even);
    const Lanes sum = even + odd;
    const Index count = std::min<Index>(kLanes, b.cols() - h * kLanes);
    for (Index lane = 0; lane < count; ++lane) out[h * kLanes + lane] = sum[lane];
  }
}

double fill_gaps(const double* x, double* out, Index rows, bool shifted, Indices& missing) {
  const double* first = std::find_if(x, x + rows, [](double value) { return !std::isnan(value); });
  const double shift = shifted && first != x + rows ? *first : 0.0;
  for (Index i = 0; i < rows; ++i) out[i] = x[i] - shift;
  if (std::isfinite(dot(out, out, rows))) return shift;
  for (Index i = 0; i < rows; ++i) {
    if (std::isfinite(x[i])) continue;
    if (std::isinf(x[i])) throw NonFinite();
    out[i] = 0;
    missing.push_back(i);
  }
  return shift;
}

void axpy(double alpha, const double* x, double* y, Index rows) {
  add_weighted<1, 1>(&x, &alpha, 1, {0, rows}, y, 0);
}

Array2d column_dots(const ColumnPointers& a, const ColumnPointers& b, Index rows) {
  const Index left = std::ssize(a), right = std::ssize(b);
  Array2d result = Array2d::Zero(left, right);
  const Range all{0, rows};
  const Index band = right <= kRight ? std::max<Index>(rows, 1) : kBand;
  parallel_pieces({0, left}, 8 * kLeft, (6.0 + 2 * right) * rows * left, [&](Range task) {
    for (Index t = 0; t < all.pieces(band); ++t) {
      for_blocks(task, right, [&]<int Left, int Right>(Index i, Index j) {
        add_dots<Left, Right>(&a[i], &b[j], all.piece(t, band), &result(i, j), left);
      });
    }
  });
  return result;
}

void add_combinations(const ColumnPointers& a, const ArrayView& coefficients,
                      Eigen::Ref<Array2d> target) {
  const Index rows = target.rows();
  const Index band = round_up(rows / (2 * ceil_div(rows + 1, 2048)) + 1, 8);
  parallel_pieces({0, rows}, band, (6.0 + 2 * target.cols()) * rows * a.size(),
                  [&](Range task) { add_combinations_in(task, a, coefficients, target); });
}

void add_combinations_serially(const ColumnPointers& a, const ArrayView& coefficients,
                               Eigen::Ref<Array2d> target) {
  add_combinations_in({0, target.rows()}, a, coefficients, target);
}

}  // namespace lsq
