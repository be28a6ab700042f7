// The products of lookup.hpp at four calls a lookup, for many hundreds of items.
//
// A table has an entry of one cache line for each value of a byte. The eight tables of a word would
// not fit the first-level cache, but most bytes take a few dozen values, and only those entries are
// written and read.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

// For each byte of a word, the values that it may take.
using BytePatterns = std::array<std::vector<std::uint8_t>, 8>;

inline BytePatterns patterns_in(std::span<const std::uint64_t> words) {
  bool seen[8][256] = {};
  for (const std::uint64_t bits : words) {
    LSQ_UNROLL
    for (int t = 0; t < 8; ++t) seen[t][bits >> 8 * t & 255] = true;
  }
  BytePatterns patterns;
  for (int t = 0; t < 8; ++t) {
    for (int value = 0; value < 256; ++value) {
      if (seen[t][value]) patterns[t].push_back(static_cast<std::uint8_t>(value));
    }
  }
  return patterns;
}

// The 81 values of a byte that holds no missing call.
inline BytePatterns patterns_without_missing() {
  BytePatterns patterns;
  for (int value = 0; value < 256; ++value) {
    if ((value & ~(value >> 1) & 0x55) == 0)
      patterns[0].push_back(static_cast<std::uint8_t>(value));
  }
  patterns.fill(std::vector(patterns[0]));
  return patterns;
}

// The sums of some items over kColumns columns.
class ByteSums {
 public:
  static constexpr int kColumns = 8;

  explicit ByteSums(Index items) : tables_(8 * kTableStride), sums_(items) { sums_.set_zero(); }

  double operator()(Index item, Index column) const {
    return sums_[item].at[column / kLanes][column % kLanes];
  }

  // From here on, words hold only these patterns, which must outlive the calls of `add`.
  void expect(const BytePatterns& patterns) { patterns_ = &patterns; }

  // Takes in one word for each item, as LookupSums::add does.
  template <typename Values, typename Factors>
  void add(const std::uint64_t* words, const Values& values, const Factors& factors) {
    for (int t = 0; t < 8; ++t) {
      Entry terms[4][4] = {};
      for (int s = 0; s < 4; ++s) {
        if (factors(4 * t + s, 0) == nullptr) continue;
        const std::array<double, 4> by_code = values(4 * t + s);
        for (int part = 0; part < kParts; ++part) {
          const Lanes row = load(factors(4 * t + s, part * kLanes));
          LSQ_UNROLL
          for (int code = 0; code < 4; ++code) terms[s][code].at[part] = by_code[code] * row;
        }
      }
      Entry low[16], high[16];
      LSQ_UNROLL
      for (int both = 0; both < 16; ++both) {
        low[both].set_sum(terms[0][both & 3], terms[1][both >> 2]);
        high[both].set_sum(terms[2][both & 3], terms[3][both >> 2]);
      }
      Entry* table = &tables_[t * kTableStride];
      if (patterns_) {
        for (const unsigned byte : (*patterns_)[t])
          table[byte].set_sum(low[byte & 15], high[byte >> 4]);
      } else {
        for (const Entry& pair : high) {
          LSQ_UNROLL
          for (int both = 0; both < 16; ++both) table++->set_sum(low[both], pair);
        }
      }
    }
    look_up(words);
  }

  // As LookupSums::add_call.
  template <typename Factors>
  LSQ_INLINE void add_call(Index item, double value, const Factors& factors) {
    for (int part = 0; part < kParts; ++part)
      sums_[item].at[part] += value * load(factors(part * kLanes));
  }

 private:
  static constexpr int kParts = kColumns / kLanes;
  // The padding keeps the commonest entries of the tables in different cache sets.
  static constexpr int kTableStride = 256 + 9;

  struct Entry {
    Lanes at[kParts];

    LSQ_INLINE void set_sum(const Entry& a, const Entry& b) {
      LSQ_UNROLL
      for (int part = 0; part < kParts; ++part) at[part] = a.at[part] + b.at[part];
    }
  };

  __attribute__((noinline)) void look_up(const std::uint64_t* words) {
    constexpr int kEntryBits = std::countr_zero(sizeof(Entry));
    const auto* first_table = reinterpret_cast<const char*>(tables_.data());
    for (Entry& sum : std::span(sums_.data(), sums_.size())) {
      const std::uint64_t bits = *words++;
      const char* tables = first_table;
      asm volatile("" : "+r"(tables));  // or the compiler keeps each table's address in a register
      const auto entry = [&](int t) __attribute__((always_inline)) {
        const std::uint64_t offset = std::rotr(bits, 8 * t - kEntryBits) & (255 << kEntryBits);
        return reinterpret_cast<const Entry*>(tables + offset) + t * kTableStride;
      };
      Entry total = *entry(0);
      LSQ_UNROLL
      for (int t = 1; t < 8; ++t) total.set_sum(total, *entry(t));
      sum.set_sum(sum, total);
    }
  }

  const BytePatterns* patterns_ = nullptr;  // or any byte may occur
  Buffer<Entry> tables_;
  Buffer<Entry> sums_;
};

}  // namespace lsq
