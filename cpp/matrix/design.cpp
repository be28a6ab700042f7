#include "matrix/design.hpp"

#include <array>
#include <numeric>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr int kShiftSample = 9;

// Rows at evenly spaced quantiles of the cumulative weight.
std::array<Index, kShiftSample> sample_rows(Index rows, std::span<const double> weights) {
  const double total = weights.empty() ? rows : std::reduce(weights.begin(), weights.end());
  std::array<Index, kShiftSample> sample{};
  Index row = 0;
  double below = 0;
  for (int s = 0; s < kShiftSample; ++s) {
    const double quantile = total * (s + 0.5) / kShiftSample;
    if (weights.empty()) {
      row = static_cast<Index>(quantile);
    } else {
      while (row + 1 < rows && below + weights[row] < quantile) below += weights[row++];
    }
    sample[s] = row;
  }
  return sample;
}

}  // namespace

Design::Design(std::vector<const Matrix*> blocks, bool intercept)
    : blocks_(std::move(blocks)),
      intercept_(intercept),
      rows_(blocks_.at(0)->rows()),
      cols_(intercept) {
  for (const Matrix* block : blocks_) {
    if (block->rows() != rows_) throw std::invalid_argument("blocks differ in their rows");
    cols_ += block->cols();
  }
}

void Design::set_weights(std::span<const double> weights) {
  weights_ = weights;
  root_weights_ = weights.empty() ? nullptr
                                  : std::make_shared<const Vector>(Vector::NullaryExpr(
                                        rows_, [&](Index i) { return std::sqrt(weights[i]); }));
}

Design Design::transposed() const {
  Design result = *this;
  result.transposed_ = !transposed_;
  return result;
}

void Design::shift_to_data() {
  const auto sample = sample_rows(rows_, weights_);
  shift.setZero(cols_);
  Index column = intercept_;
  for (const Matrix* block : blocks_) {
    for (Index j = 0; j < block->cols(); ++j) {
      std::array<double, kShiftSample> values;
      for (int s = 0; s < kShiftSample; ++s) {
        values[s] = block->entry(sample[s], j);
        if (!std::isfinite(values[s])) throw NonFinite();
      }
      std::sort(values.begin(), values.end());
      shift[column++] = values[kShiftSample / 2];
    }
  }
}

void Design::copy_rectangle(Range rows, Range cols, const PanelMatrix& tile, Index first_row,
                            Index first_lane) const {
  if (transposed_) std::swap(rows, cols);
  const AxisTransform by_row{nullptr, root_weights_ ? root_weights_->data() + rows.begin : nullptr};
  const AxisTransform by_column{shift.size() ? shift.data() : nullptr,
                                scale.size() ? scale.data() : nullptr};
  const auto target_at = [&](Index column) {
    const Index offset = column - cols.begin;
    return transposed_
               ? TileTarget{&tile, first_row + offset, first_lane, by_column.from(column), by_row,
                            true}
               : TileTarget{&tile, first_row, first_lane + offset, by_row, by_column.from(column),
                            false};
  };
  if (intercept_ && cols.begin == 0) target_at(0).fill(rows.size(), 1, 1.0);
  Index start = intercept_;
  for (const Matrix* block : blocks_) {
    const Index begin = std::max(cols.begin, start),
                end = std::min(cols.end, start + block->cols());
    if (begin < end) block->copy_tile(rows, {begin - start, end - start}, target_at(begin));
    start += block->cols();
  }
}

void Design::copy_tile(Range rows, Range cols, const PanelMatrix& tile, Index first_row) const {
  if (cols.size() % kLanes != 0) {
    std::fill_n(tile.panel(cols.size() / kLanes) + first_row, rows.size(), Lanes{});
  }
  copy_rectangle(rows, cols, tile, first_row, 0);
}

void Design::copy_rows(Range rows, const PanelMatrix& tile) const {
  // Strips of 2 kB: long enough runs in a row-major source, and no cache line shared by two tasks.
  constexpr Index kStrip = 256;
  if (cols() % kLanes != 0) std::fill_n(tile.panel(cols() / kLanes), rows.size(), Lanes{});
  const Index strips = ceil_div(cols(), kStrip);
  const Index width = round_up(ceil_div(cols(), std::max<Index>(strips, 1)), kLanes);
  parallel_for(strips, 16.0 * rows.size() * cols(), [&](Index s) {
    const Range strip = Range{0, cols()}.piece(s, width);
    copy_rectangle(rows, strip, tile, 0, strip.begin);
  });
}

// More blocks balance more threads; each one costs a merge.
constexpr Index kMostBlocks = 128;

RowBlocks::RowBlocks(Index total, Index shortest) : rows(total) {
  Index blocks = 1;
  while (blocks < kMostBlocks && 2 * blocks * shortest <= rows) blocks *= 2;
  length = std::max<Index>(1, round_up(ceil_div(rows, blocks), 8));
}

}  // namespace lsq
