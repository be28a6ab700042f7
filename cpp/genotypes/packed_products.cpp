// G'V and G·B for packed genotypes, by the table lookups of lookup.hpp and byte_lookup.hpp.
#include "genotypes/byte_lookup.hpp"
#include "genotypes/lookup.hpp"
#include "genotypes/packing.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr Index kWordCalls = PackedMatrix::kWordCalls;
constexpr Index kLineWords = PackedMatrix::kLineWords;
constexpr Index kLineCalls = kLineWords * kWordCalls;

// Four calls a lookup repay their larger tables from 1,024 items on, if most of an entry is used.
bool suits_bytes(Index items, Index columns) {
  return items >= 1024 && 2 * columns > ByteSums::kColumns;
}

// The columns of factors in one task.
Index group_columns(Index items, Index columns) {
  return suits_bytes(items, columns) ? ByteSums::kColumns : kLookupColumns;
}

// Calls use(sums) with the quickest sums for a group of columns. `cut_for` is the number of items
// that `group_columns` was given.
template <typename Use>
void with_sums(Index cut_for, Index items, Index columns, const Use& use) {
  if (!suits_bytes(cut_for, columns)) return with_lookup_sums(items, columns, use);
  ByteSums sums(items);
  use(sums);
}

// The length of equal pieces that are at most `longest`.
Index even_length(Index total, Index longest) {
  return std::max<Index>(ceil_div(total, std::max<Index>(ceil_div(total, longest), 1)), 1);
}

// The lookups run over every sample of the file. Gathering a subset first costs about a cycle for
// 8 calls read or written, and saves (4 + columns)/16 cycles for each call that is not kept.
bool repays_gathering(const PackedMatrix& g, Index columns) {
  return !g.has_all_samples() &&
         (g.file_rows() - g.rows()) * (4 + columns) > 2 * (g.file_rows() + g.rows());
}

// Some columns of G'V over some words of the file, with no variant flipped. Missing calls are at
// `fills`, which has an entry for each variant, or none for 0.
void cross_words(const PackedMatrix& g, std::span<const Index> variants, const Vector& fills,
                 Range words, const PanelMatrix& v, Range cols, RowMajor& out) {
  const Index count = std::ssize(variants);
  // One cache line of each variant at a time, laid out by word.
  const Index stride = count | 8;
  const Buffer<std::uint64_t> lines(stride * kLineWords);
  static const BytePatterns kObserved = patterns_without_missing();
  with_sums(count, count, cols.size(), [&]<typename Sums>(Sums& sums) {
    for (Index w = words.begin; w < words.end; ++w) {
      if (w % kLineWords == 0) {
        g.copy_lines(variants, w, lines.data(), stride);
        visit_missing(g, lines.data(), stride, fills.size(), w, [&](Index c, Index row) {
          sums.add_call(c, fills[c], [&](int first) { return &v(row, cols.begin + first); });
        });
      }
      if (g.mask(w) == 0) continue;
      std::uint64_t* calls = &lines[w % kLineWords * stride];
      if constexpr (std::is_same_v<Sums, ByteSums>) {
        // A missing call adds what a call of 0 does, so it needs no entries of its own.
        for (Index c = 0; c < count; ++c) calls[c] |= (calls[c] & PackedMatrix::kLowBits) << 1;
        sums.expect(kObserved);
      }
      sums.add(
          calls, [](int) { return std::array{2.0, 0.0, 1.0, 0.0}; },
          [&](int k, int first) {
            const Index row = g.view_row(w * kWordCalls + k);
            return row < 0 ? nullptr : &v(row, cols.begin + first);
          });
    }
    for (Index c = 0; c < count; ++c) {
      for (Index k = 0; k < cols.size(); ++k) out(c, cols.begin + k) = sums(c, k);
    }
  });
  checkpoint();
}

// Tasks are groups of columns of V, within runs of 4,096 samples.
RowMajor cross_unflipped(const PackedMatrix& g, std::span<const Index> variants,
                         const Vector& fills, const PanelMatrix& v) {
  const Range words{0, g.words()};
  const Index length = v.cols() > 8 * kLookupColumns ? words.size() + 1 : 16 * kLineWords;
  const double flops = (2.0 + v.cols()) * g.file_rows() * variants.size();
  return parallel_sum(words.pieces(length), flops, [&](Index run) {
    RowMajor out(std::ssize(variants), v.cols());
    const Index width = group_columns(std::ssize(variants), v.cols());
    parallel_pieces({0, v.cols()}, width, flops, [&](Range cols) {
      cross_words(g, variants, fills, words.piece(run, length), v, cols, out);
    });
    return out;
  });
}

// Some columns of (G − center)B for the samples in some whole cache lines of the file. `center` and
// `b` are indexed from `offset` on.
void times_lines(const PackedMatrix& g, Range variants, Range lines, const Vector& center,
                 const PanelMatrix& b, Index offset, Range cols, Array2d& out) {
  const Buffer<std::uint64_t> words(lines.size() * kLineCalls);
  with_sums(g.file_rows(), words.size(), cols.size(), [&](auto& sums) {
    for (Index piece = 0; piece < variants.pieces(kWordCalls); ++piece) {
      const Range own = variants.piece(piece, kWordCalls);
      for (Index line = lines.begin; line < lines.end; ++line)
        g.transpose_line(own, line * kLineWords, &words[(line - lines.begin) * kLineCalls]);
      const auto values = [&](int k) {
        std::array<double, 4> by_code = g.variant(own.begin + k).values();
        for (double& value : by_code) value -= center[offset + own.begin + k];
        return by_code;
      };
      sums.add(words.data(), values, [&](int k, int first) {
        return k < own.size() ? &b(offset + own.begin + k, cols.begin + first) : nullptr;
      });
      if (piece % 64 == 63) checkpoint();
    }
    for (Index at = 0; at < words.size(); ++at) {
      const Index row = g.view_row(lines.begin * kLineCalls + PackedMatrix::transposed_sample(at));
      for (Index k = 0; row >= 0 && k < cols.size(); ++k) out(row, cols.begin + k) = sums(at, k);
    }
  });
}

// The cache lines of each variant in one task of G·B. The tables of bytes need more samples to
// repay.
Index band_lines(Index samples, Index columns) {
  return suits_bytes(samples, columns) ? even_length(ceil_div(samples, kLineCalls), 16) : 8;
}

// Tasks are groups of columns of B, within bands of samples.
Array2d times_variants(const PackedMatrix& g, Range variants, const Vector& center,
                       const PanelMatrix& b, Index offset) {
  Array2d out = checked_array(g.rows(), b.cols());
  const Range lines{0, ceil_div(g.words(), kLineWords)};
  const Range cols{0, b.cols()};
  const Index width = group_columns(g.file_rows(), b.cols());
  const Index groups = cols.pieces(width);
  const Index band = band_lines(g.file_rows(), b.cols());
  const double flops = (2.0 + b.cols()) * g.file_rows() * variants.size();
  parallel_for(lines.pieces(band) * groups, flops, [&](Index task) {
    times_lines(g, variants, lines.piece(task / groups, band), center, b, offset,
                cols.piece(task % groups, width), out);
  });
  return out;
}

// G'V for one V and any block of variants.
class PackedProduct {
 public:
  // Enough variants in one call to repay building the tables.
  static constexpr Index kBlock = 512;

  PackedProduct(const PackedMatrix& g, const ArrayView& v);

  // One row per variant, with missing calls at their fill.
  RowMajor filled(std::span<const Index> columns) const;
  // As if no variant were flipped, with `fills` as in `cross_words`. `g` is the matrix, or a
  // gathered part of it.
  RowMajor unflipped(const PackedMatrix& g, std::span<const Index> columns,
                     const Vector& fills) const;

  // The sum of the given rows of V.
  Vector row_sum(std::span<const Index> rows) const;
  const Vector& column_sums() const { return column_sums_; }

 private:
  const PackedMatrix& g_;
  PanelMatrix v_;
  Vector column_sums_;
};

PackedProduct::PackedProduct(const PackedMatrix& g, const ArrayView& v)
    : g_(g), v_(PanelMatrix::from(v)), column_sums_(v.cols()) {
  parallel_pieces({0, v.cols()}, 16, 8.0 * v.size(), [&](Range cols) {
    // Eigen would sum the columns themselves in an order that depends on their address.
    for (Index c = cols.begin; c < cols.end; ++c) column_sums_[c] = (1.0 * v.col(c)).sum();
  });
}

RowMajor PackedProduct::unflipped(const PackedMatrix& g, std::span<const Index> columns,
                                  const Vector& fills) const {
  if (!repays_gathering(g, v_.cols())) return cross_unflipped(g, columns, fills, v_);
  const GatheredCalls gathered(g, columns);
  return cross_unflipped(gathered.matrix(), indices({0, std::ssize(columns)}), fills, v_);
}

Vector PackedProduct::row_sum(std::span<const Index> rows) const {
  Vector sum(v_.panels() * kLanes);
  for (Index h = 0; h < v_.panels(); ++h) {
    Lanes even{}, odd{};
    for (const Index row : rows) even = std::exchange(odd, even + v_.panel(h)[row]);
    store(&sum[h * kLanes], even + odd);
  }
  return sum.head(v_.cols());
}

RowMajor PackedProduct::filled(std::span<const Index> columns) const {
  Vector fills(columns.size());
  bool incomplete = false;
  for (Index c = 0; c < fills.size(); ++c) {
    const PackedMatrix::Variant& variant = g_.variant(columns[c]);
    fills[c] = variant.flipped ? 2 - variant.fill : variant.fill;
    incomplete |= variant.may_have_missing;
  }
  RowMajor out = unflipped(g_, columns, incomplete ? fills : Vector());
  for (Index c = 0; c < out.rows(); ++c) {
    if (g_.variant(columns[c]).flipped) out.row(c) = 2 * column_sums_.transpose() - out.row(c);
  }
  return out;
}

}  // namespace

void PackedMatrix::cross_blocks(std::span<const Index> columns, const ArrayView& v,
                                BlockVisitor visitor) const {
  const PackedProduct product(*this, v);
  const Range all{0, std::ssize(columns)};
  const double flops = (2.0 + v.cols()) * rows() * all.size();
  const Index length =
      suits_bytes(all.size(), v.cols()) ? even_length(all.size(), 2048) : PackedProduct::kBlock;
  parallel_pieces(all, length, flops, [&](Range block) {
    visitor(block.begin, product.filled(columns.subspan(block.begin, block.size())));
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
  // The variants of a block, which are those of `g` from `first` on.
  const auto visit = [&](Range block, const PackedMatrix& g, Index first) {
    const RowMajor observed = product.unflipped(g, indices({first, first + block.size()}), {});
    parallel_pieces(
        {0, block.size()}, 32, (2.0 + v.cols()) * rows() * block.size(), [&](Range own) {
          ObservedColumn column;
          for (Index c = own.begin; c < own.end; ++c) {
            const CallCounts found = g.counts(first + c);
            column.mean = found.sum() / found.observed();
            column.squares = found.squares();
            column.missing.clear();
            if (found.missing > 0) g.missing_rows(first + c, column.missing);
            const bool flipped = g.variant(first + c).flipped;
            const double file_mean = flipped ? 2 - column.mean : column.mean;
            column.products = observed.row(c).transpose() -
                              file_mean * (product.column_sums() - product.row_sum(column.missing));
            if (flipped) column.products *= -1;
            if (column.squares == 0) column.products.setZero();
            visitor(block.begin + c, column);
          }
          checkpoint(1.0 * own.size() / cols());
        });
  };
  const double flops = (2.0 + v.cols()) * stored();
  parallel_pieces({0, cols()}, PackedProduct::kBlock, flops, [&](Range block) {
    if (!repays_gathering(*this, v.cols())) return visit(block, *this, block.begin);
    visit(block, GatheredCalls(*this, indices(block)).matrix(), 0);
  });
}

// Where the samples and the columns of B give fewer than 256 tasks, blocks of at least 512 variants
// are summed apart. A gathered block has at most 8,192.
Array2d PackedMatrix::times(const Vector& center, const ArrayView& b) const {
  if (rows() == 0 || b.size() == 0) return Array2d::Zero(rows(), b.cols());
  const Stage stage("multiplying");
  const PanelMatrix factors = PanelMatrix::from(b);
  const bool gather = repays_gathering(*this, b.cols());
  const Index samples = gather ? rows() : file_rows_;
  const Index bands = ceil_div(samples, band_lines(samples, b.cols()) * kLineCalls);
  const Index groups = ceil_div(b.cols(), group_columns(samples, b.cols()));
  const Index blocks = ceil_div(256, bands * groups);
  const Index least = suits_bytes(samples, b.cols()) ? 1024 : 512;
  const Index length = std::min(round_up(ceil_div(cols(), blocks), least), gather ? 8192 : cols());
  const Range all{0, cols()};
  return parallel_sum(all.pieces(length), (2.0 + b.cols()) * stored(), [&](Index block) {
    const Range own = all.piece(block, length);
    Array2d sums = gather ? times_variants(GatheredCalls(*this, indices(own)).matrix(),
                                           {0, own.size()}, center, factors, own.begin)
                          : times_variants(*this, own, center, factors, 0);
    checkpoint(1.0 * own.size() / cols());
    return sums;
  });
}

}  // namespace lsq
