#include "scan/trait_gaps.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Of the trace of (Q'Q)⁻¹ on the remaining rows. The subtractions then cost three digits at most.
constexpr double kLargestTrace = 1e3;
// A difference of two means carries their rounding, so they may be this many deviations from zero.
constexpr double kFarthestMean = 1e4;
// A sum of squares that falls below this share of what it was subtracted from has lost digits.
constexpr double kSmallestShare = 1e-5;

// The rows of Sums::columns: the number of observed entries, then the fields of ObservedColumn.
enum : Index { kObserved, kMean, kUnit, kSquares, kProducts };

// Gauss–Jordan elimination in place: [A B; C D] becomes [A⁻¹ A⁻¹B; −CA⁻¹ D − CA⁻¹B], where A has
// this order and C is one row. The row below C is scratch. False at a pivot that is not positive.
bool eliminate(RowMajor& a, Index order) {
  const Index width = a.cols();
  double* const entries = a.data();
  double* const factors = entries + (order + 1) * width;
  const Lanes lanes = make_lanes([](int lane) { return lane; });
  for (Index p = 0; p < order; ++p) {
    double* const pivot = entries + p * width;
    if (!(pivot[p] > 0)) return false;
    const double inverse = 1 / pivot[p];
    for (Index k = 0; k <= order; ++k) factors[k] = -entries[k * width + p];
    factors[p] = 0;
    for (Index i = 0; i < width; i += kLanes) {
      const auto at_pivot = lanes == splat(p - i);
      const Lanes row = inverse * (at_pivot ? splat(1) : load(pivot + i));
      store(pivot + i, row);
      // With 1 more at the pivot, one subtraction also writes that column of the inverse.
      const Lanes subtracted = at_pivot ? row + 1 : row;
      double* target = entries + i;
      for (Index k = 0; k <= order; ++k, target += width)
        store(target, mul_add(splat(factors[k]), subtracted, load(target)));
    }
  }
  return true;
}

// The rows of Q in which a column is missing, and which lie in some gap.
class SharedRows {
 public:
  SharedRows(const Indices& missing, std::span<const std::uint64_t> lacking, const RowMajor& q)
      : gaps_(missing.size()),
        chosen_(missing.size()),
        rows_(std::ssize(missing), q.cols()),
        tile_(std::ssize(missing), q.cols()) {
    Index count = 0;
    for (const Index i : missing) {
      gaps_[count] = lacking[i];
      chosen_[count] = i;
      count += lacking[i] != 0;
    }
    gaps_.resize(count);
    for (Index h = 0; h < rows_.panels(); ++h) {
      for (Index k = 0; k < count; ++k) rows_.panel(h)[k] = load(&q(chosen_[k], h * kLanes));
    }
  }

  // Adds Q'Q, over those of one gap, to the corner of `target`.
  void add_gram(Index gap, Index rank, RowMajor& target) {
    Index count = 0;
    Index* chosen = chosen_.data();
    for (Index k = 0, size = std::ssize(gaps_); k < size; ++k) {
      chosen[count] = k;
      count += gaps_[k] >> gap & 1;
    }
    if (count == 0) return;
    for (Index h = 0; h < tile_.panels(); ++h) {
      for (Index k = 0; k < count; ++k) tile_.panel(h)[k] = rows_.panel(h)[chosen[k]];
    }
    for (Index top = 0; top < rank; top += kLanes) {
      for (Index h = 0; h < tile_.panels(); ++h) {
        const Block<1> block =
            panel_product<1>(tile_.panel(top / kLanes), tile_.panel(h), 0, count);
        for (Index i = top; i < std::min(top + kLanes, rank); ++i) {
          double* entries = &target(i, h * kLanes);
          store(entries, load(entries) + block.at[i - top][0]);
        }
      }
    }
  }

 private:
  std::vector<std::uint64_t> gaps_;  // a bit for each gap that holds the row
  Indices chosen_;
  PanelMatrix rows_, tile_;
};

}  // namespace

TraitGaps::TraitGaps(Index columns, const Array2d& basis, Index rank,
                     std::span<const TraitGap> gaps)
    : rank_(rank),
      gaps_(gaps),
      q_(RowMajor::Zero(basis.rows(), round_up(rank, kLanes))),
      lacking_(basis.rows()),
      sums_(gaps.size()) {
  q_.leftCols(rank) = basis.leftCols(rank);
  Index traits = 0;
  bool valid = std::ssize(gaps) <= kMostGaps;
  for (Index g = 0; valid && g < std::ssize(gaps); ++g) {
    const auto& [count, rows, x] = gaps[g];
    traits += count;
    valid = x ? x->rows() == std::ssize(rows) && x->cols() == columns : rows.empty();
    for (const Index i : rows) lacking_.at(i) |= std::uint64_t{1} << g;
  }
  if (!valid || rank + traits != basis.cols())
    throw std::invalid_argument("the gaps do not match the traits and the samples");
  parallel_for(std::ssize(gaps), 1.0 * columns * basis.size(),
               [&](Index g) { sums_[g] = sums_over(gaps[g], columns); });
}

TraitGaps::Sums TraitGaps::sums_over(const TraitGap& gap, Index columns) const {
  const Array2d q = q_(gap.rows, Eigen::seqN(0, rank_));
  Sums sums{q.transpose().lazyProduct(q), zero_array(kProducts + rank_, columns)};
  if (gap.rows.empty()) return sums;
  gap.x->cross_observed(q, [&](Index j, const ObservedColumn& column) {
    const Index observed = std::ssize(gap.rows) - std::ssize(column.missing);
    if (observed == 0) return;
    sums.columns.col(j) << 1.0 * observed, column.mean, column.unit, column.squares,
        column.products;
  });
  return sums;
}

void TraitGaps::visit(Index j, const ObservedColumn& column, const RowMajor& gram,
                      const Vector& squares,
                      FunctionRef<void(Index, const KeptColumn&)> use) const {
  const Index r = rank_;
  const double root_of_rows = 1 / q_(0, 0);
  RowMajor a;  // [Q d]'[Q d E] on the complete cases
  KeptColumn kept;
  for (const Sums& gap : sums_) {
    for (Index k = 0; k < gap.columns.rows(); k += 8) __builtin_prefetch(&gap.columns(k, j));
  }
  SharedRows shared(column.missing, lacking_, q_);
  Index first = 0;  // the first of a gap's traits
  for (Index g = 0; g < std::ssize(gaps_); first += gaps_[g++].traits) {
    const Sums& gap = sums_[g];
    const Index traits = gaps_[g].traits;
    const auto with_traits = gram.middleCols(r + first, traits);
    a.setZero(r + 2, round_up(r + 1 + traits, kLanes));
    a.topLeftCorner(r, r) = gram.leftCols(r) - gap.gram;
    a.block(0, r + 1, r, traits) = with_traits;
    a.row(r).segment(r + 1, traits) = column.products.segment(r + first, traits);

    // A row of the gap in which the column is missing has been subtracted twice.
    shared.add_gram(g, r, a);

    // The gap's sums are about its own mean, and in its own unit.
    const double* in_gap = &gap.columns(0, j);
    const auto observed = static_cast<Index>(in_gap[kObserved]);
    const double shift = observed > 0 ? (in_gap[kMean] - column.mean) * column.unit : 0;
    const double scale = in_gap[kSquares] > 0 ? column.unit / in_gap[kUnit] : 0;
    for (Index k = 0; k < r; ++k) {
      const double sum_of_q = (gram(0, k) - a(0, k)) * root_of_rows;
      a(k, r) = a(r, k) = column.products[k] - scale * in_gap[kProducts + k] - shift * sum_of_q;
    }
    a(r, r) = column.squares - scale * scale * in_gap[kSquares] - observed * shift * shift;

    kept.rows = q_.rows() - std::ssize(column.missing) - observed;
    const double sum = a(0, r) * root_of_rows;
    kept.mean = column.mean + sum / kept.rows / column.unit;
    kept.squares = a(r, r) - sum * sum / kept.rows;
    const double deviation = std::sqrt(kept.squares / kept.rows) / column.unit;
    if (!(kept.rows > 1 && kept.squares > kSmallestShare * column.squares &&
          std::abs(column.mean) < kFarthestMean * deviation)) {
      kept.mean = kept.squares = kNaN;
    }
    const bool solved =
        kept.squares > 0 && eliminate(a, r) && a.diagonal().head(r).sum() < kLargestTrace + r;
    ResidualProducts& residuals = kept.residuals;
    residuals.xx = solved ? a(r, r) : kNaN;
    residuals.xy = a.row(r).segment(r + 1, traits);
    residuals.yy = squares.segment(first, traits);
    residuals.yy -= with_traits.cwiseProduct(a.block(0, r + 1, r, traits)).colwise().sum();
    use(g, kept);
  }
}

}  // namespace lsq
