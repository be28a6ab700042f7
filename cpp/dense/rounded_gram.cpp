#include "dense/rounded_gram.hpp"

#include "matrix/panel_update.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using Words = std::uint64_t __attribute__((vector_size(sizeof(Lanes))));
static_assert(sizeof(Words) == sizeof(ShortLanes));

// The norm of a column of a tile, in its unit. Every entry then fits 16 bits, and by Cauchy and
// Schwarz every sum of products fits 32.
constexpr double kRoundedNorm = 32767;
// Doubles from here on are whole numbers, and the low bits of each are its excess over this.
constexpr double kFirstWhole = 0x1p52;

// Rows of a tile. More would be rounded more coarsely, and fewer would update the sums more often.
constexpr Index kHeight = 256;
// Columns that a task copies and rounds: 512 kB, which stay in the second-level cache.
constexpr Index kWidest = 256;
// Up to this width, threads share out the rows alone, as for the exact Gram matrix.
constexpr Index kWidestInCache = 400;
// What the matrices of all row blocks may take together.
constexpr double kSummaryBytes = 256e6;

constexpr Index kStripColumns = 2 * kLanes;
// Strips that the kernel updates at once. Its accumulators take half of the vector registers.
constexpr int kStrips = kVectorRegisters / 2 / kLanes;

// x times `scale`, rounded, plus 2¹⁵, in the low 16 bits of each lane.
LSQ_INLINE Words biased(Lanes x, Lanes scale) {
  return Words(mul_add(x, scale, splat(kFirstWhole + 0x8000)));
}

// Four such numbers, less their bias, in the four quarters of each lane.
LSQ_INLINE ShortLanes interleave(Words a, Words b, Words c, Words d) {
  const Words all = (a & 0xffff) | b << 16 | c << 32 | d << 48;
  return ShortLanes(all ^ 0x8000'8000'8000'8000);
}

// The even or the odd lanes.
LSQ_INLINE Lanes half_of(IntLanes sums, bool odd) {
  const Words bits = odd ? Words(sums) >> 32 : Words(sums) & 0xffff'ffff;
  const Lanes bias = splat(kFirstWhole + 0x1p31);
  return Lanes(bits ^ Words(bias)) - bias;
}

// Most processors with AVX-512 have VNNI, which adds the products of pairs in one instruction. The
// sums are the same.
bool has_vnni() {
#if defined(__AVX512BW__)
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

template <bool Vnni>
LSQ_INLINE IntLanes add_pair_products(IntLanes sums, ShortLanes a, ShortLanes b) {
#if defined(__AVX512BW__)
  if constexpr (Vnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
#endif
  return sums + pair_products(a, b);
}

// For these rows of the design's first block.
ReadAhead read_ahead(const Design& design, Range rows) {
  const Matrix& x = *design.blocks()[0];
  const auto lines = x.lines();
  if (!lines) return {};
  return design.is_transposed() ? ReadAhead(*lines, {0, x.rows()}, rows)
                                : ReadAhead(*lines, rows, {0, x.cols()});
}

}  // namespace

RoundedGram::RoundedGram(Index cols)
    : products(cols, cols), sums(Vector::Zero(round_up(cols, kLanes))), squares(sums) {}

void RoundedGram::merge(const RoundedGram& other) {
  products.merge(other.products);
  sums += other.sums;
  squares += other.squares;
}

RoundedTile::RoundedTile(Index most_rows, Index cols)
    : strips_(ceil_div(cols, kStripColumns)),
      stride_(ceil_div(most_rows, 2) | 1),
      entries_(strips_ * stride_),
      units_(2 * strips_) {}

void RoundedTile::set(const PanelMatrix& tile, std::span<const double> root_weights, Range cols,
                      RoundedGram& total) {
  round(tile, std::ssize(root_weights), [=](Index i) { return root_weights[i]; }, cols, total);
}

void RoundedTile::set(const PanelMatrix& tile, Index rows, Range cols, RoundedGram& total) {
  round(tile, rows, [](Index) { return 1.0; }, cols, total);
}

template <typename Roots>
void RoundedTile::round(const PanelMatrix& tile, Index rows, Roots root, Range cols,
                        RoundedGram& total) {
  const Index panels = cols.pieces(kLanes);
  for (Index h = 0; h < panels; h += 2) {
    const Index index = cols.begin / kStripColumns + h / 2;
    // A last panel without a partner is rounded twice.
    const Lanes* source[2] = {tile.panel(h), tile.panel(std::min(h + 1, panels - 1))};
    const auto weighted = [&](int side, Index i) { return source[side][i] * root(i); };
    Lanes sums[2] = {}, squares[2] = {}, scale[2];
    for (Index i = 0; i < rows; ++i) {
      LSQ_UNROLL
      for (int side = 0; side < 2; ++side) {
        const Lanes x = weighted(side, i);
        sums[side] = mul_add(x, splat(root(i)), sums[side]);
        squares[side] = mul_add(x, x, squares[side]);
      }
    }
    LSQ_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Lanes norms = make_lanes([&](int l) { return std::sqrt(squares[side][l]); });
      units_[2 * index + side] = norms * (1 / kRoundedNorm);
      scale[side] = norms > 0 ? kRoundedNorm / norms : Lanes{};
      if (h + side == panels) continue;
      const Index j = (2 * index + side) * kLanes;
      store(&total.sums[j], load(&total.sums[j]) + sums[side]);
      store(&total.squares[j], load(&total.squares[j]) + squares[side]);
    }
    const auto row = [&](int side, Index i) { return biased(weighted(side, i), scale[side]); };
    const Words zero = biased(Lanes{}, Lanes{});
    ShortLanes* out = strip(index);
    Index i = 0;
    for (; i + 1 < rows; i += 2)
      *out++ = interleave(row(0, i), row(0, i + 1), row(1, i), row(1, i + 1));
    if (i < rows) *out = interleave(row(0, i), zero, row(1, i), zero);
  }
}

// The products of one panel with Count strips.
template <int Count, bool Vnni>
void RoundedTile::add_block(Index rows, Index panel, Index first_strip, const Gram& products,
                            ReadAhead& next_tile) const {
  typedef std::int32_t Pair __attribute__((may_alias));
  const Pair* left = reinterpret_cast<const Pair*>(strip(panel / 2)) + panel % 2;
  const ShortLanes* right = strip(first_strip);
  // Each panel of the target has its rows one after another.
  Lanes* targets[2 * Count];
  LSQ_UNROLL
  for (int c = 0; c < 2 * Count; ++c) {
    const Index h = 2 * first_strip + c;
    const bool in_upper_half = h >= panel && h * kLanes < products.cols();
    targets[c] =
        in_upper_half ? reinterpret_cast<Lanes*>(&products(panel * kLanes, h * kLanes)) : nullptr;
    if (in_upper_half) prefetch_block<1>(targets[c], 0);
  }
  IntLanes sums[kLanes][Count] = {};
  const Index pairs = ceil_div(rows, 2);
  ReadAhead in_registers = next_tile;
  for (Index k = 0; k < pairs; ++k, left += kStripColumns) {
    in_registers.step();
    ShortLanes row[Count];
    LSQ_UNROLL
    for (int c = 0; c < Count; ++c) row[c] = right[c * stride_ + k];
    LSQ_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const auto factor = ShortLanes(left[2 * i] + IntLanes{});
      LSQ_UNROLL
      for (int c = 0; c < Count; ++c)
        sums[i][c] = add_pair_products<Vnni>(sums[i][c], factor, row[c]);
    }
  }
  next_tile = in_registers;
  LSQ_UNROLL
  for (int c = 0; c < 2 * Count; ++c) {
    if (targets[c] == nullptr) continue;
    const Lanes units = units_[2 * first_strip + c];
    LSQ_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const Lanes found = half_of(sums[i][c / 2], c % 2) * units;
      targets[c][i] = mul_add(found, splat_lane(&units_[panel], i), targets[c][i]);
    }
  }
}

void RoundedTile::add_products(Index rows, const Gram& products, ReadAhead next_tile) const {
  // A task keeps kStrips strips in the first-level cache. They count from the end, so that a short
  // group falls where the columns are shortest.
  const auto add_group = [&](Index task, ReadAhead& ahead) {
    const Index end = strips_ - task * kStrips;
    for (Index h = 0; h < std::min(2 * end, ceil_div(products.cols(), kLanes)); ++h) {
      const Index first = std::max(h / 2, end - kStrips);
      with_count<kStrips>(end - first, [&]<int Count>() {
        has_vnni() ? add_block<Count, true>(rows, h, first, products, ahead)
                   : add_block<Count, false>(rows, h, first, products, ahead);
      });
    }
  };
  const Index groups = ceil_div(strips_, kStrips);
  if (products.cols() <= kWidestInCache) {
    for (Index task = 0; task < groups; ++task) add_group(task, next_tile);
    return;
  }
  parallel_for(groups, 0.25 * rows * products.cols() * products.cols(), [&](Index task) {
    ReadAhead nothing;  // a tile this wide would not stay in the cache
    add_group(task, nothing);
  });
}

RoundedGram rounded_gram(const Design& design) {
  const Index n = design.rows();
  const Index q = design.cols();
  // The weights of rows go in with the rounding, which sums by them too.
  const auto weights = design.is_transposed() ? std::span<const double>() : design.weights();
  Design source = design;
  if (!weights.empty()) source.set_weights({});
  const Index width = round_up(ceil_div(q, ceil_div(q, kWidest)), kStripColumns);
  const double summary_bytes = 8.0 * q * q;
  require_memory(summary_bytes);
  const Stage stage("factorising");
  const auto fewest_for_memory = static_cast<Index>(n * summary_bytes / kSummaryBytes);
  const RowBlocks blocks(n, std::max({8 * q, Index{1024}, fewest_for_memory}));
  return parallel_reduce(blocks.count(), (16.0 + q / 4) * n * q, [&](Index b) {
    RoundedGram total(q);
    RoundedTile rounded(kHeight, q);
    for (Index t = 0; t < blocks[b].pieces(kHeight); ++t) {
      const Range rows = blocks[b].piece(t, kHeight);
      double roots[kHeight];
      for (Index i = 0; !weights.empty() && i < rows.size(); ++i)
        roots[i] = std::sqrt(weights[rows.begin + i]);
      parallel_pieces({0, q}, width, 16.0 * rows.size() * q, [&](Range cols) {
        const PanelMatrix tile(kHeight, width);
        source.copy_tile(rows, cols, tile);
        if (weights.empty()) return rounded.set(tile, rows.size(), cols, total);
        rounded.set(tile, std::span(roots, rows.size()), cols, total);
      });
      const Range next{rows.end, std::min(rows.end + kHeight, blocks[b].end)};
      rounded.add_products(rows.size(), total.products, read_ahead(design, next));
      checkpoint(1.0 * rows.size() / n);
    }
    return total;
  });
}

}  // namespace lsq
