#include "genotypes/packed_products.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr int kPairs = PackedMatrix::kWordCalls / 2;
// Vectors of V per table entry: 24 kB of tables for a word, or 32 kB with the widest vectors.
constexpr int kMostPanels = kLanes == 8 ? 2 : kGroup;

}  // namespace

PackedProduct::PackedProduct(const PackedMatrix& g, const ArrayView& v)
    : g_(g), v_(PanelMatrix::from(v)), width_(v.cols()), column_sums_(v.cols()) {
  parallel_pieces({0, width_}, 16, 8.0 * v.size(), [&](Range cols) {
    // Eigen would sum the columns themselves in an order that depends on their address.
    for (Index c = cols.begin; c < cols.end; ++c) column_sums_[c] = (1.0 * v.col(c)).sum();
  });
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
          const Lanes x = row < 0 ? Lanes{} : v_.panel(first_panel + p)[row];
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
  parallel_pieces(panels, kMostPanels, 1.0 * g_.rows() * out.size(), [&](Range group) {
    with_count<kMostPanels>(group.size(),
                            [&]<int Count>() { add_group<Count>(columns, group.begin, out); });
  });
  return out;
}

Vector PackedProduct::row_sum(std::span<const Index> rows) const {
  Vector sum(v_.panels() * kLanes);
  for (Index h = 0; h < v_.panels(); ++h) {
    Lanes even{}, odd{};
    for (const Index row : rows) even = std::exchange(odd, even + v_.panel(h)[row]);
    store(&sum[h * kLanes], even + odd);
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

void PackedMatrix::cross_blocks(std::span<const Index> columns, const ArrayView& v,
                                BlockVisitor visitor) const {
  const PackedProduct product(*this, v);
  const Range all{0, std::ssize(columns)};
  const double flops = (2.0 + v.cols()) * rows() * all.size();
  parallel_pieces(all, PackedProduct::kBlock, flops, [&](Range block) {
    visitor(block.begin, product.filled(columns.subspan(block.begin, block.size())));
    checkpoint();
  });
}

// Calls lie between 0 and 2, so centring afterwards cancels little.
Array2d PackedMatrix::cross(const Vector& center, const ArrayView& v) const {
  const Stage stage("multiplying");
  Array2d result = checked_array(cols(), v.cols());
  const Eigen::RowVectorXd sums = (1.0 * v).colwise().sum();
  cross_blocks(indices({0, cols()}), v, [&](Index first, const RowMajor& products) {
    const Index count = products.rows();
    result.middleRows(first, count) = products - center.segment(first, count).lazyProduct(sums);
    checkpoint(1.0 * count / cols());
  });
  return result;
}

void PackedMatrix::cross_observed(const ArrayView& v, ObservedVisitor visitor) const {
  const PackedProduct product(*this, v);
  parallel_pieces(
      {0, cols()}, PackedProduct::kBlock, (2.0 + v.cols()) * stored(), [&](Range block) {
        const RowMajor observed = product.observed(indices(block));
        parallel_pieces(
            block, 32, (2.0 * rows() + 100 * v.cols()) * block.size(), [&](Range piece) {
              ObservedColumn column;
              for (Index j = piece.begin; j < piece.end; ++j) {
                const CallCounts found = counts(j);
                column.mean = found.sum() / found.observed();
                column.squares = found.squares();
                column.missing.clear();
                if (found.missing > 0) missing_rows(j, column.missing);
                const bool flipped = variants_[j].flipped;
                const double file_mean = flipped ? 2 - column.mean : column.mean;
                column.products =
                    observed.row(j - block.begin).transpose() -
                    file_mean * (product.column_sums() - product.row_sum(column.missing));
                if (flipped) column.products *= -1;
                if (column.squares == 0) column.products.setZero();
                visitor(j, column);
              }
              checkpoint(1.0 * piece.size() / cols());
            });
      });
}

Array2d PackedMatrix::times(const Vector& center, const ArrayView& b) const {
  if (b.cols() != 1) return Matrix::times(center, b);
  const Range all{0, cols()};
  const Index length = std::max<Index>(64, ceil_div(cols(), 256));
  return parallel_sum(all.pieces(length), 8 * stored(), [&](Index block) {
    const Indices columns = indices(all.piece(block, length));
    Vector sum = Vector::Zero(rows());
    visit_dense_columns(columns, [&](Index c, const double* values) {
      sum.array() += (Vector::Map(values, rows()).array() - center[columns[c]]) * b(columns[c], 0);
      if (c % 256 == 0) checkpoint();
    });
    return sum;
  });
}

}  // namespace lsq
