#include "matrix/lines.hpp"

#include "matrix/design.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Lines read side by side: enough streams to keep the memory busy, and few enough to be prefetched.
constexpr int kStreams = 4;
// Entries of a result that one task accumulates, in the first-level cache.
constexpr Index kSegment = 1024;
constexpr Index kTaskEntries = 65536;
constexpr Index kPrefetchBytes = 1024;
// Entries of a band of rows that is swept twice while the next is fetched. 8 to 64 rows of 200
// columns all measure as fast as one sweep.
constexpr Index kBandEntries = 12288;

// What a sweep prefetches: its own next entries, or half of the streams of the following band. Two
// sweeps over a band take a half each, so that the memory is busy throughout.
enum class Fetch { own, even_of_next, odd_of_next };

// Count lines, `gap` apart, less the centre, which runs along rows or across columns.
template <typename T, bool Rows, int Count, Fetch Fetched>
class Streams {
 public:
  Streams(const T* data, const Lines& x, const Vector& center, Index first, Index gap, Index ahead)
      : center_(center.data()), first_(first), gap_(gap), ahead_(ahead) {
    for (int s = 0; s < Count; ++s)
      line_[s] = data + (x.subset ? x.subset[index(s)] : index(s)) * x.stride;
  }

  LSQ_INLINE Index index(int s) const { return first_ + s * gap_; }
  LSQ_INLINE double entry(int s, Index k) const {
    return line_[s][k] - center_[Rows ? k : index(s)];
  }
  LSQ_INLINE Lanes entries(int s, Index k) const {
    if (Fetched == Fetch::own) __builtin_prefetch(line_[s] + k + ahead_);
    if (Fetched == (s % 2 ? Fetch::odd_of_next : Fetch::even_of_next))
      __builtin_prefetch(line_[s] + k + ahead_, 0, 2);
    const Lanes values = make_lanes([&](int lane) { return line_[s][k + lane]; });
    return values - (Rows ? load(center_ + k) : splat(center_[index(s)]));
  }

 private:
  const T* line_[Count];
  const double* center_;
  Index first_;
  Index gap_;
  Index ahead_;
};

// kernel<Count>(streams) over the part `along` of some lines. Each stream goes through its own
// share of the lines: the hardware prefetches at half the rate where streams share a page.
template <bool Rows, Fetch Fetched, typename Kernel>
void for_streams(const Lines& x, const Vector& center, Range lines, Range along,
                 const Kernel& kernel) {
  std::visit(
      [&]<typename T>(const T* data) {
        // A short run is followed by that of a later line.
        const Index entries = kPrefetchBytes / sizeof(T);
        const Index later = ceil_div(entries, std::max<Index>(along.size(), 1));
        Index ahead = along.size() < kSegment && !x.subset ? later * x.stride : entries;
        if (Fetched != Fetch::own) ahead = lines.size() * x.stride;
        const Index gap = lines.size() / kStreams;
        for (Index l = lines.begin; l < lines.begin + gap; ++l)
          kernel.template operator()<kStreams>(
              Streams<T, Rows, kStreams, Fetched>(data, x, center, l, gap, ahead));
        for (Index l = lines.begin + kStreams * gap; l < lines.end; ++l)
          kernel.template operator()<1>(Streams<T, Rows, 1, Fetched>(data, x, center, l, 0, ahead));
      },
      x.data);
}

// out[l] = Σₖ dₗₖ vₖ
template <bool Rows, Fetch Fetched = Fetch::own>
void dot_lines(const Lines& x, const Vector& center, Range lines, Range along, const double* v,
               double* out) {
  for_streams<Rows, Fetched>(x, center, lines, along, [&]<int Count>(const auto d) {
    Lanes sums[Count] = {};
    Index k = along.begin;
    for (; k + kLanes <= along.end; k += kLanes) {
      LSQ_UNROLL
      for (int s = 0; s < Count; ++s) sums[s] = mul_add(d.entries(s, k), load(v + k), sums[s]);
    }
    LSQ_UNROLL
    for (int s = 0; s < Count; ++s) {
      double sum = sum_lanes(sums[s]);
      for (Index rest = k; rest < along.end; ++rest) sum = mul_add(d.entry(s, rest), v[rest], sum);
      out[d.index(s)] = sum;
    }
  });
}

// Adds Σₗ vₗ dₗₖ^(m + 1) to column m of `out`, for m below Powers.
template <bool Rows, int Powers, Fetch Fetched = Fetch::own>
void add_lines(const Lines& x, const Vector& center, Range lines, Range along, const double* v,
               Array2d& out) {
  double *first = out.data(), *second = out.col(Powers - 1).data();
  for_streams<Rows, Fetched>(x, center, lines, along, [&]<int Count>(const auto d) {
    Lanes factors[Count];
    for (int s = 0; s < Count; ++s) factors[s] = splat(v[d.index(s)]);
    Index k = along.begin;
    for (const Index end = along.end; k + kLanes <= end; k += kLanes) {
      Lanes sum = load(first + k), squares = load(second + k);
      LSQ_UNROLL
      for (int s = 0; s < Count; ++s) {
        const Lanes entries = d.entries(s, k);
        sum = mul_add(entries, factors[s], sum);
        squares = mul_add(entries * factors[s], entries, squares);
      }
      store(first + k, sum);
      if (Powers > 1) store(second + k, squares);
    }
    // The rest is rounded alike, so that equal columns get equal sums.
    for (; k < along.end; ++k) {
      for (int s = 0; s < Count; ++s) {
        const double entry = d.entry(s, k);
        first[k] = mul_add(entry, factors[s][0], first[k]);
        if (Powers > 1) second[k] = mul_add(entry * factors[s][0], entry, second[k]);
      }
    }
  });
}

// Shares out a result of `size` rows in pieces. One too short for that is summed in blocks.
Array2d sweep(Index size, Index cols, Index summed, Index piece,
              FunctionRef<void(Range part, Range block, Array2d& out)> fill) {
  const double flops = 8.0 * size * summed;
  const RowBlocks blocks(summed, size < 8 * piece ? 32 + kTaskEntries / (size + 1) : summed + 1);
  return parallel_sum(blocks.count(), flops, [&](Index b) {
    Array2d out = checked_array(size, cols);
    parallel_pieces({0, size}, piece, flops, [&](Range part) {
      out.middleRows(part.begin, part.size()).setZero();
      fill(part, blocks[b], out);
      checkpoint();
    });
    return out;
  });
}

// The same lines, with the matrix's row `first` at position 0.
Lines from_row(Lines x, Index first) {
  if (x.are_rows && x.subset) {
    x.subset += first;
  } else {
    std::visit([&](auto& data) { data += first * (x.are_rows ? x.stride : 1); }, x.data);
  }
  return x;
}

}  // namespace

Array2d sweep_product(const Lines& x, const Vector& center, const Vector& v, bool transposed) {
  if (x.are_rows == transposed) {
    const auto add = x.are_rows ? add_lines<true, 1> : add_lines<false, 1>;
    return sweep(x.length, 1, x.count, kSegment, [&](Range along, Range lines, Array2d& out) {
      add(x, center, lines, along, v.data(), out);
    });
  }
  const auto dot = x.are_rows ? dot_lines<true> : dot_lines<false>;
  const Index piece = round_up(std::max<Index>(kTaskEntries / (x.length + 1), 16), kStreams);
  return sweep(x.count, 1, x.length, piece, [&](Range lines, Range along, Array2d& out) {
    dot(x, center, lines, along, v.data(), out.data());
  });
}

Vector sweep_there_and_back(const Lines& x, const Vector& center, const Vector& v,
                            FunctionRef<void(Range rows, double* values)> transform) {
  const Index n = x.are_rows ? x.count : x.length;
  const Range cols{0, v.size()};
  // A band stays in the second-level cache, unless that would cut columns into short runs.
  const Index tallest = std::max<Index>(round_up(kTaskEntries / (cols.size() + 1), 32),
                                        x.are_rows ? 32 : kSegment / 2);
  const RowBlocks blocks(n, 2 * tallest);
  const bool fetches_next = x.are_rows && !x.subset;
  const Index height = fetches_next ? round_up(1 + kBandEntries / (cols.size() + 1), 8) : tallest;
  const auto dot_rows = fetches_next ? dot_lines<true, Fetch::even_of_next> : dot_lines<true>;
  const auto add_rows = fetches_next ? add_lines<true, 1, Fetch::odd_of_next> : add_lines<true, 1>;
  return parallel_sum(blocks.count(), 8.0 * n * cols.size(), [&](Index b) {
    Array2d sums = Array2d::Zero(cols.size() + 1, 1);
    Array2d values(height, 1);
    Vector products(cols.size());
    for (Index t = 0; t < blocks[b].pieces(height); ++t) {
      const Range rows = blocks[b].piece(t, height);
      const Lines band = from_row(x, rows.begin);
      const Range own{0, rows.size()};
      if (x.are_rows) {
        dot_rows(band, center, own, cols, v.data(), values.data());
        transform(rows, values.data());
        add_rows(band, center, own, cols, values.data(), sums);
      } else {
        values.setZero();
        add_lines<false, 1>(band, center, cols, own, v.data(), values);
        transform(rows, values.data());
        dot_lines<false>(band, center, cols, own, values.data(), products.data());
        sums.topRows(cols.size()) += products;
      }
      sums(cols.size(), 0) += values.col(0).head(rows.size()).sum();
      checkpoint(1.0 * rows.size() / n);
    }
    return sums;
  });
}

Array2d sweep_moments(const Lines& x, const Vector& center, const Vector& weights) {
  return sweep(x.length, 2, x.count, kSegment, [&](Range along, Range lines, Array2d& out) {
    add_lines<true, 2>(x, center, lines, along, weights.data(), out);
  });
}

}  // namespace lsq
