#include "genotypes/dosages.hpp"

#include "matrix/columns.hpp"
#include "matrix/dense.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using LaneMask = decltype(Lanes{} < Lanes{});

// Variants in one task. Together they read each part of V from the cache, not from memory.
constexpr Index kTaskVariants = 32;
// The products take tiles of this many rows and variants: 16 kB, half of a first-level cache.
constexpr Index kProductRows = 512;
constexpr int kProductVariants = 4;
// Columns of V that fill the remaining vector registers with accumulators.
constexpr int kProductColumns = kVectorRegisters == 32 ? 6 : 2;

template <typename T>
LSQ_INLINE Lanes widened(const T* numbers) {
  return make_lanes([&](int l) { return numbers[l]; });
}

// GCC would convert these one at a time.
LSQ_INLINE Lanes widened(const std::uint16_t* numbers) {
  [[maybe_unused]] const auto* bytes = static_cast<const void*>(numbers);
#if defined(__AVX512F__)
  const __m128i narrow = _mm_loadu_si128(static_cast<const __m128i*>(bytes));
  return _mm512_cvtepi32_pd(_mm256_cvtepu16_epi32(narrow));
#elif defined(__AVX2__)
  const __m128i narrow = _mm_loadl_epi64(static_cast<const __m128i*>(bytes));
  return _mm256_cvtepi32_pd(_mm_cvtepu16_epi32(narrow));
#else
  return widened<std::uint16_t>(numbers);
#endif
}

// sums[a · stride + c] += the products of row a of `tile` and column c of v, lane by lane.
template <int Count>
void add_products(const double* tile, const double* v, Index v_stride, Index rows, Lanes* sums,
                  Index stride) {
  Lanes found[kProductVariants][Count] = {};
  for (Index i = 0; i < rows; i += kLanes) {
    Lanes x[kProductVariants];
    LSQ_UNROLL
    for (int a = 0; a < kProductVariants; ++a) x[a] = load(tile + a * kProductRows + i);
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) {
      const Lanes factor = in_register(load(v + c * v_stride + i));
      LSQ_UNROLL
      for (int a = 0; a < kProductVariants; ++a) found[a][c] = mul_add(x[a], factor, found[a][c]);
    }
  }
  LSQ_UNROLL
  for (int a = 0; a < kProductVariants; ++a) {
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) sums[a * stride + c] += found[a][c];
  }
}

// The call that a dosage stands for, or NaN. The slack lets 1.1 lie within 0.1 of 1.
LSQ_INLINE Lanes nearest_calls(Lanes dosages, double threshold) {
  const Lanes nearest = dosages < 0.5 ? Lanes{} : dosages > 1.5 ? splat(2) : splat(1);
  const Lanes distance = dosages < nearest ? nearest - dosages : dosages - nearest;
  return distance <= threshold * (1 + 1e-6) ? nearest : splat(kNaN);
}

}  // namespace

DosageMatrix::DosageMatrix(std::vector<Variant> variants, Index file_rows,
                           std::optional<Indices> samples)
    : Matrix(samples ? std::ssize(*samples) : file_rows, std::ssize(variants)),
      variants_(std::move(variants)),
      samples_(std::move(samples)) {
  if (samples_ && std::ranges::any_of(*samples_, [&](Index i) { return i < 0 || i >= file_rows; }))
    throw std::invalid_argument("the samples of a view must be rows of its file");
}

template <typename Use>
LSQ_INLINE void DosageMatrix::sweep(Index j, Range rows, const Use& use) const {
  const Lanes largest = splat(2 * variants_[j].divisor);
  const Index* chosen = samples_ ? samples_->data() + rows.begin : nullptr;
  const auto over = [&](const auto* numbers) __attribute__((always_inline)) {
    const auto pass = [&](Index k, Lanes x) __attribute__((always_inline)) {
      use(k, x, (x >= 0 ? x : splat(kInfinity)) <= largest);
    };
    const Index whole = rows.size() / kLanes * kLanes;
    if (chosen) {
      for (Index k = 0; k < whole; k += kLanes)
        pass(k, make_lanes([&](int l) { return numbers[chosen[k + l]]; }));
    } else {
      for (Index k = 0; k < whole; k += kLanes) pass(k, widened(numbers + rows.begin + k));
    }
    if (whole == rows.size()) return;
    Lanes rest = splat(-1);
    for (Index k = whole; k < rows.size(); ++k)
      rest[k - whole] = numbers[chosen ? chosen[k] : rows.begin + k];
    pass(whole, rest);
  };
  // Unlike std::visit, these branches are inlined, which keeps the sums of `use` in registers.
  const auto& numbers = variants_[j].numbers;
  if (numbers.index() == 0) over(std::get<0>(numbers));
  if (numbers.index() == 1) over(std::get<1>(numbers));
  if (numbers.index() == 2) over(std::get<2>(numbers));
}

void DosageMatrix::decode(Index j, Range rows, double fill, double* out) const {
  const double divisor = variants_[j].divisor;
  const double origin = variants_[j].flipped ? 2 * divisor : 0;
  const double sign = variants_[j].flipped ? -1 : 1;
  sweep(j, rows, [&](Index k, Lanes x, LaneMask observed) {
    store(out + k, observed ? (origin + sign * x) / divisor : splat(fill));
  });
}

// The sum is taken about the first number, so the mean of a constant column is exact.
double DosageMatrix::stored_mean(Index j, Indices& missing) const {
  const Range all{0, rows()};
  double first = kNaN;
  for (Index i = 0; i < rows() && std::isnan(first); ++i)
    sweep(j, {i, i + 1}, [&](Index, Lanes x, LaneMask seen) { first = seen[0] ? x[0] : kNaN; });
  Lanes sum{}, count{};
  sweep(j, all, [&](Index, Lanes x, LaneMask observed) {
    sum += observed ? x - first : Lanes{};
    count += observed ? splat(1) : Lanes{};
  });
  missing.clear();
  if (sum_lanes(count) < rows()) {
    sweep(j, all, [&](Index k, Lanes, LaneMask observed) {
      if (sum_lanes(observed ? Lanes{} : splat(1)) == 0) return;
      for (int l = 0; l < kLanes; ++l) {
        if (!observed[l] && k + l < rows()) missing.push_back(k + l);
      }
    });
  }
  return first + sum_lanes(sum) / sum_lanes(count);
}

void DosageMatrix::centre(Index j, double* out, Indices& missing) const {
  const double mean = stored_mean(j, missing);
  const double scale = (variants_[j].flipped ? -1 : 1) / variants_[j].divisor;
  sweep(j, {0, rows()}, [&](Index k, Lanes x, LaneMask observed) {
    store(out + k, observed ? (x - mean) * scale : Lanes{});
  });
}

double DosageMatrix::entry(Index i, Index j) const {
  double values[kLanes];
  decode(j, {i, i + 1}, variants_[j].fill, values);
  return values[0];
}

void DosageMatrix::copy_tile(Range rows, Range cols, const TileTarget& target) const {
  constexpr Index kStrip = 32;
  const Index stride = (rows.pieces(kLanes) | 1) * kLanes;
  const Buffer<double> decoded(stride * std::min(kStrip, cols.size()));
  for (Index s = 0; s < cols.pieces(kStrip); ++s) {
    const Range strip = cols.piece(s, kStrip);
    for (Index j = strip.begin; j < strip.end; ++j)
      decode(j, rows, variants_[j].fill, &decoded[(j - strip.begin) * stride]);
    DenseMatrix<double>(decoded.data(), rows.size(), strip.size(), 1, stride)
        .copy_tile({0, rows.size()}, {0, strip.size()},
                   target.from_column(strip.begin - cols.begin));
  }
}

void DosageMatrix::visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const {
  std::vector<double> values(round_up(rows(), kLanes));
  const std::span column(values.data(), rows());
  Indices missing;
  for (Index c = 0; c < std::ssize(columns); ++c) {
    stored_mean(columns[c], missing);
    decode(columns[c], {0, rows()}, variants_[columns[c]].fill, values.data());
    visitor(c, {column, nullptr, false, missing});
  }
}

// The sums are taken in the units of the stored numbers, and scaled at the end.
void DosageMatrix::cross_observed(const ArrayView& v, ObservedVisitor visitor) const {
  const Index whole = rows() / kLanes * kLanes;
  const Index width = v.cols();
  Array2d last_rows = Array2d::Zero(kLanes, width);  // of V, padded to a whole vector
  last_rows.topRows(rows() - whole) = v.bottomRows(rows() - whole);

  parallel_pieces({0, cols()}, kTaskVariants, (8.0 + 2 * width) * stored(), [&](Range block) {
    std::vector<ObservedColumn> columns(block.size());
    for (Index c = 0; c < block.size(); ++c)
      columns[c].mean = stored_mean(block.begin + c, columns[c].missing);
    Buffer<Lanes> sums(kTaskVariants * (width + 1));  // a variant's products, then its squares
    Buffer<double> tile(kProductVariants * kProductRows);
    sums.set_zero();
    tile.set_zero();
    const auto add_band = [&](Range band, const double* factors, Index stride) {
      for (Index first = 0; first < block.size(); first += kProductVariants) {
        Lanes* own = &sums[first * (width + 1)];
        for (Index a = 0; a < std::min<Index>(kProductVariants, block.size() - first); ++a) {
          double* out = &tile[a * kProductRows];
          const double mean = columns[first + a].mean;
          Lanes squares{};
          sweep(block.begin + first + a, band, [&](Index k, Lanes x, LaneMask observed) {
            const Lanes deviation = observed ? x - mean : Lanes{};
            store(out + k, deviation);
            squares += deviation * deviation;
          });
          own[a * (width + 1) + width] += squares;
        }
        for (Index c = 0; c < width; c += kProductColumns) {
          with_count<kProductColumns>(
              std::min<Index>(kProductColumns, width - c), [&]<int Count>() {
                add_products<Count>(tile.data(), factors + c * stride, stride, band.size(), own + c,
                                    width + 1);
              });
        }
      }
    };
    for (Index i = 0; i < whole; i += kProductRows)
      add_band({i, std::min(i + kProductRows, whole)}, v.data() + i, v.outerStride());
    add_band({whole, rows()}, last_rows.data(), kLanes);

    for (Index c = 0; c < block.size(); ++c) {
      const Variant& variant = variants_[block.begin + c];
      const Lanes* own = &sums[c * (width + 1)];
      const double scale = (variant.flipped ? -1 : 1) / variant.divisor;
      ObservedColumn& column = columns[c];
      column.mean = (variant.flipped ? 2 * variant.divisor - column.mean : column.mean);
      column.mean /= variant.divisor;
      column.squares = sum_lanes(own[width]) * scale * scale;
      column.products =
          Vector::NullaryExpr(width, [&](Index k) { return sum_lanes(own[k]) * scale; });
      visitor(block.begin + c, column);
    }
    checkpoint(1.0 * block.size() / cols());
  });
}

// Missing dosages get no weight, but a fill of NaN would still spoil the sums.
ColumnMoments DosageMatrix::moments(const Array2d& weights) const {
  DosageMatrix finite = *this;
  for (Variant& variant : finite.variants_) variant.fill = 0;
  return finite.Matrix::moments(weights);
}

DosageTally DosageMatrix::tally(double threshold) const {
  const Stage stage("counting dosages");
  DosageTally found{CountTable(cols(), 4), Vector(cols()), Vector(cols())};
  parallel_pieces({0, cols()}, kTaskVariants, 16 * stored(), [&](Range block) {
    std::vector<double> values(round_up(rows(), kLanes));
    Indices missing;
    for (Index j = block.begin; j < block.end; ++j) {
      centre(j, values.data(), missing);
      found.squares[j] = dot(values.data(), values.data(), rows());
      found.counts(j, 3) = std::ssize(missing);
      decode(j, {0, rows()}, kNaN, values.data());
      Lanes sum{}, counts[3] = {};
      for (Index i = 0; i < rows(); i += kLanes) {
        const Lanes dosages = load(&values[i]);
        const Lanes calls = nearest_calls(dosages, threshold);
        sum += dosages >= 0 ? dosages : Lanes{};
        LSQ_UNROLL
        for (int k = 0; k < 3; ++k) counts[k] += calls == splat(k) ? splat(1) : Lanes{};
      }
      found.sums[j] = sum_lanes(sum);
      for (int k = 0; k < 3; ++k) found.counts(j, k) = std::llround(sum_lanes(counts[k]));
    }
    checkpoint(1.0 * block.size() / cols());
  });
  return found;
}

PackedBytes DosageMatrix::hard_calls(double threshold) const {
  require_memory(0.25 * stored());
  PackedBytes bytes(cols(), ceil_div(rows(), 4));
  parallel_pieces({0, cols()}, kTaskVariants, 16 * stored(), [&](Range block) {
    std::vector<double> values(round_up(rows(), kLanes));
    for (Index j = block.begin; j < block.end; ++j) {
      decode(j, {0, rows()}, kNaN, values.data());
      for (Index i = 0; i < rows(); i += kLanes)
        store(&values[i], nearest_calls(load(&values[i]), threshold));
      bytes.row(j) = pack_calls(DenseMatrix<double>(values.data(), rows(), 1, 1, rows()));
    }
  });
  return bytes;
}

Counts DosageMatrix::count_missing_by_sample() const {
  constexpr Index kBlock = 1024;
  const Range all{0, cols()};
  return parallel_sum(all.pieces(kBlock), 4 * stored(), [&](Index b) {
    Counts counts = Counts::Zero(rows());
    Indices missing;
    for (const Index j : indices(all.piece(b, kBlock))) {
      stored_mean(j, missing);
      for (const Index i : missing) ++counts[i];
    }
    checkpoint();
    return counts;
  });
}

}  // namespace lsq
