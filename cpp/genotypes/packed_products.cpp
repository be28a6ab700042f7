#include "genotypes/packed_products.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr int kPairs = PackedMatrix::kWordCalls / 2;
// Vectors of V per table entry: 24 kB of tables for a word, or 32 kB with the widest vectors.
constexpr int kMostPanels = kLanes == 8 ? 2 : kGroup;

}  // namespace

PackedProduct::PackedProduct(const PackedMatrix& g, const Array2d& v)
    : g_(g),
      v_(RowMajor::Zero(v.rows(), round_up(v.cols(), kLanes))),
      width_(v.cols()),
      column_sums_(v.colwise().sum()) {
  if (v.rows() != g.rows()) throw std::invalid_argument("the shapes of a product do not match");
  v_.leftCols(width_) = v;
}

template <int Count>
void PackedProduct::add_group(std::span<const Index> columns, Index first_panel,
                              RowMajor& out) const {
  const Index count = std::ssize(columns);
  Buffer<Lanes> sums(count * Count);
  sums.set_zero();
  // One cache line of each variant at a time, laid out by word.
  constexpr Index kLineWords = 8;
  const Buffer<std::uint64_t> words(count * kLineWords);
  Lanes tables[Count][kPairs][16];
  for (Index w = 0; w < g_.words(); ++w) {
    if (w % kLineWords == 0) {
      for (Index c = 0; c < count; ++c) {
        const std::uint8_t* bytes = g_.variant(columns[c]).bytes;
        __builtin_prefetch(bytes + 8 * (w + 2 * kLineWords) - 1, 0, 2);
        for (Index k = 0; k < std::min(kLineWords, g_.words() - w); ++k)
          words[k * count + c] = g_.word(bytes, w + k);
      }
      if (w % 256 == 0) checkpoint();
    }
    if (g_.mask(w) == 0) continue;
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int p = 0; p < Count; ++p) {
        Lanes by_code[2][4];
        for (int s = 0; s < 2; ++s) {
          const Index row = g_.view_row(w * PackedMatrix::kWordCalls + 2 * pair + s);
          const Lanes x = row < 0 ? Lanes{} : load(&v_(row, (first_panel + p) * kLanes));
          by_code[s][0] = x + x, by_code[s][2] = x, by_code[s][1] = by_code[s][3] = Lanes{};
        }
        LSQ_UNROLL
        for (int both = 0; both < 16; ++both)
          tables[p][pair][both] = by_code[0][both & 3] + by_code[1][both >> 2];
      }
    }
    const std::uint64_t* word = &words[w % kLineWords * count];
    for (Index c = 0; c < count; ++c) {
      Lanes chains[2][Count];
      const std::uint64_t bits = word[c];
      LSQ_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        // The pair's four bits, moved to where they count bytes of the table.
        constexpr int kEntryBits = std::countr_zero(sizeof(Lanes));
        const std::uint64_t offset = std::rotr(bits, 4 * pair - kEntryBits) & (15 << kEntryBits);
        LSQ_UNROLL
        for (int p = 0; p < Count; ++p) {
          const Lanes entry = *reinterpret_cast<const Lanes*>(
              reinterpret_cast<const char*>(tables[p][pair]) + offset);
          chains[pair % 2][p] = in_register(pair < 2 ? entry : chains[pair % 2][p] + entry);
        }
      }
      LSQ_UNROLL
      for (int p = 0; p < Count; ++p) sums[c * Count + p] += chains[0][p] + chains[1][p];
    }
  }
  const Index first = first_panel * kLanes, width = std::min<Index>(Count * kLanes, width_ - first);
  for (Index c = 0; c < count; ++c)
    std::memcpy(&out(c, first), &sums[c * Count], width * sizeof(double));
}

RowMajor PackedProduct::observed(std::span<const Index> columns) const {
  RowMajor out(std::ssize(columns), width_);
  const Range panels{0, ceil_div(width_, kLanes)};
  for (Index g = 0; g < panels.pieces(kMostPanels); ++g) {
    const Range group = panels.piece(g, kMostPanels);
    with_count<kMostPanels>(group.size(),
                            [&]<int Count>() { add_group<Count>(columns, group.begin, out); });
  }
  return out;
}

Vector PackedProduct::row_sum(std::span<const Index> rows) const {
  Vector sum(v_.cols());
  for (Index first = 0; first < v_.cols(); first += kLanes) {
    Lanes even{}, odd{};
    for (const Index row : rows) even = std::exchange(odd, even + load(&v_(row, first)));
    store(&sum[first], even + odd);
  }
  return sum.head(width_);
}

RowMajor PackedProduct::filled(std::span<const Index> columns) const {
  RowMajor out = observed(columns);
  Indices missing;
  for (Index c = 0; c < out.rows(); ++c) {
    const PackedMatrix::Variant& variant = g_.variant(columns[c]);
    if (variant.flipped) out.row(c) = 2 * column_sums_.transpose() - out.row(c);
    g_.missing_rows(columns[c], missing);
    if (!missing.empty())
      out.row(c) += (variant.fill - 2 * variant.flipped) * row_sum(missing).transpose();
  }
  return out;
}

RowMajor packed_cross(const PackedMatrix& g, const Array2d& v) {
  const Stage stage("multiplying");
  const PackedProduct product(g, v);
  require_memory(8.0 * g.cols() * v.cols());
  RowMajor result(g.cols(), v.cols());
  parallel_pieces({0, g.cols()}, PackedProduct::kBlock, (2.0 + v.cols()) * g.stored(),
                  [&](Range block) {
                    result.middleRows(block.begin, block.size()) = product.filled(indices(block));
                    checkpoint(1.0 * block.size() / g.cols());
                  });
  return result;
}

}  // namespace lsq
