// A *block* is one vector of a variant's bytes, with eight calls in each 16-bit lane. The kernels
// read a call as the number of bits that are set in its code: 0 for two copies, 1 for one copy or a
// missing call, and 2 for none. Alleles, centres and missing calls are corrected afterwards.
#include "genotypes/short_products.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using UnsignedShorts = std::uint16_t __attribute__((vector_size(kVectorBytes)));
using UnsignedInts = std::uint32_t __attribute__((vector_size(kVectorBytes)));

constexpr int kLaneCalls = 8;
constexpr int kIntLanes = kShortLanes / 2;
constexpr Index kBlockCalls = kLaneCalls * kShortLanes;
constexpr double kLargestUnits = 32767;
// A slice leaves at most half a unit over, which this scales to the range of the next.
constexpr double kSliceRatio = 2 * kLargestUnits;

// G'V. Their product is the number of sums, which take half of the vector registers.
constexpr int kVariantsAtOnce = 4;
constexpr int kSlicesAtOnce = kVectorRegisters / 8;
// Calls are read in place, as up to 128, so a sum over this many blocks stays under 2³⁰.
constexpr Index kSegmentBlocks = 64;
// The slices that lie side by side in `RoundedVectors::by_place`.
constexpr int kSideBySide = 8;
// Up to this many slices, that copy costs more than it saves.
constexpr Index kMostApart = 3;
// A segment of these variants and of a few slices fits the second-level cache.
constexpr Index kTaskVariants = 128;

// Gb. A sum over this many variants stays under 2²⁸.
constexpr Index kGroupVariants = 64;
// A task reads 1 kB of each variant, and its sums fit the first-level cache.
constexpr Index kTaskBlocks = 4096 / kBlockCalls;

Index variant_bytes(const PackedMatrix& g) { return ceil_div(g.file_rows(), 4); }

// Nothing is read past the `length` bytes of the variant.
LSQ_INLINE UnsignedShorts load_block(const std::uint8_t* bytes, Index offset, Index length) {
  UnsignedShorts block;
  if (offset + kVectorBytes <= length) [[likely]] {
    std::memcpy(&block, bytes + offset, kVectorBytes);
    return block;
  }
  UnsignedShorts last{};
  std::memcpy(&last, bytes + offset, length - offset);
  return last;
}

LSQ_INLINE UnsignedShorts bit_counts(UnsignedShorts codes) { return codes - (codes >> 1 & 0x5555); }

// Most processors with AVX-512 can add the products in the same instruction. The build does not
// assume so, and the sums are the same either way.
#if defined(__AVX512BW__)
constexpr bool kMayFuse = true;
bool can_fuse() { return __builtin_cpu_supports("avx512vnni"); }
#else
constexpr bool kMayFuse = false;
bool can_fuse() { return false; }
#endif

template <bool Fused>
LSQ_INLINE void add_pairs(IntLanes& sums, UnsignedShorts calls, ShortLanes units) {
#if defined(__AVX512BW__)
  if constexpr (Fused) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(calls), "v"(units));
    return;
  }
#endif
  sums += pair_products(ShortLanes(calls), units);
#if defined(__SSE2__)
  asm("" : "+v"(sums));  // or the compiler forms all the products first, and spills them
#endif
}

// Call number `call` of each lane, times 4 to the power call % InPlace. That saves shifts.
template <int InPlace>
LSQ_INLINE UnsignedShorts calls_at(UnsignedShorts counts, int call) {
  const auto mask = static_cast<std::uint16_t>(3 << call % InPlace * 2);
  return (counts >> call / InPlace * InPlace * 2) & mask;
}

// Writes the slices of `values` to `units`, with their steps and the sums of their units.
void slice(Vector values, Eigen::Ref<Vector> steps, Eigen::Ref<Vector> sums, std::int16_t* units) {
  const Index n = values.size();
  double* __restrict rest = values.data();
  double step = values.lpNorm<Eigen::Infinity>() / kLargestUnits;
  double factor = std::isnormal(step) ? 1 / step : 0.0;
  for (Index s = 0; s < steps.size(); ++s) {
    std::int16_t* __restrict out = units + s * n;
    std::int64_t sum = 0;
    for (Index i = 0; i < n; ++i) {
      constexpr double kRounder = 0x1.8p52;  // adding it leaves no bits for a fraction
      const double scaled = rest[i] * factor;
      const double whole = (scaled + kRounder) - kRounder;
      rest[i] = scaled - whole;
      out[i] = static_cast<std::int16_t>(whole);
      sum += out[i];
    }
    steps[s] = step;
    sums[s] = static_cast<double>(sum);
    step /= kSliceRatio;
    factor = kSliceRatio;
  }
}

// Adds the products of kVariantsAtOnce variants with Count slices, over some blocks. The variants
// after them in `bytes` are fetched ahead.
template <int Count, bool Fused>
void cross_blocks(const std::uint8_t* const* bytes, Index length, std::span<const Index> offsets,
                  const ShortLanes* units, Index stride, double* out, Index out_stride) {
  // Only the last block can be short. It is copied first, so that no call comes among the sums.
  UnsignedShorts last[kVariantsAtOnce];
  for (int c = 0; c < kVariantsAtOnce; ++c) last[c] = load_block(bytes[c], offsets.back(), length);
  constexpr int kInPlace = kSlicesAtOnce / Count;  // each has sums of its own
  IntLanes sums[Count][kVariantsAtOnce][kInPlace] = {};
  const auto add_block = [&](const auto& read) __attribute__((always_inline)) {
    UnsignedShorts counts[kVariantsAtOnce];
    LSQ_UNROLL
    for (int c = 0; c < kVariantsAtOnce; ++c) counts[c] = bit_counts(read(c));
    LSQ_UNROLL
    for (int call = 0; call < kLaneCalls; ++call, ++units) {
      LSQ_UNROLL
      for (int c = 0; c < kVariantsAtOnce; ++c) {
        const UnsignedShorts calls = calls_at<kInPlace>(counts[c], call);
        LSQ_UNROLL
        for (int t = 0; t < Count; ++t)
          add_pairs<Fused>(sums[t][c][call % kInPlace], calls, units[t * stride]);
      }
    }
  };
  for (const Index offset : offsets.first(offsets.size() - 1)) {
    add_block([&](int c) {
      __builtin_prefetch(bytes[kVariantsAtOnce + c] + offset);
      return load_block(bytes[c] + offset, 0, kVectorBytes);
    });
  }
  add_block([&](int c) { return last[c]; });
  LSQ_UNROLL
  for (int t = 0; t < Count; ++t) {
    LSQ_UNROLL
    for (int c = 0; c < kVariantsAtOnce; ++c) {
      LSQ_UNROLL
      for (int k = 1; k < kInPlace; ++k) sums[t][c][0] += sums[t][c][k] >> 2 * k;
      out[t * out_stride + c] += sum_lanes(sums[t][c][0]);
    }
  }
}

// Adds one block of Gb over an even `count` of variants to `out`. A 32-bit lane takes the same
// samples of two variants, so one instruction multiplies both. The even 16-bit lanes of the block
// are one such part of it, and the odd lanes another.
template <bool Fused>
LSQ_INLINE void times_block(const auto& read, Index count, const std::int16_t* units, double* out) {
  constexpr int kParts = kVectorRegisters / 16;  // at once
  constexpr int kInPlace = 4;
  std::int32_t exact[2][kBlockCalls / 2];
  LSQ_UNROLL
  for (int first_part = 0; first_part < 2; first_part += kParts) {
    IntLanes sums[kParts][kLaneCalls] = {};
    for (Index c = 0; c < count; c += 2) {
      const auto first = UnsignedInts(read(c));
      const auto second = UnsignedInts(read(c + 1));
      std::int32_t pair;
      std::memcpy(&pair, units + c, sizeof pair);
      LSQ_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const UnsignedShorts counts = bit_counts(
            UnsignedShorts(first_part + part == 0 ? (first & 0xffff) | second << 16
                                                  : first >> 16 | (second & 0xffff0000)));
        LSQ_UNROLL
        for (int call = 0; call < kLaneCalls; ++call)
          add_pairs<Fused>(sums[part][call], calls_at<kInPlace>(counts, call),
                           ShortLanes(IntLanes{} + pair));
      }
    }
    LSQ_UNROLL
    for (int k = 0; k < kParts * kLaneCalls; ++k) {
      const IntLanes shifted = sums[k / kLaneCalls][k % kLaneCalls] >> k % kInPlace * 2;
      std::memcpy(&exact[first_part + k / kLaneCalls][k % kLaneCalls * kIntLanes], &shifted,
                  sizeof shifted);
    }
  }
  for (Index i = 0; i < kBlockCalls / 2; ++i) {
    out[2 * i] += exact[0][i];
    out[2 * i + 1] += exact[1][i];
  }
}

// Adds some blocks of Gb to `sums`. There is an even number of `units`, and `bytes` runs on for a
// further group, which is fetched ahead.
template <bool Fused>
void times_blocks(const std::uint8_t* const* bytes, Index length, std::span<const Index> offsets,
                  std::span<const std::int16_t> units, double* sums) {
  const Range all{0, std::ssize(units)};
  for (Index piece = 0; piece < all.pieces(kGroupVariants); ++piece) {
    const Range group = all.piece(piece, kGroupVariants);
    const std::uint8_t* const* own = bytes + group.begin;
    for (double* out = sums; const Index offset : offsets) {
      const auto whole = [&](Index c) {
        __builtin_prefetch(own[kGroupVariants + c] + offset, 0, 2);
        return load_block(own[c] + offset, 0, kVectorBytes);
      };
      if (offset + kVectorBytes <= length) {
        times_block<Fused>(whole, group.size(), &units[group.begin], out);
      } else {
        UnsignedShorts last[kGroupVariants];
        for (Index c = 0; c < group.size(); ++c) last[c] = load_block(own[c], offset, length);
        times_block<Fused>([&](Index c) { return last[c]; }, group.size(), &units[group.begin],
                           out);
      }
      out += kBlockCalls;
    }
  }
}

std::int16_t* shorts(ShortLanes* lanes) { return reinterpret_cast<std::int16_t*>(lanes); }

// The bytes of the variants, and then `extra` copies of the last, which kernels may read ahead.
std::vector<const std::uint8_t*> bytes_of(std::span<const CenteredVariant* const> variants,
                                          Index extra) {
  std::vector<const std::uint8_t*> bytes(variants.size() + extra, variants.back()->bytes);
  for (Index c = 0; c < std::ssize(variants); ++c) bytes[c] = variants[c]->bytes;
  return bytes;
}

// Calls use(c, places) for each variant's missing calls. The lists are short, and far apart.
void for_missing(std::span<const CenteredVariant* const> variants, const auto& use) {
  constexpr Index kAhead = 2;
  constexpr Index kLinePlaces = 16;
  std::vector<std::span<const std::int32_t>> lists(variants.size() + kAhead);
  for (Index c = 0; c < std::ssize(variants); ++c) lists[c] = *variants[c]->missing;
  for (Index c = 0; c < std::ssize(variants); ++c) {
    const auto later = lists[c + kAhead];
    for (Index k = 0; k < std::ssize(later); k += kLinePlaces) __builtin_prefetch(&later[k]);
    use(c, lists[c]);
  }
}

}  // namespace

ShortProducts::ShortProducts(const PackedMatrix& g, double budget) : g_(g), places_(g.rows()) {
  for (Index at = 0; at < g.file_rows(); ++at) {
    const Index row = g.view_row(at);
    if (row < 0) continue;
    const Index offset = at / kBlockCalls * kVectorBytes;
    if (offsets_.empty() || offsets_.back() != offset) offsets_.push_back(offset);
    const Index within = at % kBlockCalls;
    places_[row] =
        place_count() - kBlockCalls + within % kLaneCalls * kShortLanes + within / kLaneCalls;
  }
  const Range all{0, g.cols()};
  const double bytes = parallel_sum(all.pieces(256), g.stored(), [&](Index piece) {
    Index count = 0;
    for (const Index j : indices(all.piece(piece, 256)))
      count += g.variant(j).may_have_missing ? g.counts(j).missing : 0;
    checkpoint();
    return 4.0 * count;
  });
  if (bytes > budget) return;
  bytes_ = bytes;
  missing_.resize(g.cols());
  parallel_pieces(all, 256, g.stored(), [&](Range piece) {
    for (Index j = piece.begin; j < piece.end; ++j) missing_[j] = find_missing(j);
    checkpoint();
  });
}

Index ShortProducts::place_count() const { return std::ssize(offsets_) * kBlockCalls; }

// In vectors. An odd number keeps the slices in different cache sets.
Index ShortProducts::slice_length() const { return place_count() / kShortLanes + 1; }

RoundedVectors ShortProducts::allocate_vectors(Index count, Index slices) const {
  return {slices, Buffer<ShortLanes>(count * slices * slice_length()), Vector(count * slices),
          Vector(count * slices)};
}

std::shared_ptr<const Places> ShortProducts::find_missing(Index column) const {
  Indices rows;
  g_.missing_rows(column, rows);
  Places places(rows.size());
  for (Index k = 0; k < std::ssize(rows); ++k) places[k] = places_[rows[k]];
  return std::make_shared<const Places>(std::move(places));
}

CenteredVariant ShortProducts::variant(Index column, double center, double fill) const {
  const double sign = g_.variant(column).flipped ? 1 : -1;
  const double whole = std::rint(center);
  auto missing = missing_.empty() ? find_missing(column) : missing_[column];
  return {.bytes = g_.variant(column).bytes,
          .sign = sign,
          .nearest = 1 + sign * (whole - 1),
          .rest = sign * (center - whole),
          .missing_shift = missing->empty() ? 0 : fill - 1,
          .missing = std::move(missing)};
}

RoundedVectors ShortProducts::round(const ArrayView& v, Index slices) const {
  const Index n = g_.rows();
  const Index width = v.cols() * slices;
  RoundedVectors rounded = allocate_vectors(v.cols(), slices);
  const auto units = [&](Index t) { return shorts(&rounded.units[t * slice_length()]); };
  parallel_for(v.cols(), 32.0 * n * width, [&](Index t) {
    const Buffer<std::int16_t> by_row(n * slices);
    slice(v.col(t), rounded.steps.segment(t * slices, slices),
          rounded.sums.segment(t * slices, slices), by_row.data());
    for (Index s = 0; s < slices; ++s) {
      std::int16_t* out = units(t * slices + s);
      std::fill_n(out, place_count(), 0);
      for (Index i = 0; i < n; ++i) out[places_[i]] = by_row[s * n + i];
    }
  });
  if (width <= kMostApart) return rounded;
  const Index count = place_count();
  rounded.by_place = Buffer<std::int16_t>(count * round_up(width, kSideBySide));
  parallel_pieces({0, width}, kSideBySide, 16.0 * n * width, [&](Range group) {
    std::int16_t* out = &rounded.by_place[group.begin * count];
    const std::int16_t* sources[kSideBySide];
    for (int k = 0; k < kSideBySide; ++k) sources[k] = units(std::min(group.begin + k, width - 1));
    for (Index i = 0; i < count; ++i) {
      for (int k = 0; k < kSideBySide; ++k) out[i * kSideBySide + k] = sources[k][i];
    }
  });
  return rounded;
}

RoundedVectors ShortProducts::weighted(const CenteredVariant& variant,
                                       const RoundedVectors& weights) const {
  RoundedVectors result = allocate_vectors(1, 1);
  for (Index block = 0; block < std::ssize(offsets_); ++block) {
    const UnsignedShorts counts =
        bit_counts(load_block(variant.bytes, offsets_[block], variant_bytes(g_)));
    LSQ_UNROLL
    for (int call = 0; call < kLaneCalls; ++call)
      result.units[block * kLaneCalls + call] = ShortLanes(counts >> 2 * call & 3);
  }
  // Centred calls are at most 2 in size. The margin is for the rounding.
  constexpr double kScale = 0.499;
  const auto slope = static_cast<float>(kScale * variant.sign);
  const auto center = static_cast<float>(variant.nearest + variant.rest);
  // Truncation rounds to nearest once the values are positive and moved by ½.
  const auto to_units = [](float x) { return static_cast<int>(x + 32768.5f) - 32768; };
  std::int16_t* out = shorts(result.units.data());
  const std::int16_t* w = shorts(weights.units.data());
  const Index count = place_count();
  for (Index i = 0; i < count; ++i) out[i] = to_units((out[i] - center) * slope * w[i]);
  const auto filled = static_cast<float>((1 - center) * slope + kScale * variant.missing_shift);
  for (const auto place : *variant.missing) out[place] = to_units(filled * w[place]);
  result.steps[0] = weights.steps[0] / kScale;
  result.sums[0] = std::accumulate(out, out + count, std::int64_t{0});
  return result;
}

// One row for each variant, and more up to a multiple of kVariantsAtOnce.
Array2d ShortProducts::sums_of_bits(std::span<const CenteredVariant* const> variants,
                                    const RoundedVectors& v) const {
  Array2d sums = Array2d::Zero(round_up(std::ssize(variants), kVariantsAtOnce), v.steps.size());
  const auto bytes = bytes_of(variants, 2 * kVariantsAtOnce);
  const Range all{0, std::ssize(offsets_)};
  for (Index segment = 0; segment < all.pieces(kSegmentBlocks); ++segment) {
    const Range blocks = all.piece(segment, kSegmentBlocks);
    const auto offsets = std::span(offsets_).subspan(blocks.begin, blocks.size());
    for (Index t = 0; t < sums.cols(); t += kSlicesAtOnce) {
      const ShortLanes* units = &v.units[t * slice_length() + blocks.begin * kLaneCalls];
      with_count<kSlicesAtOnce>(std::min<Index>(kSlicesAtOnce, sums.cols() - t), [&]<int Count>() {
        const auto kernel = can_fuse() ? cross_blocks<Count, kMayFuse> : cross_blocks<Count, false>;
        for (Index c = 0; c < sums.rows(); c += kVariantsAtOnce) {
          kernel(&bytes[c], variant_bytes(g_), offsets, units, slice_length(), &sums(c, t),
                 sums.rows());
        }
      });
    }
  }
  return sums;
}

Array2d ShortProducts::sums_at_missing(std::span<const CenteredVariant* const> variants,
                                       const RoundedVectors& v) const {
  const Index width = v.steps.size();
  Array2d sums(std::ssize(variants), round_up(width, kSideBySide));
  for (Index t = 0; t < width && width <= kMostApart; ++t) {
    const std::int16_t* units = shorts(&v.units[t * slice_length()]);
    for_missing(variants, [&](Index c, auto places) {
      std::int64_t sum = 0;
      for (const auto place : places) {
        sum += units[place];
        asm("" : "+r"(sum));  // or the compiler gathers into vectors, which is slower
      }
      sums(c, t) = static_cast<double>(sum);
    });
  }
  for (Index t = 0; t < width && width > kMostApart; t += kSideBySide) {
    using Narrow = std::int16_t __attribute__((vector_size(2 * kSideBySide)));
    using Wide = std::int32_t __attribute__((vector_size(4 * kSideBySide)));
    const auto* units = reinterpret_cast<const Narrow*>(&v.by_place[t * place_count()]);
    sums.middleCols(t, kSideBySide).setZero();
    for_missing(variants, [&](Index c, auto places) {
      constexpr Index kBeforeOverflow = 65536;
      for (Index first = 0; first < std::ssize(places); first += kBeforeOverflow) {
        Wide sum{};
        for (Index k = first; k < std::min(first + kBeforeOverflow, std::ssize(places)); ++k)
          sum += __builtin_convertvector(units[places[k]], Wide);
        for (int k = 0; k < kSideBySide; ++k) sums(c, t + k) += sum[k];
      }
    });
  }
  return sums;
}

Array2d ShortProducts::cross(const CenteredVariants& variants, const RoundedVectors& v) const {
  const Index width = v.steps.size();
  const Range all{0, std::ssize(variants)};
  Array2d result = Array2d::Zero(all.size(), width / v.slices);
  const double flops_each = 0.5 * (1 + width) * g_.rows();
  // Many slices overflow the cache, so their reads at missing calls take several tasks' variants.
  const Index length = width > kSideBySide ? 4 * kTaskVariants : kTaskVariants;
  parallel_pieces(all, length, flops_each * all.size(), [&](Range group) {
    const auto of = [&](Range own) { return std::span(variants).subspan(own.begin, own.size()); };
    const Array2d at_missing = sums_at_missing(of(group), v);
    parallel_pieces(group, kTaskVariants, flops_each * group.size(), [&](Range own) {
      const Array2d of_bits = sums_of_bits(of(own), v);
      for (Index t = 0; t < width; ++t) {
        for (Index j = own.begin; j < own.end; ++j) {
          const CenteredVariant& variant = *variants[j];
          const double whole = of_bits(j - own.begin, t) - variant.nearest * v.sums[t];
          const double product = variant.sign * (whole - variant.rest * v.sums[t]) +
                                 variant.missing_shift * at_missing(j - group.begin, t);
          result(j, t / v.slices) += v.steps[t] * product;
        }
      }
      checkpoint();
    });
  });
  return result;
}

Vector ShortProducts::times(const CenteredVariants& variants, const Vector& b, Index slices) const {
  const Index count = std::ssize(variants);
  if (count == 0) return Vector::Zero(g_.rows());
  Vector signed_b = Vector::Zero(round_up(count, 2));
  for (Index c = 0; c < count; ++c) signed_b[c] = variants[c]->sign * b[c];
  Vector steps(slices);
  Vector unused(slices);
  Eigen::Matrix<std::int16_t, Eigen::Dynamic, Eigen::Dynamic> units(signed_b.size(), slices);
  slice(signed_b, steps, unused, units.data());
  const Vector rounded = units.cast<double>() * steps;
  Vector nearest_sums = Vector::Zero(slices);
  double rest_sum = 0;
  for (Index c = 0; c < count; ++c) {
    for (Index s = 0; s < slices; ++s) nearest_sums[s] += variants[c]->nearest * units(c, s);
    rest_sum += variants[c]->rest * rounded[c];
  }

  Vector by_place = Vector::Constant(place_count(), -rest_sum);
  for_missing(variants, [&, out = by_place.data()](Index c, auto places) {
    const double change = variants[c]->sign * rounded[c] * variants[c]->missing_shift;
    for (const auto place : places) out[place] += change;
  });
  const auto bytes = bytes_of(variants, kGroupVariants + 1);
  const auto kernel = can_fuse() ? times_blocks<kMayFuse> : times_blocks<false>;
  const Range blocks{0, std::ssize(offsets_)};
  parallel_pieces(blocks, kTaskBlocks, 1.0 * slices * g_.rows() * count, [&](Range own) {
    Vector sums(own.size() * kBlockCalls);
    for (Index s = 0; s < slices; ++s) {
      sums.setConstant(-nearest_sums[s]);
      kernel(bytes.data(), variant_bytes(g_), std::span(offsets_).subspan(own.begin, own.size()),
             {&units(0, s), &units(0, s) + units.rows()}, sums.data());
      by_place.segment(own.begin * kBlockCalls, sums.size()) += steps[s] * sums;
    }
    checkpoint();
  });
  return Vector::NullaryExpr(g_.rows(), [&](Index i) { return by_place[places_[i]]; });
}

}  // namespace lsq
