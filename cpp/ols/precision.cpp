#include "ols/precision.hpp"

#include <bit>
#include <cstdint>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// From here on, float32 rounds every number to a whole one.
constexpr double kFirstRoundedWhole = 1 << 23;
// The bits of a float64 beyond its first 16 significant ones.
constexpr std::uint64_t kLowBits = (std::uint64_t{1} << (53 - 16)) - 1;
// A tile of this shape stays in the second-level cache.
constexpr Index kHeight = 256, kWidth = 64;

bool is_short(double value) { return (std::bit_cast<std::uint64_t>(value) & kLowBits) == 0; }

bool looks_exact(double value) {
  return is_short(value) || (std::abs(value) < kFirstRoundedWhole && value == std::trunc(value));
}

// For each column of a panel, the bits that are set in any of its rows.
using Bits = std::uint64_t __attribute__((vector_size(sizeof(Lanes))));
Bits union_of_bits(const Lanes* panel, Index rows) {
  Bits bits{};
  for (Index i = 0; i < rows; ++i) bits |= std::bit_cast<Bits>(panel[i]);
  return bits;
}

bool looks_exact(const PanelMatrix& tile, Index rows, Index column) {
  for (Index i = 0; i < rows; ++i) {
    if (!looks_exact(tile(i, column))) return false;
  }
  return true;
}

}  // namespace

Vector observed_precision(const Design& design, Vector precision) {
  if (!(precision.array() >= kSingleEpsilon).any()) return precision;
  const Design raw(design.blocks(), design.intercept());
  const Range all_rows{0, raw.rows()}, all_columns{0, raw.cols()};
  std::vector<std::atomic<bool>> exact(raw.cols());
  for (Index j = 0; j < raw.cols(); ++j) exact[j] = precision[j] >= kSingleEpsilon;

  // A rounded column shows itself in its first rows, so only exact ones are read to the end.
  parallel_pieces(all_rows, 16 * kHeight, 8.0 * raw.rows() * raw.cols(), [&](Range task) {
    const PanelMatrix tile(kHeight, kWidth);
    for (Index t = 0; t < task.pieces(kHeight); ++t) {
      const Range rows = task.piece(t, kHeight);
      for (Index piece = 0; piece < all_columns.pieces(kWidth); ++piece) {
        Range columns = all_columns.piece(piece, kWidth);
        while (columns.size() > 0 && !exact[columns.begin]) ++columns.begin;
        while (columns.size() > 0 && !exact[columns.end - 1]) --columns.end;
        if (columns.size() == 0) continue;
        raw.copy_tile(rows, columns, tile);
        Bits bits{};
        for (Index c = 0; c < columns.size(); ++c) {
          if (c % kLanes == 0) bits = union_of_bits(tile.panel(c / kLanes), rows.size());
          if ((bits[c % kLanes] & kLowBits) == 0 || !exact[columns.begin + c]) continue;
          if (!looks_exact(tile, rows.size(), c)) exact[columns.begin + c] = false;
        }
      }
    }
    checkpoint();
  });
  for (Index j = 0; j < raw.cols(); ++j) {
    if (exact[j]) precision[j] = kEpsilon;
  }
  return precision;
}

}  // namespace lsq
