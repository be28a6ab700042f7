// G'V and G·B for packed genotypes, by the table lookups of lookup.hpp.
#include "genotypes/lookup.hpp"
#include "genotypes/packing.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr Index kWordCalls = PackedMatrix::kWordCalls;
constexpr Index kLineWords = PackedMatrix::kLineWords;
constexpr Index kLineCalls = kLineWords * kWordCalls;

// The lookups run over every sample of the file. Gathering a subset first costs about 2 cycles for
// each call that is kept, and saves (4 + columns)/16 cycles for each that is not.
bool repays_gathering(const PackedMatrix& g, Index columns) {
  return !g.has_all_samples() && (g.file_rows() - g.rows()) * (4 + columns) > 32 * g.rows();
}

// Some columns of G'V over some words of the file, with missing calls as 0 and no variant flipped.
void cross_words(const PackedMatrix& g, std::span<const Index> variants, Range words,
                 const PanelMatrix& v, Range cols, RowMajor& out) {
  const Index count = std::ssize(variants);
  // One cache line of each variant at a time, laid out by word.
  const Index stride = count | 8;
  const Buffer<std::uint64_t> lines(stride * kLineWords);
  with_lookup_sums(count, cols.size(), [&](auto& sums) {
    for (Index w = words.begin; w < words.end; ++w) {
      if (w % kLineWords == 0) g.copy_lines(variants, w, lines.data(), stride);
      if (g.mask(w) == 0) continue;
      sums.add(
          &lines[w % kLineWords * stride], [](int) { return std::array{2.0, 0.0, 1.0, 0.0}; },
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

// Tasks are groups of columns of V, within runs of at least 16,384 samples.
RowMajor cross_unflipped(const PackedMatrix& g, std::span<const Index> variants,
                         const PanelMatrix& v) {
  const Range words{0, g.words()};
  const Index length = v.cols() > 8 * kLookupColumns ? words.size() + 1 : 64 * kLineWords;
  const double flops = (2.0 + v.cols()) * g.file_rows() * variants.size();
  return parallel_sum(words.pieces(length), flops, [&](Index run) {
    RowMajor out(std::ssize(variants), v.cols());
    parallel_pieces({0, v.cols()}, kLookupColumns, flops, [&](Range cols) {
      cross_words(g, variants, words.piece(run, length), v, cols, out);
    });
    return out;
  });
}

// Some columns of (G − center)B for the samples in some whole cache lines of the file. `center` and
// `b` are indexed from `offset` on.
void times_lines(const PackedMatrix& g, Range variants, Range lines, const Vector& center,
                 const PanelMatrix& b, Index offset, Range cols, Array2d& out) {
  const Buffer<std::uint64_t> words(lines.size() * kLineCalls);
  with_lookup_sums(words.size(), cols.size(), [&](auto& sums) {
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

// The cache lines of each variant in one task of G·B. Short sums leave space for more samples.
Index band_lines(Index columns) { return columns <= 4 ? 8 : 4; }

// Tasks are groups of columns of B, within bands of samples.
Array2d times_variants(const PackedMatrix& g, Range variants, const Vector& center,
                       const PanelMatrix& b, Index offset) {
  Array2d out = checked_array(g.rows(), b.cols());
  const Range lines{0, ceil_div(g.words(), kLineWords)};
  const Range cols{0, b.cols()};
  const Index groups = cols.pieces(kLookupColumns);
  const Index band = band_lines(b.cols());
  const double flops = (2.0 + b.cols()) * g.file_rows() * variants.size();
  parallel_for(lines.pieces(band) * groups, flops, [&](Index task) {
    times_lines(g, variants, lines.piece(task / groups, band), center, b, offset,
                cols.piece(task % groups, kLookupColumns), out);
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
  // The sums over the observed calls alone, as if no variant were flipped.
  RowMajor observed(std::span<const Index> columns) const;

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

RowMajor PackedProduct::observed(std::span<const Index> columns) const {
  if (!repays_gathering(g_, v_.cols())) return cross_unflipped(g_, columns, v_);
  const GatheredCalls gathered(g_, columns);
  return cross_unflipped(gathered.matrix(), indices({0, std::ssize(columns)}), v_);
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
  RowMajor out = observed(columns);
  parallel_pieces({0, out.rows()}, 64, 1.0 * g_.rows() * out.rows(), [&](Range piece) {
    Indices missing;
    for (Index c = piece.begin; c < piece.end; ++c) {
      const PackedMatrix::Variant& variant = g_.variant(columns[c]);
      if (variant.flipped) out.row(c) = 2 * column_sums_.transpose() - out.row(c);
      g_.missing_rows(columns[c], missing);
      if (missing.empty()) continue;
      const double counted_as = variant.flipped ? 2 : 0;
      out.row(c) += (variant.fill - counted_as) * row_sum(missing).transpose();
    }
  });
  return out;
}

}  // namespace

void PackedMatrix::cross_blocks(std::span<const Index> columns, const ArrayView& v,
                                BlockVisitor visitor) const {
  const PackedProduct product(*this, v);
  const Range all{0, std::ssize(columns)};
  const double flops = (2.0 + v.cols()) * rows() * all.size();
  parallel_pieces(all, PackedProduct::kBlock, flops, [&](Range block) {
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
  const auto visit = [&](Index j, const auto& observed, ObservedColumn& column) {
    const CallCounts found = counts(j);
    column.mean = found.sum() / found.observed();
    column.squares = found.squares();
    column.missing.clear();
    if (found.missing > 0) missing_rows(j, column.missing);
    const bool flipped = variants_[j].flipped;
    const double file_mean = flipped ? 2 - column.mean : column.mean;
    column.products =
        observed - file_mean * (product.column_sums() - product.row_sum(column.missing));
    if (flipped) column.products *= -1;
    if (column.squares == 0) column.products.setZero();
    visitor(j, column);
  };
  const double flops = (2.0 + v.cols()) * stored();
  parallel_pieces({0, cols()}, PackedProduct::kBlock, flops, [&](Range block) {
    const RowMajor observed = product.observed(indices(block));
    parallel_pieces(block, 32, flops * block.size() / cols(), [&](Range piece) {
      ObservedColumn column;
      for (Index j = piece.begin; j < piece.end; ++j)
        visit(j, observed.row(j - block.begin).transpose(), column);
      checkpoint(1.0 * piece.size() / cols());
    });
  });
}

// Where the samples and the columns of B give fewer than 256 tasks, blocks of at least 512 variants
// are summed apart. A gathered block has at most 8,192.
Array2d PackedMatrix::times(const Vector& center, const ArrayView& b) const {
  if (rows() == 0 || b.size() == 0) return Array2d::Zero(rows(), b.cols());
  const Stage stage("multiplying");
  const PanelMatrix factors = PanelMatrix::from(b);
  const bool gather = repays_gathering(*this, b.cols());
  const Index bands = ceil_div(gather ? rows() : file_rows_, band_lines(b.cols()) * kLineCalls);
  const Index blocks = ceil_div(256, bands * ceil_div(b.cols(), kLookupColumns));
  const Index length = std::min(round_up(ceil_div(cols(), blocks), 512), gather ? 8192 : cols());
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
