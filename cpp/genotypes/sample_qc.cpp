#include "genotypes/sample_qc.hpp"

#include "runtime/integer_lanes.hpp"
#include "runtime/memory.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr Index kWordCalls = PackedMatrix::kWordCalls;
constexpr Index kLineWords = PackedMatrix::kLineWords;
constexpr std::uint64_t kLowBits = PackedMatrix::kLowBits;

// One sample at up to 32 variants, in the low bit of each pair of bits.
struct Calls {
  std::uint64_t homozygous, heterozygous, missing;
  std::uint64_t allele;  // which homozygote it is
};

// visit(row, calls) for the view's samples in the cache line that starts at word `first`.
template <typename Visit>
void for_samples(const PackedMatrix& g, Range variants, Index first, const Visit& visit) {
  std::uint64_t line[kLineWords * kWordCalls];
  g.transpose_line(variants, first, line);
  const std::uint64_t mask = kLowBits >> 2 * (kWordCalls - variants.size());
  for (Index at = 0; at < std::ssize(line); ++at) {
    const Index row = g.view_row(first * kWordCalls + PackedMatrix::transposed_sample(at));
    const std::uint64_t low = line[at] & mask, high = line[at] >> 1 & mask;
    if (row >= 0) visit(row, Calls{~(low ^ high) & mask, high & ~low, low & ~high, low});
  }
}

using Bits = std::uint64_t __attribute__((vector_size(kVectorBytes)));
constexpr Index kVectorWords = kVectorBytes / 8;

// Counts the bits of many vectors. Carry-save adders reduce each group of them to one, so that
// only that one needs a count (the Harley–Seal method).
class BitCounter {
 public:
  static constexpr int kLevels = 3;
  static constexpr Index kGroup = 1 << kLevels;
  // A byte gains at most 8 for each group.
  static constexpr Index kMostGroups = 255 / 8;

  template <typename Input>
  LSQ_INLINE void add_group(const Input& input) {
    groups_ += count_by_byte(carry<kLevels>(input, 0));
  }

  LSQ_INLINE Index total() const {
    Bits rest{};
    for (int level = 0; level < kLevels; ++level) rest += count_by_byte(digits_[level]) << level;
    const Bits counts = (add_byte_pairs(groups_) << kLevels) + add_byte_pairs(rest);
    return sum_lanes(pair_products(ShortLanes(counts), ShortLanes{} + 1));
  }

 private:
  // Adds 2^Level inputs to the digits below Level, and returns what carries out of them.
  template <int Level, typename Input>
  LSQ_INLINE Bits carry(const Input& input, int first) {
    if constexpr (Level == 0) {
      return input(first);
    } else {
      const Bits a = carry<Level - 1>(input, first);
      const Bits b = carry<Level - 1>(input, first + (1 << (Level - 1)));
      const Bits digit = digits_[Level - 1];
      digits_[Level - 1] = a ^ b ^ digit;
      return (a & b) | ((a ^ b) & digit);
    }
  }

  static LSQ_INLINE Bits count_by_byte(Bits x) {
    x -= x >> 1 & kLowBits;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    return (x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f;
  }

  static LSQ_INLINE Bits add_byte_pairs(Bits x) {
    return (x & 0x00ff00ff00ff00ff) + (x >> 8 & 0x00ff00ff00ff00ff);
  }

  Bits digits_[kLevels] = {};
  Bits groups_{};
};

// One sample at one bit a variant.
struct Planes {
  Bits homozygous, heterozygous, allele;
};

LSQ_INLINE Bits opposite_homozygotes(const Planes& a, const Planes& b) {
  return a.homozygous & b.homozygous & (a.allele ^ b.allele);
}

// A task compares each of its rows with all of its columns, a chunk of variants at a time. A
// sample's chunk takes 12 kB, so one row stays in the first cache and the columns in the second.
constexpr Index kTaskRows = 128, kTaskColumns = 32;
constexpr Index kChunkVectors = std::min<Index>(4096 / kVectorBytes, 128);
static_assert(kChunkVectors <= BitCounter::kMostGroups * BitCounter::kGroup);

class SamplePlanes {
 public:
  explicit SamplePlanes(const PackedMatrix& g)
      : vectors_(round_up(ceil_div(g.cols(), 8 * kVectorBytes), BitCounter::kGroup)),
        planes_(g.rows() * vectors_) {
    planes_.set_zero();
    const Range all{0, g.cols()};
    parallel_for(ceil_div(g.words(), kLineWords), g.stored(), [&](Index line) {
      for (Index w = 0; w < all.pieces(kWordCalls); ++w) {
        for_samples(g, all.piece(w, kWordCalls), line * kLineWords, [&](Index row, Calls calls) {
          Planes& out = planes_[row * vectors_ + w / 2 / kVectorWords];
          const Index lane = w / 2 % kVectorWords;
          out.homozygous[lane] |= calls.homozygous << w % 2;
          out.heterozygous[lane] |= calls.heterozygous << w % 2;
          out.allele[lane] |= calls.allele << w % 2;
        });
        if (w % 256 == 0) checkpoint();
      }
    });
  }

  Range vectors() const { return {0, vectors_}; }

  // The part of D that lies in a chunk.
  Index distance(Index i, Index j, Range chunk) const {
    BitCounter by_one, by_two;
    for (Index first = chunk.begin; first < chunk.end; first += BitCounter::kGroup) {
      const Planes *a = of(i) + first, *b = of(j) + first;
      by_one.add_group([&](int k) {
        return (a[k].homozygous & b[k].heterozygous) | (a[k].heterozygous & b[k].homozygous);
      });
      by_two.add_group([&](int k) { return opposite_homozygotes(a[k], b[k]); });
    }
    return by_one.total() + 4 * by_two.total();
  }

  // The bits of select(sample i, sample j) over all variants.
  template <typename Select>
  Index count(Index i, Index j, const Select& select) const {
    Index total = 0;
    for (Index c = 0; c < vectors().pieces(kChunkVectors); ++c) {
      const Range chunk = vectors().piece(c, kChunkVectors);
      BitCounter counter;
      for (Index first = chunk.begin; first < chunk.end; first += BitCounter::kGroup)
        counter.add_group([&](int k) { return select(of(i)[first + k], of(j)[first + k]); });
      total += counter.total();
    }
    return total;
  }

  // The heterozygous calls of sample i, at the variants where j has a call.
  Index heterozygotes(Index i, Index j) const {
    return count(i, j, [](const Planes& a, const Planes& b) {
      return a.heterozygous & (b.homozygous | b.heterozygous);
    });
  }

  Index shared(Index i, Index j) const {
    return count(i, j, [](const Planes& a, const Planes& b) {
      return (a.homozygous | a.heterozygous) & (b.homozygous | b.heterozygous);
    });
  }

 private:
  const Planes* of(Index sample) const { return &planes_[sample * vectors_]; }

  Index vectors_;
  Buffer<Planes> planes_;
};

struct Pair {
  Index first, second, shared, opposite;
  double kinship;
};

struct PairList {
  std::vector<Pair> pairs;

  void merge(const PairList& other) {
    require_memory(3.0 * sizeof(Pair) * (pairs.size() + other.pairs.size()));
    pairs.insert(pairs.end(), other.pairs.begin(), other.pairs.end());
  }
};

double kinship_of(Index distance, Index heterozygotes) {
  return heterozygotes > 0 ? 0.5 - 0.25 * distance / heterozygotes : -kInfinity;
}

// Missing calls only lower H, so each sample's own count bounds the kinship from above. The exact
// H is counted for the few pairs that the bound leaves.
PairList related_in_block(const SamplePlanes& planes, const Counts& heterozygotes, Range rows,
                          Range cols, double threshold, double share_of_work) {
  Index distances[kTaskRows][kTaskColumns] = {};
  const Index chunks = planes.vectors().pieces(kChunkVectors);
  for (Index c = 0; c < chunks; ++c) {
    const Range chunk = planes.vectors().piece(c, kChunkVectors);
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (Index j = std::max(i + 1, cols.begin); j < cols.end; ++j)
        distances[i - rows.begin][j - cols.begin] += planes.distance(i, j, chunk);
    }
    checkpoint(share_of_work / chunks);
  }
  PairList found;
  for (Index i = rows.begin; i < rows.end; ++i) {
    for (Index j = std::max(i + 1, cols.begin); j < cols.end; ++j) {
      const Index distance = distances[i - rows.begin][j - cols.begin];
      if (kinship_of(distance, std::min(heterozygotes[i], heterozygotes[j])) <= threshold) continue;
      const double kinship =
          kinship_of(distance, std::min(planes.heterozygotes(i, j), planes.heterozygotes(j, i)));
      if (kinship <= threshold) continue;
      const Index opposite = planes.count(
          i, j, [](const Planes& a, const Planes& b) { return opposite_homozygotes(a, b); });
      found.pairs.push_back({i, j, planes.shared(i, j), opposite, kinship});
    }
    checkpoint();
  }
  return found;
}

}  // namespace

Array2d tally_samples(const PackedMatrix& g, const Vector& weights) {
  if (weights.size() != g.cols()) throw std::invalid_argument("expected a weight for each variant");
  constexpr Index kBlock = 16 * kWordCalls;
  const Stage stage("counting heterozygotes");
  const Range all{0, g.cols()};
  return parallel_sum(all.pieces(kBlock), g.stored(), [&](Index b) {
    Array2d tally = Array2d::Zero(g.rows(), 3);
    const Range block = all.piece(b, kBlock);
    for (Index w = 0; w < block.pieces(kWordCalls); ++w) {
      const Range own = block.piece(w, kWordCalls);
      for (Index first = 0; first < g.words(); first += kLineWords) {
        for_samples(g, own, first, [&](Index row, Calls calls) {
          tally(row, 0) += std::popcount(calls.heterozygous);
          tally(row, 1) += std::popcount(calls.missing);
          for (std::uint64_t left = calls.missing; left != 0; left &= left - 1)
            tally(row, 2) += weights[own.begin + std::countr_zero(left) / 2];
        });
      }
    }
    checkpoint(1.0 / std::max<Index>(all.pieces(kBlock), 1));
    return tally;
  });
}

RelatedPairs related_pairs(const PackedMatrix& g, double threshold) {
  const Stage stage("comparing samples");
  const Index n = g.rows();
  const SamplePlanes planes(g);
  Counts heterozygotes(n);
  parallel_for(n, g.stored() / 64, [&](Index i) { heterozygotes[i] = planes.heterozygotes(i, i); });

  const Range all{0, n};
  const auto with_later_samples = [&](Index band) {
    const Range rows = all.piece(band, kTaskRows), later{rows.begin, n};
    return parallel_reduce(later.pieces(kTaskColumns), kTaskRows * g.stored() / 16, [&](Index b) {
      const Range cols = later.piece(b, kTaskColumns);
      const double share = 2.0 * rows.size() * cols.size() / (1.0 * n * (n + kTaskRows));
      return related_in_block(planes, heterozygotes, rows, cols, threshold, share);
    });
  };
  const std::vector<Pair> pairs =
      parallel_reduce(all.pieces(kTaskRows), n * g.stored() / 32, with_later_samples).pairs;

  const auto column = [&]<typename T>(T Pair::* field) {
    Eigen::Vector<T, Eigen::Dynamic> values(std::ssize(pairs));
    for (Index k = 0; k < values.size(); ++k) values[k] = pairs[k].*field;
    return values;
  };
  return {column(&Pair::first), column(&Pair::second), column(&Pair::shared),
          column(&Pair::opposite), column(&Pair::kinship)};
}

}  // namespace lsq
