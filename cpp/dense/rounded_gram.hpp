// The cross-product of a matrix whose entries are rounded to 16-bit integers, for an iteration that
// corrects its answer in float64.
//
// Each column of each tile has its own unit, and the products are exact. So the result is the Gram
// matrix of A + E, where each column of E is about 1e-4 of that of A. Errors in a solution then
// grow with the condition number of A, and not with its square.
#pragma once

#include "dense/gram.hpp"
#include "dense/read_ahead.hpp"
#include "matrix/design.hpp"
#include "runtime/integer_lanes.hpp"

namespace lsq {

// x86 multiplies four times as many such integers as doubles in an instruction. NEON gains nothing.
#if defined(__SSE2__)
inline constexpr bool kRoundingPays = true;
#else
inline constexpr bool kRoundingPays = false;
#endif

// The Gram matrix of the rounded rows, and sums that are not rounded.
struct RoundedGram {
  Gram products;
  Vector sums;     // Σ w x, padded to whole vectors
  Vector squares;  // Σ w x², likewise

  explicit RoundedGram(Index cols);
  void merge(const RoundedGram& other);
};

class RoundedTile {
 public:
  RoundedTile(Index most_rows, Index cols);

  // Rounds the first rows of `tile`, times their √w, to the columns `cols`, which start at an even
  // panel. Adds to the sums and squares of those columns.
  void set(const PanelMatrix& tile, std::span<const double> root_weights, Range cols,
           RoundedGram& total);
  // The same for weights of 1.
  void set(const PanelMatrix& tile, Index rows, Range cols, RoundedGram& total);
  // Adds the cross-product of the `rows` rows that were set.
  void add_products(Index rows, const Gram& products, ReadAhead next_tile = {}) const;

 private:
  // A vector holds two rows of two panels. Its 32-bit lanes take the panels in turn, and each lane
  // has both rows of one column.
  ShortLanes* strip(Index index) const { return entries_.data() + index * stride_; }

  template <typename Roots>
  void round(const PanelMatrix& tile, Index rows, Roots root, Range cols, RoundedGram& total);
  template <int Count, bool Vnni>
  void add_block(Index rows, Index panel, Index first_strip, const Gram& products,
                 ReadAhead& next_tile) const;

  Index strips_;
  Index stride_;
  Buffer<ShortLanes> entries_;
  Buffer<Lanes> units_;  // of each panel
};

// An entry that is not finite, or whose square is not, leaves NaN or infinity in the result.
RoundedGram rounded_gram(const Design& design);

}  // namespace lsq
