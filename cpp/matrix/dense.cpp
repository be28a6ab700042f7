#include "matrix/dense.hpp"

#include "matrix/moments.hpp"

namespace lsq {
namespace {

// Element offsets along one axis of a rectangle.
struct Axis {
  Range range;
  Index stride;
  const Index* subset;

  Index size() const { return range.size(); }
  bool contiguous() const { return stride == 1 && subset == nullptr; }
  LSQ_INLINE Index operator[](Index i) const {
    return (subset ? subset[range.begin + i] : range.begin + i) * stride;
  }
};

// How far ahead of the copy its reads are requested. The hardware does not guess the jump from one
// short run of a large array to the next.
constexpr Index kPrefetchBytes = 2048;

// Whole panels, row by row, from a source whose lanes are adjacent in memory, or nearly so.
template <typename T, bool Adjacent>
void copy_by_rows(const T* data, const Axis rows, const Axis lanes, Range whole,
                  const TileTarget target) {
  const Index ahead = ceil_div(kPrefetchBytes, lanes.size() * sizeof(T));
  const Index stride = target.tile->stride(), step = Adjacent ? 1 : lanes.stride;
  const AxisTransform across = target.along_lanes;
  Lanes* const first = target.tile->panel((target.first_lane + whole.begin) / kLanes);
  for (Index k = 0; k < rows.size(); ++k) {
    const T* source = data + rows[k] + lanes[0];
    const T* later = data + rows[rows.subset ? std::min(k + ahead, rows.size() - 1) : k + ahead];
    later += lanes[0];
    const Lanes shift = splat(target.along_rows.shift_at(k));
    const Lanes scale = splat(target.along_rows.scale_at(k));
    Lanes* out = first + target.first_row + k;
    for (Index l = whole.begin; l < whole.end; l += kLanes, out += stride) {
      __builtin_prefetch(later + l * step);
      Lanes x = make_lanes([&](int lane) { return source[(l + lane) * step]; }) - shift;
      if (across.shift) x -= load(across.shift + l);
      if (across.scale) x *= load(across.scale + l);
      *out = x * scale;
    }
  }
}

// Whole panels, one at a time, each gathered from kLanes streams.
template <typename T>
void copy_by_panels(const T* data, const Axis rows, const Axis lanes, Range whole,
                    const TileTarget target) {
  const Index ahead = round_up(ceil_div(kPrefetchBytes, rows.size() * sizeof(T)), kLanes);
  for (Index l = whole.begin; l < whole.end; l += kLanes) {
    const T* source[kLanes];
    const T* later[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      source[lane] = data + lanes[l + lane];
      later[lane] =
          data +
          lanes[lanes.subset ? std::min(l + lane + ahead, lanes.size() - 1) : l + lane + ahead];
    }
    const Lanes shift = make_lanes([&](int i) { return target.along_lanes.shift_at(l + i); });
    const Lanes scale = make_lanes([&](int i) { return target.along_lanes.scale_at(l + i); });
    Lanes* out = target.tile->panel((target.first_lane + l) / kLanes) + target.first_row;
    const auto put = [&](Index k, Lanes x) {
      x -= shift;
      if (target.along_rows.shift) x -= splat(target.along_rows.shift[k]);
      x *= scale;
      out[k] = target.along_rows.scale ? x * splat(target.along_rows.scale[k]) : x;
    };
    Index k = 0;
    for (; rows.contiguous() && k + kLanes <= rows.size(); k += kLanes) {
      const Index offset = rows.range.begin + k;
      Lanes square[kLanes];
      LSQ_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        __builtin_prefetch(later[lane] + offset);
        square[lane] = make_lanes([&](int i) { return source[lane][offset + i]; });
      }
      transpose(square);
      LSQ_UNROLL
      for (int i = 0; i < kLanes; ++i) put(k + i, square[i]);
    }
    for (; k < rows.size(); ++k) {
      const Index offset = rows[k];
      put(k, make_lanes([&](int lane) { return source[lane][offset]; }));
    }
  }
}

// Lanes that share their panel with another block, one at a time.
template <typename T>
void copy_by_lanes(const T* data, const Axis rows, const Axis lanes, Range ragged,
                   const TileTarget target) {
  const AxisTransform down = target.along_rows;
  for (Index l = ragged.begin; l < ragged.end; ++l) {
    const T* source = data + lanes[l];
    const double shift = target.along_lanes.shift_at(l), scale = target.along_lanes.scale_at(l);
    double* out = &(*target.tile)(target.first_row, target.first_lane + l);
    if (down.shift || down.scale || rows.subset) {
      for (Index k = 0; k < rows.size(); ++k) {
        out[k * kLanes] = (source[rows[k]] - (shift + down.shift_at(k))) * scale * down.scale_at(k);
      }
    } else {
      source += rows[0];
      const Index count = rows.size();
      _Pragma("GCC unroll 4") for (Index k = 0; k < count; ++k) {
        out[k * kLanes] = (source[k * rows.stride] - shift) * scale;
      }
    }
  }
}

}  // namespace

template <typename T>
void DenseMatrix<T>::copy_tile(Range rows, Range cols, const TileTarget& target) const {
  Axis down{rows, row_stride_, row_subset_}, across{cols, col_stride_, col_subset_};
  if (target.transposed) std::swap(down, across);
  const Index head =
      std::min(across.size(), round_up(target.first_lane, kLanes) - target.first_lane);
  const Range whole{head, head + (across.size() - head) / kLanes * kLanes};
  if (whole.size() > 0) {
    const bool by_rows = !across.subset && std::abs(across.stride) < std::abs(down.stride);
    const auto copy = across.contiguous() ? copy_by_rows<T, true>
                      : by_rows           ? copy_by_rows<T, false>
                                          : copy_by_panels<T>;
    copy(data_, down, across, whole, target);
  }
  copy_by_lanes(data_, down, across, {0, head}, target);
  copy_by_lanes(data_, down, across, {whole.end, across.size()}, target);
}

template <typename T>
void DenseMatrix<T>::visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const {
  const Index n = rows(), count = std::ssize(columns);
  const auto length = static_cast<std::size_t>(n);
  if constexpr (std::is_same_v<T, double>) {
    if (row_stride_ == 1 && row_subset_ == nullptr) {
      for (Index c = 0; c < count; ++c) visitor(c, {{data_ + column_offset(columns[c]), length}});
      return;
    }
  }
  // Row-major data are read in strips of columns, so that each cache line is fetched once.
  // A strip holds at most 32 MB, and an odd number of cache lines a column, to avoid set conflicts.
  const bool row_major = is_row_major();
  const Index width = row_major ? std::clamp<Index>(4'000'000 / (n + 1), 1, 32) : 1;
  const Index stride = (ceil_div(n, 8) | 1) * 8;
  const Buffer<double> strip(std::min(width, count) * stride);
  constexpr Index kBand = 8;  // rows moved together: one cache line of each column of the strip
  for (Index first = 0; first < count; first += width) {
    const auto chosen = columns.subspan(first, std::min(width, count - first));
    Index i = 0;
    for (; row_major && i + 3 * kBand <= n; i += kBand) {
      const T *band[kBand], *later[kBand];
      for (Index b = 0; b < kBand; ++b) {
        band[b] = row(i + b);
        later[b] = row(i + 2 * kBand + b);
      }
      for (Index c = 0; c < std::ssize(chosen); ++c) {
        const Index offset = column_offset(chosen[c]);
        __builtin_prefetch(later[c % kBand] + offset);
        LSQ_UNROLL
        for (Index b = 0; b < kBand; b += kLanes) {
          store(&strip[c * stride + i + b], make_lanes([&](int l) { return band[b + l][offset]; }));
        }
      }
    }
    for (Index c = 0; c < std::ssize(chosen); ++c) {
      double* column = &strip[c * stride];
      const T* source = data_ + column_offset(chosen[c]);
      if (row_stride_ == 1 && row_subset_ == nullptr) {
        std::copy(source + i, source + n, column + i);
      } else {
        for (Index rest = i; rest < n; ++rest) column[rest] = entry(rest, chosen[c]);
      }
      visitor(first + c, {{column, length}});
    }
  }
}

template <typename T>
std::optional<Lines> DenseMatrix<T>::lines() const {
  if constexpr (std::is_floating_point_v<T>) {
    if (row_stride_ == 1 && row_subset_ == nullptr)
      return Lines{data_, false, cols(), rows(), col_stride_, col_subset_};
    if (col_stride_ == 1 && col_subset_ == nullptr)
      return Lines{data_, true, rows(), cols(), row_stride_, row_subset_};
  }
  return std::nullopt;
}

template <typename T>
Array2d DenseMatrix<T>::times(const Vector& center, const ArrayView& b) const {
  const auto contiguous = lines();
  if (contiguous && b.cols() == 1) return sweep_product(*contiguous, center, b, false);
  return Matrix::times(center, b);
}

template <typename T>
Array2d DenseMatrix<T>::cross(const Vector& center, const ArrayView& v) const {
  const auto contiguous = lines();
  if (contiguous && v.cols() == 1) return sweep_product(*contiguous, center, v, true);
  return Matrix::cross(center, v);
}

template <typename T>
ColumnMoments DenseMatrix<T>::moments(const Array2d& weights) const {
  const auto contiguous = lines();
  if (contiguous && contiguous->are_rows && weights.cols() == 1)
    return moments_by_rows(*this, *contiguous, weights);
  return Matrix::moments(weights);
}

template class DenseMatrix<double>;
template class DenseMatrix<float>;
template class DenseMatrix<std::int64_t>;
template class DenseMatrix<std::int32_t>;
template class DenseMatrix<std::int8_t>;
template class DenseMatrix<std::uint8_t>;

}  // namespace lsq
