#include "polygenic/single_products.hpp"

#include "genotypes/lookup.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using Row = SinglePanels::Row;
using Sums = LookupSums<2 * kLanes, SinglePanels::kWidth / (2 * kLanes), float>;

constexpr Index kWordCalls = PackedMatrix::kWordCalls;
constexpr Index kLineWords = PackedMatrix::kLineWords;
constexpr Index kLineCalls = kLineWords * kWordCalls;

// The items that share the tables of a word. More repay the tables better, and give fewer tasks.
constexpr Index kTaskItems = 1024;
// The cache lines of each variant in one task of G'V. It takes fewer only to make 64 tasks.
constexpr Index kFewestTaskLines = 4;
constexpr Index kMostTaskLines = 16;

// One panel of G'V over some words of the file.
void cross_words(const PackedMatrix& g, Range variants, Range words, const Row* v, Row* out) {
  const Indices columns = indices(variants);
  const Index stride = variants.size() | 8;
  const Buffer<std::uint64_t> lines(stride * kLineWords);
  Sums sums(variants.size());
  // `copy_lines` fetches ahead along each variant, which leaves its first two lines to this.
  for (const Index j : columns) {
    for (int line = 0; line < 2; ++line)
      __builtin_prefetch(g.variant(j).bytes + 8 * (words.begin + line * kLineWords), 0, 2);
  }
  for (Index w = words.begin; w < words.end; ++w) {
    if (w % kLineWords == 0) {
      g.copy_lines(columns, w, lines.data(), stride);
      visit_missing(g, lines.data(), stride, variants.size(), w, [&](Index c, Index row) {
        const auto fill = static_cast<float>(g.variant(variants.begin + c).fill);
        sums.add_call(c, fill, [&](int first) { return v[row].data() + first; });
      });
    }
    if (g.mask(w) == 0) continue;
    sums.add(
        &lines[w % kLineWords * stride], [](int) { return std::array{2.0f, 0.0f, 1.0f, 0.0f}; },
        [&](int k, int first) {
          const Index row = g.view_row(w * kWordCalls + k);
          return row < 0 ? nullptr : v[row].data() + first;
        });
  }
  for (Index c = 0; c < variants.size(); ++c) out[c] = Row::Map(sums.row(c));
}

// One panel of the product for the samples in some whole cache lines of the file.
void add_lines(const PackedMatrix& g, Range variants, Range lines, const Row* b, Row* target) {
  const Buffer<std::uint64_t> words(lines.size() * kLineCalls);
  Sums sums(words.size());
  for (Index piece = 0; piece < variants.pieces(kWordCalls); ++piece) {
    const Range own = variants.piece(piece, kWordCalls);
    for (Index line = lines.begin; line < lines.end; ++line)
      g.transpose_line(own, line * kLineWords, &words[(line - lines.begin) * kLineCalls]);
    const auto values = [&](int k) {
      const auto mean = static_cast<float>(g.variant(own.begin + k).fill);
      return std::array{2 - mean, 0.0f, 1 - mean, -mean};
    };
    sums.add(words.data(), values, [&](int k, int first) {
      return k < own.size() ? b[piece * kWordCalls + k].data() + first : nullptr;
    });
  }
  for (Index at = 0; at < words.size(); ++at) {
    const Index row = g.view_row(lines.begin * kLineCalls + PackedMatrix::transposed_sample(at));
    if (row >= 0) target[row] += Row::Map(sums.row(at));
  }
}

}  // namespace

SinglePanels::SinglePanels(const ArrayView& source) : SinglePanels(source.rows(), source.cols()) {
  parallel_pieces({0, rows_}, 512, 8.0 * source.size(), [&](Range own) {
    for (Index j = 0; j < cols_; ++j) {
      for (Index i = own.begin; i < own.end; ++i) (*this)(i, j) = static_cast<float>(source(i, j));
    }
  });
}

Array2d SinglePanels::to_array() const {
  Array2d array = checked_array(rows_, cols_);
  parallel_pieces({0, rows_}, 512, 8.0 * array.size(), [&](Range own) {
    for (Index j = 0; j < cols_; ++j) {
      for (Index i = own.begin; i < own.end; ++i) array(i, j) = (*this)(i, j);
    }
  });
  return array;
}

void SinglePanels::merge(const SinglePanels& other) {
  for (Index at = 0; at < data_.size(); ++at) data_[at] += other.data_[at];
}

SinglePanels single_cross(const PackedMatrix& g, Range variants, const SinglePanels& v) {
  const Range words{0, g.words()};
  const double flops = 1.0 * v.cols() * g.file_rows() * variants.size();
  const Index tasks = variants.pieces(kTaskItems) * v.panels();
  const Index lines = words.pieces(kLineWords) * tasks / 64;
  const Index length = kLineWords * std::clamp(lines, kFewestTaskLines, kMostTaskLines);
  return parallel_reduce(words.pieces(length), flops, [&](Index run) {
    SinglePanels part(variants.size(), v.cols());
    parallel_for(tasks, flops / words.pieces(length), [&](Index task) {
      const Range own = variants.piece(task / v.panels(), kTaskItems);
      const Index panel = task % v.panels();
      cross_words(g, own, words.piece(run, length), &v.row(panel, 0),
                  &part.row(panel, own.begin - variants.begin));
    });
    return part;
  });
}

void add_single_product(const PackedMatrix& g, Range variants, const SinglePanels& b,
                        const SinglePanels& target) {
  constexpr Index kTaskLines = kTaskItems / kLineCalls;
  const Range lines{0, ceil_div(g.words(), kLineWords)};
  const double flops = 1.0 * b.cols() * g.file_rows() * variants.size();
  parallel_for(lines.pieces(kTaskLines) * b.panels(), flops, [&](Index task) {
    const Index panel = task % b.panels();
    add_lines(g, variants, lines.piece(task / b.panels(), kTaskLines), &b.row(panel, 0),
              &target.row(panel, 0));
  });
}

}  // namespace lsq
