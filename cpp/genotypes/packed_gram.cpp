// The Gram matrix of packed genotypes.
//
// Its rows and columns are the *items*: variants for A'A, samples for AA'. The sum runs over the
// *positions* of the other axis, a chunk at a time. There are two kernels.
//
// Where all positions have one weight, bytes are multiplied exactly. With r the integer nearest to
// each centre, X − center = Z + M − u t'. Here Z holds the integers x − r, or 0 for a missing call;
// M is sparse, and holds fill − r at the missing calls; and the last term is the rest of the
// centre. No integer is nearer to the centre than r, so the corrections to Z'Z cancel no digits.
//
// A kinship matrix of standardised variants weights each position. It takes table lookups.
#include "dense/gram.hpp"
#include "genotypes/byte_lookup.hpp"
#include "genotypes/missing_products.hpp"
#include "genotypes/packing.hpp"
#include "matrix/moments.hpp"
#include "runtime/integer_lanes.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr Index kWordCalls = PackedMatrix::kWordCalls;
constexpr Index kLineWords = PackedMatrix::kLineWords;
constexpr std::uint64_t kLowBits = PackedMatrix::kLowBits;

// The byte kernel multiplies z + 2 ≤ 4, and adds two products to a 16-bit sum for every four
// positions. Fifteen cache lines of positions bring that sum to at most 30,720.
constexpr Index kChunk = 15 * kLineWords * kWordCalls;
// Past this share of missing calls, their correction costs more than the byte kernel saves.
constexpr double kLargestMissingShare = 0.05;

// A vector holds four positions of this many items.
constexpr int kVectorItems = kVectorBytes / 4;
// The register block: sums for kBlockRows items by kBlockVectors vectors of items.
constexpr int kBlockRows = kVectorBytes == 64 ? 8 : 4;
constexpr int kBlockVectors = kVectorBytes == 64 ? 3 : 2;
constexpr Index kBlockColumns = kBlockVectors * kVectorItems;

// What each code stands for, for each variant.
using CodeValues = std::vector<std::array<double, 4>>;
constexpr int kMissingCode = 1;

// Lane i is sums[i] + a[2i] b[2i] + a[2i + 1] b[2i + 1], for bytes below 16.
LSQ_INLINE ShortLanes add_byte_products(ShortLanes sums, IntLanes a, IntLanes b) {
#if defined(__AVX512BW__)
  sums += ShortLanes(_mm512_maddubs_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  sums += ShortLanes(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
#elif defined(__aarch64__)
  sums = vpadalq_s8(sums, vmulq_s8(int8x16_t(a), int8x16_t(b)));
#else
  const auto left = ShortLanes(a), right = ShortLanes(b);
  sums += (left & 255) * (right & 255) + (left >> 8) * (right >> 8);
#endif
#if defined(__SSE2__)
  asm("" : "+v"(sums));  // or the compiler copies the sums between registers at each step
#endif
  return sums;
}

// The calls of every item at some positions. For A'A the matrix must have all its file's samples.
class Chunk {
 public:
  Chunk(const PackedMatrix& g, bool by_rows, Range range)
      : positions(range),
        items(by_rows ? g.rows() : g.cols()),
        words(range.pieces(kWordCalls)),
        by_rows_(by_rows),
        stride_(round_up(items, kBlockColumns * 2) | 8),
        calls_(stride_ * round_up(words, kLineWords)) {
    calls_.set_zero();
    const double flops = 32.0 * words * items;
    if (by_rows) {
      parallel_for(words, flops, [&](Index w) { transpose_word(g, w); });
      return;
    }
    parallel_pieces({0, items}, 64, flops, [&](Range own) {
      const Indices variants = indices(own);
      for (Index w = 0; w < words; w += kLineWords)
        g.copy_lines(variants, range.begin / kWordCalls + w, word(w) + own.begin, stride_);
    });
  }

  const Range positions;
  const Index items;
  const Index words;

  // Word w of every item, and zeros up to a whole register block.
  std::uint64_t* word(Index w) const { return &calls_[w * stride_]; }

  // The low bit of each call in word w that lies within the positions.
  std::uint64_t mask(Index w) const {
    return kLowBits >> 2 * std::max<Index>((w + 1) * kWordCalls - positions.size(), 0);
  }

  bool by_rows() const { return by_rows_; }
  Index variant(Index k, Index item) const { return by_rows_ ? positions.begin + k : item; }

  // The values of some items, with a row for each position. Lanes past the last item are arbitrary.
  PanelMatrix decoded(const CodeValues& values, Range own) const {
    using Words = std::uint64_t __attribute__((vector_size(sizeof(Lanes))));
    PanelMatrix tile(positions.size(), own.size());
    for (Index h = 0; h < tile.panels(); ++h) {
      const Index first = own.begin + h * kLanes;
      Lanes by_code[4] = {};
      for (int code = 0; !by_rows_ && code < 4; ++code) {
        by_code[code] =
            make_lanes([&](int lane) { return values[std::min(first + lane, items - 1)][code]; });
      }
      Lanes* out = tile.panel(h);
      for (Index w = 0; w < words; ++w) {
        Words bits;
        std::memcpy(&bits, word(w) + first, sizeof bits);
        const Range of_word = positions.piece(w, kWordCalls);
        for (Index k = of_word.begin; k < of_word.end; ++k, bits >>= 2) {
          for (int code = 0; by_rows_ && code < 4; ++code) by_code[code] = splat(values[k][code]);
          const auto is_even = (bits & 1) == 0;
          *out++ = (bits & 2) == 0 ? (is_even ? by_code[0] : by_code[1])
                                   : (is_even ? by_code[2] : by_code[3]);
        }
      }
    }
    return tile;
  }

 private:
  void transpose_word(const PackedMatrix& g, Index w) const {
    std::uint64_t line[kLineWords * kWordCalls];
    for (Index first = 0; first < g.words(); first += kLineWords) {
      g.transpose_line(positions.piece(w, kWordCalls), first, line);
      for (Index at = 0; at < std::ssize(line); ++at) {
        const Index row = g.view_row(first * kWordCalls + PackedMatrix::transposed_sample(at));
        if (row >= 0) word(w)[row] = line[at];
      }
    }
  }

  bool by_rows_;
  Index stride_;
  Buffer<std::uint64_t> calls_;
};

// task(rows, cols) over rectangles that cover the upper triangle, each at most `height` by `width`.
void for_upper_blocks(Index order, Index height, Index width, double flops,
                      FunctionRef<void(Range, Range)> task) {
  std::vector<std::pair<Range, Range>> blocks;
  for (Index top = 0; top < order; top += height) {
    for (Index left = top / width * width; left < order; left += width) {
      const Index right = std::min(left + width, order);
      blocks.push_back({{top, std::min(top + height, right)}, {left, right}});
    }
  }
  parallel_for(std::ssize(blocks), flops, [&](Index b) {
    task(blocks[b].first, blocks[b].second);
    checkpoint();
  });
}

// Z + 2 for a chunk, at one byte a call, in panels of one vector of items.
class ShiftedBytes {
 public:
  ShiftedBytes(const Chunk& chunk, const Vector& nearest)
      : steps_(chunk.words * kWordCalls / 4),
        panels_(round_up(chunk.items, kBlockColumns) / kVectorItems),
        bytes_(panels_ * (steps_ | 1)),
        sums_(panels_) {
    // For each word, r at each position if the positions are the variants, and otherwise zero.
    std::vector<std::uint64_t> by_position(chunk.words);
    for (Index k = 0; chunk.by_rows() && k < chunk.positions.size(); ++k) {
      const auto r = static_cast<std::uint64_t>(nearest[chunk.positions.begin + k]);
      by_position[k / kWordCalls] |= r << 2 * (k % kWordCalls);
    }
    parallel_for(panels_, 4.0 * chunk.positions.size() * chunk.items, [&](Index h) {
      std::uint64_t by_item[kVectorItems] = {};
      const Range own = Range{0, chunk.items}.piece(h, kVectorItems);
      for (Index i = 0; !chunk.by_rows() && i < own.size(); ++i)
        by_item[i] = kLowBits * static_cast<std::uint64_t>(nearest[own.begin + i]);
      fill_panel(chunk, h, by_position, by_item);
    });
  }

  // Adds Z'Z, which is (Z + 2)'(Z + 2) less twice the sums of both items, plus 4 a position.
  void add_products(Range rows, Range cols, const Gram& gram) const {
    const Index first = cols.begin / kVectorItems;
    for (Index top = rows.begin; top < rows.end; top += kBlockRows) {
      const auto* a = reinterpret_cast<const std::int32_t*>(panel(top / kVectorItems));
      IntLanes block[kBlockRows][kBlockVectors];
      multiply(a + top % kVectorItems, panel(first), block);
      for (Index i = top; i < std::min(top + kBlockRows, rows.end); ++i) {
        const auto of_row =
            static_cast<std::int32_t>(16 * steps_ - 2 * sums_[i / kVectorItems][i % kVectorItems]);
        std::int32_t exact[kBlockColumns];
        for (int v = 0; v < kBlockVectors; ++v) {
          const IntLanes entries = block[i - top][v] + of_row - 2 * sums_[first + v];
          std::memcpy(exact + v * kVectorItems, &entries, sizeof entries);
        }
        for (Index j = std::max(i, cols.begin); j < cols.end; ++j)
          gram(i, j) += exact[j - cols.begin];
      }
    }
  }

 private:
  IntLanes* panel(Index h) const { return &bytes_[h * (steps_ | 1)]; }

  // The positions of a word come out in another order, which is the same for all items.
  void fill_panel(const Chunk& chunk, Index h, const std::vector<std::uint64_t>& by_position,
                  const std::uint64_t (&by_item)[kVectorItems]) {
    IntLanes* out = panel(h);
    ShortLanes sums{};
    for (Index w = 0; w < chunk.words; ++w) {
      const std::uint64_t* codes = chunk.word(w) + h * kVectorItems;
      const std::uint64_t mask = chunk.mask(w);
      std::uint64_t copies[kVectorItems], centres[kVectorItems];
      for (int i = 0; i < kVectorItems; ++i) {
        const std::uint64_t low = codes[i], high = codes[i] >> 1;
        const std::uint64_t observed = (~low | high) & mask;
        copies[i] = (~low & mask) + (~low & ~high & mask);
        centres[i] = (by_position[w] | by_item[i]) & (observed | observed << 1);
      }
      for (int half = 0; half < 2; ++half) {
        IntLanes x, r;
        for (int i = 0; i < kVectorItems; ++i) {
          x[i] = static_cast<std::int32_t>(copies[i] >> 32 * half);
          r[i] = static_cast<std::int32_t>(centres[i] >> 32 * half);
        }
        for (int shift = 0; shift < 8; shift += 2, ++out) {
          *out = (x >> shift & 0x03030303) + 0x02020202 - (r >> shift & 0x03030303);
          sums = add_byte_products(sums, *out, IntLanes{} + 0x01010101);
        }
      }
    }
    sums_[h] = pair_products(sums, ShortLanes{} + 1);
  }

  void multiply(const std::int32_t* a, const IntLanes* b,
                IntLanes (&out)[kBlockRows][kBlockVectors]) const {
    ShortLanes sums[kBlockRows][kBlockVectors] = {};
    const Index stride = steps_ | 1;
    for (Index k = 0; k < steps_; ++k) {
      LSQ_UNROLL
      for (int i = 0; i < kBlockRows; ++i) {
        const IntLanes left = IntLanes{} + a[k * kVectorItems + i];
        LSQ_UNROLL
        for (int v = 0; v < kBlockVectors; ++v)
          sums[i][v] = add_byte_products(sums[i][v], left, b[v * stride + k]);
      }
    }
    LSQ_UNROLL
    for (int i = 0; i < kBlockRows; ++i) {
      LSQ_UNROLL
      for (int v = 0; v < kBlockVectors; ++v)
        out[i][v] = pair_products(sums[i][v], ShortLanes{} + 1);
    }
  }

  Index steps_;  // of four positions
  Index panels_;
  Buffer<IntLanes> bytes_;
  Buffer<IntLanes> sums_;  // of each item's bytes
};

// Adds M'H to `products`. M has a variant's entry of `m_values` at each of its missing calls.
void add_missing(const Chunk& chunk, const Vector& m_values, const CodeValues& h_values,
                 const PanelMatrix& products) {
  constexpr int kTileItems = 16;  // their tile takes 480 kB of the second-level cache
  std::vector<std::vector<std::pair<Index, double>>> missing(chunk.items);  // the entries of M
  parallel_pieces({0, chunk.items}, 32, 32.0 * chunk.words * chunk.items, [&](Range own) {
    for (Index i = own.begin; i < own.end; ++i) {
      for (Index w = 0; w < chunk.words; ++w) {
        const std::uint64_t bits = chunk.word(w)[i];
        for (auto left = bits & ~(bits >> 1) & chunk.mask(w); left != 0; left &= left - 1) {
          const Index k = w * kWordCalls + std::countr_zero(left) / 2;
          missing[i].emplace_back(k, m_values[chunk.variant(k, i)]);
        }
      }
    }
  });
  const double flops = 16.0 * chunk.positions.size() * chunk.items;
  parallel_pieces({0, chunk.items}, kTileItems, flops, [&](Range own) {
    const PanelMatrix tile = chunk.decoded(h_values, own);
    with_count<kTileItems / kLanes>(tile.panels(), [&]<int Count>() {
      Lanes* target = products.panel(own.begin / kLanes);
      for (Index i = 0; i < chunk.items; ++i) {
        Lanes sums[Count] = {};
        for (const auto& [position, value] : missing[i]) {
          LSQ_UNROLL
          for (int h = 0; h < Count; ++h)
            sums[h] = mul_add(splat(value), tile.panel(h)[position], sums[h]);
        }
        LSQ_UNROLL
        for (int h = 0; h < Count; ++h) target[h * products.stride() + i] += sums[h];
      }
    });
    checkpoint();
  });
}

// Adds the products of the samples in `rows` and `cols`, over the variants of a chunk.
void add_by_lookup(const Chunk& chunk, std::span<const BytePatterns> patterns,
                   const CodeValues& values, Range rows, Range cols, const Gram& gram) {
  double factors[kWordCalls][ByteSums::kColumns] = {};
  ByteSums sums(rows.size());
  for (Index w = 0; w < chunk.words; ++w) {
    const Range own = chunk.positions.piece(w, kWordCalls);
    for (Index c = 0; c < cols.size(); ++c) {
      const std::uint64_t bits = chunk.word(w)[cols.begin + c];
      for (Index k = 0; k < own.size(); ++k)
        factors[k][c] = values[own.begin + k][bits >> 2 * k & 3];
    }
    sums.expect(patterns[w]);
    sums.add(
        chunk.word(w) + rows.begin, [&](int k) { return values[own.begin + k]; },
        [&](int k, int first) { return k < own.size() ? &factors[k][first] : nullptr; });
  }
  for (Index i = rows.begin; i < rows.end; ++i) {
    for (Index j = std::max(i, cols.begin); j < cols.end; ++j)
      gram(i, j) += sums(i - rows.begin, j - cols.begin);
  }
}

// Replaces each entry of the upper triangle by update(i, j, entry).
template <typename Update>
void update_entries(const Gram& gram, const Update& update) {
  const Index order = gram.cols();
  for_upper_blocks(order, 1024, kLanes, 8.0 * order * order, [&](Range rows, Range cols) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (Index j = std::max(i, cols.begin); j < cols.end; ++j)
        gram(i, j) = update(i, j, gram(i, j));
    }
  });
}

// The sum of of_run(positions) over runs of whole chunks. A large matrix has enough tasks of its
// own, and takes one run.
Gram sum_runs(const PackedMatrix& g, bool by_rows, FunctionRef<Gram(Range)> of_run) {
  const Index order = by_rows ? g.rows() : g.cols();
  const Range all{0, by_rows ? g.cols() : g.rows()};
  const Index runs = std::clamp<Index>(8'000'000 / (order * order), 1, 128);
  const Index length = round_up(ceil_div(all.size(), runs), kChunk);
  return parallel_reduce(all.pieces(length), order * g.stored(),
                         [&](Index run) { return of_run(all.piece(run, length)); });
}

void for_chunks(const PackedMatrix& g, bool by_rows, Range positions,
                FunctionRef<void(const Chunk&, double flops)> use) {
  for (Index c = 0; c < positions.pieces(kChunk); ++c) {
    const Chunk chunk(g, by_rows, positions.piece(c, kChunk));
    const double calls = 1.0 * chunk.items * chunk.positions.size();
    use(chunk, calls * chunk.items);
    checkpoint(calls / g.stored());
  }
}

// AA' for any scale.
Gram gram_by_lookup(const PackedMatrix& g, const Vector& center, const Vector& scale) {
  CodeValues values(g.cols());
  for (Index j = 0; j < g.cols(); ++j) {
    values[j] = g.variant(j).values();
    for (double& value : values[j]) value = (value - center[j]) * scale[j];
  }
  return sum_runs(g, true, [&](Range positions) {
    Gram gram(g.rows(), g.rows());
    for_chunks(g, true, positions, [&](const Chunk& chunk, double flops) {
      std::vector<BytePatterns> patterns(chunk.words);
      parallel_for(chunk.words, 32.0 * chunk.words * chunk.items, [&](Index w) {
        patterns[w] = patterns_in(std::span(chunk.word(w), chunk.items));
      });
      // The sums of 5,120 samples take 320 kB of the second-level cache.
      for_upper_blocks(chunk.items, 5120, ByteSums::kColumns, flops, [&](Range rows, Range cols) {
        add_by_lookup(chunk, patterns, values, rows, cols, gram);
      });
    });
    return gram;
  });
}

// (Z + M)'(Z + M), for variants that are not flipped.
Gram products_about(const PackedMatrix& g, const Vector& nearest, bool by_rows, bool any_missing) {
  const Index order = by_rows ? g.rows() : g.cols();
  // With H = Z + M/2, M adds M'H and its transpose to Z'Z.
  Vector m_values(g.cols());
  CodeValues h_values(g.cols());
  for (Index j = 0; j < g.cols(); ++j) {
    const double r = nearest[j];
    m_values[j] = g.variant(j).fill - r;
    h_values[j] = {2 - r, m_values[j] / 2, 1 - r, -r};
  }
  return sum_runs(g, by_rows, [&](Range positions) {
    Gram gram(order, order);
    const PanelMatrix of_missing = PanelMatrix::zeros(order, any_missing ? order : 0);
    for_chunks(g, by_rows, positions, [&](const Chunk& chunk, double flops) {
      const ShiftedBytes bytes(chunk, nearest);
      for_upper_blocks(order, 512, kBlockColumns, flops,
                       [&](Range rows, Range cols) { bytes.add_products(rows, cols, gram); });
      if (any_missing) add_missing(chunk, m_values, h_values, of_missing);
    });
    if (any_missing) {
      update_entries(gram, [&](Index i, Index j, double entry) {
        return entry + (of_missing(i, j) + of_missing(j, i));
      });
    }
    return gram;
  });
}

// The Gram matrix of X − center, for variants that are not flipped.
Gram gram_by_bytes(const PackedMatrix& g, const Vector& center, bool by_rows, bool any_missing) {
  const Vector nearest = center.array().round().max(0.0).min(2.0);
  const Vector rest = center - nearest;
  const Vector ones = Vector::Ones(g.rows());
  Gram gram = by_rows || g.has_all_samples()
                  ? products_about(g, nearest, by_rows, any_missing)
                  : products_about(GatheredCalls(g, indices({0, g.cols()})).matrix(), nearest,
                                   by_rows, any_missing);
  const Vector& u = by_rows ? rest : ones;
  const Vector& t = by_rows ? ones : rest;
  const Vector half =
      (by_rows ? g.times(nearest, u) : g.cross(nearest, u)) - 0.5 * u.squaredNorm() * t;
  update_entries(gram, [&](Index i, Index j, double entry) {
    return entry - (half[i] * t[j] + half[j] * t[i]);
  });
  return gram;
}

Index count_missing(const PackedMatrix& g) {
  const Range all{0, g.cols()};
  return parallel_sum(all.pieces(256), g.stored(), [&](Index block) {
    Index count = 0;
    for (const Index j : indices(all.piece(block, 256)))
      count += g.variant(j).may_have_missing ? g.counts(j).missing : 0;
    return count;
  });
}

}  // namespace

MissingProducts missing_products(const PackedMatrix& g, const Vector& center) {
  const Index p = g.cols();
  if (center.size() != p) throw std::invalid_argument("the centre does not match the variants");
  if (!g.has_all_samples())
    return missing_products(GatheredCalls(g, indices({0, p})).matrix(), center);
  const Stage stage("multiplying");
  require_memory(32.0 * p * p);
  CodeValues centred(p), indicator(p);
  for (Index j = 0; j < p; ++j) {
    centred[j] = g.variant(j).values();
    for (double& value : centred[j]) value -= center[j];
    indicator[j][kMissingCode] = 1;
  }
  const Vector ones = Vector::Ones(p);
  const PanelMatrix with_values = PanelMatrix::zeros(p, p);
  const PanelMatrix with_missing = PanelMatrix::zeros(p, p);
  for_chunks(g, false, {0, g.rows()}, [&](const Chunk& chunk, double) {
    add_missing(chunk, ones, centred, with_values);
    add_missing(chunk, ones, indicator, with_missing);
  });
  return {with_values.to_array(), with_missing.to_array()};
}

Gram PackedMatrix::gram(const GramOptions& options) const {
  const bool by_rows = options.by_rows;
  const bool weighted = options.weights.size() > 0;
  const Vector magnitudes = options.scale.cwiseAbs();
  const bool in_range = std::ranges::all_of(
      magnitudes, [](double magnitude) { return magnitude == 0 || safely_squared(magnitude); });
  if (stored() == 0 || !in_range || !options.center.allFinite()) return Matrix::gram(options);
  const bool one_weight = by_rows ? (magnitudes.array() == magnitudes[0]).all() : !weighted;
  const Index missing = one_weight ? count_missing(*this) : 0;
  const bool by_bytes = one_weight && missing <= kLargestMissingShare * stored();
  if (!by_bytes && !by_rows) return Matrix::gram(options);

  // A flipped variant is minus the variant itself, about 2 − center.
  PackedMatrix unflipped = *this;
  Vector center = options.center;
  Vector scale = options.scale;
  for (Index j = 0; j < cols(); ++j) {
    Variant& variant = unflipped.variants_[j];
    if (!std::exchange(variant.flipped, false)) continue;
    variant.fill = 2 - variant.fill;
    center[j] = 2 - center[j];
    scale[j] = -scale[j];
  }

  const Stage stage("multiplying");
  Gram gram = by_bytes ? gram_by_bytes(unflipped, center, by_rows, missing > 0)
                       : gram_by_lookup(unflipped, center, scale);
  Vector of_items = scale;
  if (by_rows) {
    of_items = weighted ? Vector(options.weights.cwiseSqrt()) : Vector::Ones(rows());
    if (by_bytes) of_items *= magnitudes[0];
  }
  update_entries(gram,
                 [&](Index i, Index j, double entry) { return entry * of_items[i] * of_items[j]; });
  if (!gram.diagonal().allFinite()) throw NonFinite();
  return gram;
}

}  // namespace lsq
