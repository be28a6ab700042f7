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

// Up to kStreams lines from `first` on, less the centre, which runs along rows or across columns.
template <typename T, bool Rows, int Count>
class Streams {
 public:
  Streams(const T* data, const Lines& x, const Vector& center, Index first)
      : center_(center.data() + (Rows ? 0 : first)) {
    for (int s = 0; s < Count; ++s)
      line_[s] = data + (x.subset ? x.subset[first + s] : first + s) * x.stride;
    // Short lines are followed by those of a later call.
    const Index bytes = Count * std::max<Index>(x.length, 1) * sizeof(T);
    const Index calls = ceil_div(4 * kPrefetchBytes, bytes);
    ahead_ =
        x.length < kSegment && !x.subset ? calls * Count * x.stride : kPrefetchBytes / sizeof(T);
  }

  LSQ_INLINE double entry(int s, Index k) const { return line_[s][k] - center_[Rows ? k : s]; }
  LSQ_INLINE Lanes entries(int s, Index k) const {
    __builtin_prefetch(line_[s] + k + ahead_);
    const Lanes values = make_lanes([&](int lane) { return line_[s][k + lane]; });
    return values - (Rows ? load(center_ + k) : splat(center_[s]));
  }

 private:
  const T* line_[Count];
  const double* center_;
  Index ahead_;
};

// kernel<Count>(streams, first line) over some lines.
template <bool Rows, typename Kernel>
void for_streams(const Lines& x, const Vector& center, Range lines, const Kernel& kernel) {
  std::visit(
      [&]<typename T>(const T* data) {
        Index l = lines.begin;
        for (; l + kStreams <= lines.end; l += kStreams)
          kernel.template operator()<kStreams>(Streams<T, Rows, kStreams>(data, x, center, l), l);
        for (; l < lines.end; ++l)
          kernel.template operator()<1>(Streams<T, Rows, 1>(data, x, center, l), l);
      },
      x.data);
}

// out[l] = Σₖ dₗₖ vₖ
template <bool Rows>
void dot_lines(const Lines& x, const Vector& center, Range lines, Range along, const double* v,
               double* out) {
  for_streams<Rows>(x, center, lines, [&]<int Count>(const auto d, Index l) {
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
      out[l + s] = sum;
    }
  });
}

// Column m of `out` gets Σₗ vₗ dₗₖ^(m + 1), for m below Powers.
template <bool Rows, int Powers>
void add_lines(const Lines& x, const Vector& center, Range lines, Range along, const double* v,
               Array2d& out) {
  out.middleRows(along.begin, along.size()).setZero();
  double *first = out.data(), *second = out.col(Powers - 1).data();
  for_streams<Rows>(x, center, lines, [&]<int Count>(const auto d, Index l) {
    Lanes factors[Count];
    for (int s = 0; s < Count; ++s) factors[s] = splat(v[l + s]);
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
    for (; k < along.end; ++k) {
      for (int s = 0; s < Count; ++s) {
        first[k] += d.entry(s, k) * factors[s][0];
        if (Powers > 1) second[k] += d.entry(s, k) * factors[s][0] * d.entry(s, k);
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
      fill(part, blocks[b], out);
      checkpoint();
    });
    return out;
  });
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

Array2d sweep_moments(const Lines& x, const Vector& center, const Vector& weights) {
  return sweep(x.length, 2, x.count, kSegment, [&](Range along, Range lines, Array2d& out) {
    add_lines<true, 2>(x, center, lines, along, weights.data(), out);
  });
}

}  // namespace lsq
