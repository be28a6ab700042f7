// Products of two-bit calls with numbers, by table lookup.
//
// A word holds the calls of one item at 32 positions: of one variant at 32 samples, or the other
// way round. Each position has a row of factors. For every two or four positions, a table holds
// what each combination of their calls adds to an item's sums, so one addition does the work of two
// or four multiplications and no call is decoded. The tables of a word fit the first-level cache,
// and serve hundreds of items. All arithmetic is in the type of the factors.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

// The most columns of factors in one product: 24 kB of tables, or 32 kB with the widest vectors.
inline constexpr int kLookupColumns = kLanes == 8 ? 16 : 12;

template <typename Real, int Width>
struct RealVector {
  typedef Real Type __attribute__((vector_size(Width * sizeof(Real))));
};
template <typename Real>
struct RealVector<Real, 1> {
  using Type = Real;
};

// The sums of some items over Count vectors of Width columns.
template <int Width, int Count, typename Real = double>
class LookupSums {
 public:
  static constexpr int kColumns = Width * Count;

  explicit LookupSums(Index items) : items_(items), sums_(items * Count) { sums_.set_zero(); }

  const Real* row(Index item) const { return reinterpret_cast<const Real*>(&sums_[item * Count]); }
  Real operator()(Index item, Index column) const { return row(item)[column]; }

  // Takes in one word for each item. At position k, the code c stands for values(k)[c], and
  // factors(k, first) points to the factors from column `first` on, or is null for zeros.
  template <typename Values, typename Factors>
  void add(const std::uint64_t* words, const Values& values, const Factors& factors) {
    for (int part = 0; part < Count; ++part) {
      for (int t = 0; t < kTables; ++t) {
        Entry terms[kCalls][4] = {};
        LSQ_UNROLL
        for (int s = 0; s < kCalls; ++s) {
          const Real* source = factors(t * kCalls + s, part * Width);
          if (source == nullptr) continue;
          Entry row;
          std::memcpy(&row, source, sizeof row);
          const std::array<Real, 4> by_code = values(t * kCalls + s);
          LSQ_UNROLL
          for (int code = 0; code < 4; ++code) terms[s][code] = by_code[code] * row;
        }
        fill_table(terms, tables_[part][t]);
      }
    }
    look_up(words);
  }

  // Adds `value` times one row of factors to an item. factors(first) is as in `add`, and not null.
  template <typename Factors>
  LSQ_INLINE void add_call(Index item, Real value, const Factors& factors) {
    for (int part = 0; part < Count; ++part) {
      Entry row;
      std::memcpy(&row, factors(part * Width), sizeof row);
      sums_[item * Count + part] += value * row;
    }
  }

 private:
  using Entry = typename RealVector<Real, Width>::Type;
  // The calls of one lookup. Tables of four fit the cache only if their entries are short.
  static constexpr int kCalls = kColumns <= 2 ? 4 : 2;
  static constexpr int kTables = PackedMatrix::kWordCalls / kCalls;
  static constexpr int kEntries = 1 << 2 * kCalls;

  static LSQ_INLINE void fill_table(const Entry (&terms)[kCalls][4], Entry* table) {
    Entry pairs[16];
    LSQ_UNROLL
    for (int both = 0; both < 16; ++both) pairs[both] = terms[0][both & 3] + terms[1][both >> 2];
    if constexpr (kCalls == 2) {
      LSQ_UNROLL
      for (int both = 0; both < 16; ++both) table[both] = pairs[both];
    } else {
      for (int high = 0; high < 16; ++high) {
        const Entry pair = terms[2][high & 3] + terms[3][high >> 2];
        for (int low = 0; low < 16; ++low) table[16 * high + low] = pair + pairs[low];
      }
    }
  }

  __attribute__((noinline)) void look_up(const std::uint64_t* words) {
    constexpr int kEntryBits = std::countr_zero(sizeof(Entry));
    Entry* sums = sums_.data();
    for (const std::uint64_t bits : std::span(words, items_)) {
      Entry chains[2][Count];  // two, to cover the latency of an addition
      const auto* tables = tables_;
      asm volatile("" : "+r"(tables));  // or the compiler keeps each table's address in a register
      LSQ_UNROLL
      for (int t = 0; t < kTables; ++t) {
        // The bits of the calls, moved to where they count bytes of the table.
        const std::uint64_t offset =
            std::rotr(bits, 2 * kCalls * t - kEntryBits) & ((kEntries - 1) << kEntryBits);
        LSQ_UNROLL
        for (int part = 0; part < Count; ++part) {
          const Entry entry = *reinterpret_cast<const Entry*>(
              reinterpret_cast<const char*>(tables[part][t]) + offset);
          chains[t % 2][part] = t < 2 ? entry : chains[t % 2][part] + entry;
#if defined(__AVX2__) && !defined(LSQ_EMULATE_EIGHT_LANES)
          asm("" : "+v"(chains[t % 2][part]));  // or the compiler gathers all the entries first
#endif
        }
      }
      LSQ_UNROLL
      for (int part = 0; part < Count; ++part) *sums++ += chains[0][part] + chains[1][part];
    }
  }

  alignas(64) Entry tables_[Count][kTables][kEntries];
  Index items_;
  Buffer<Entry> sums_;
};

// Calls use(item, row) for each missing call of the view in what `copy_lines` wrote for `items`
// variants. They are still in the cache then, and so are their samples' factors. Few words have a
// missing call, so the loops gather those words and do not branch on them.
template <typename Use>
void visit_missing(const PackedMatrix& g, const std::uint64_t* lines, Index stride, Index items,
                   Index first_word, const Use& use) {
  constexpr Index kBatch = 256;
  const Index end = std::min(first_word + PackedMatrix::kLineWords, g.words());
  for (Index w = first_word; w < end; w += 2) {
    const std::uint64_t mask = g.mask(w);
    const std::uint64_t next_mask = w + 1 < end ? g.mask(w + 1) : 0;
    for (Index first = 0; first < items; first += kBatch) {
      const std::uint64_t* words = lines + (w - first_word) * stride + first;
      const Index size = std::min(kBatch, items - first);
      // The even bits mark the missing calls of word w, and the odd bits those of the next.
      std::uint64_t marks[kBatch];
      for (Index c = 0; c < size; ++c) {
        const std::uint64_t own = words[c], next = words[c + stride];
        marks[c] = (own & ~(own >> 1) & mask) | (next & ~(next >> 1) & next_mask) << 1;
      }
      Index found[kBatch], count = 0;
      for (Index c = 0; c < size; ++c) {
        found[count] = c;
        count += marks[c] != 0;
      }
      while (count > 0) {
        Index left = 0;
        for (Index k = 0; k < count; ++k) {
          const Index c = found[k];
          const int bit = std::countr_zero(marks[c]);
          use(first + c, g.view_row((w + (bit & 1)) * PackedMatrix::kWordCalls + (bit >> 1)));
          marks[c] &= marks[c] - 1;
          found[left] = c;
          left += marks[c] != 0;
        }
        count = left;
      }
    }
  }
}

// Calls use(sums) with the narrowest LookupSums that holds `columns` ≤ kLookupColumns columns.
template <typename Use>
void with_lookup_sums(Index items, Index columns, const Use& use) {
  const auto run = [&]<int Width, int Count>() {
    LookupSums<Width, Count> sums(items);
    use(sums);
  };
  if (columns == 1) return run.template operator()<1, 1>();
  if (columns == 2) return run.template operator()<2, 1>();
  if constexpr (kLanes > 4) {
    if (columns <= 4) return run.template operator()<4, 1>();
  }
  with_count<kLookupColumns / kLanes>(
      ceil_div(columns, kLanes), [&]<int Count>() { run.template operator()<kLanes, Count>(); });
}

}  // namespace lsq
