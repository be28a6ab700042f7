// The random effects of a mixed model: b = Λu, with M = I + ΛZ'ZΛ.
//
// A term gives each level of a grouping the same few columns, and Λ repeats one small symmetric
// factor per term. Z'Z is formed once, as one small block for each pair of levels that meet in a
// row. Effects are numbered by term, then level, then column.
#pragma once

#include "mixed/sparse_cholesky.hpp"

namespace lsq {

// A view of the caller's arrays.
struct RandomTerm {
  std::span<const Index> groups;  // the level of each row
  Index levels;
  Eigen::Map<const Array2d> columns;  // weighted

  Index width() const { return columns.cols(); }
};

// One square matrix for each term, as wide as the term.
using PerTerm = std::vector<Array2d>;

class RandomEffects {
 public:
  // The terms with the most levels should come first.
  explicit RandomEffects(std::vector<RandomTerm> terms);

  const std::vector<RandomTerm>& terms() const { return terms_; }
  Index size() const { return offsets_.back(); }
  double flops() const { return cholesky_->flops(); }

  // Factors M for this Λ. Returns log |M|, or NaN if rounding leaves M indefinite.
  double factor(PerTerm factors);
  const PerTerm& factors() const { return factors_; }

  RowMajor solve(const RowMajor& v) const { return cholesky_->solve(v); }         // M⁻¹v
  RowMajor scaled(const RowMajor& v) const { return times_blocks(factors_, v); }  // Λv
  RowMajor gram_times(const RowMajor& v) const;                                   // Z'Zv
  RowMajor cross(const ArrayView& v) const;                                       // Z'v
  // Subtracts some rows of Zb from `target`, which holds those rows.
  void subtract_product(const RowMajor& b, Range rows, Eigen::Ref<Array2d> target) const;

  // body(term, its effects in some whole levels), in parallel. `cols` is the work per effect.
  void for_each_piece(Index cols, FunctionRef<void(Index, Range)> body) const;
  // Each level's rows of v, multiplied from the left by the block of its term.
  RowMajor times_blocks(const PerTerm& blocks, const RowMajor& v) const;
  // For each term, the sum over its levels of a_l b_l', where a_l holds that level's rows of a.
  PerTerm level_products(const RowMajor& a, const RowMajor& b) const;

  // For each term, the derivative of log |M| by its factor.
  PerTerm log_determinant_gradient();
  // The diagonal blocks of M⁻¹ for one term, one row per level.
  RowMajor inverse_blocks(Index term);
  // The blocks of Z'Z between two terms, first ≤ second. A row holds one block, by rows.
  const RowMajor& gram_blocks(Index first, Index second) const {
    return crossing(first, second).blocks;
  }

 private:
  // The part of Z'Z between two terms. Blocks are sorted by their level of the first.
  struct Crossing {
    Index first;
    Index second;
    Indices starts;  // of the blocks of each level of the first term
    Indices right;   // each block's level of the second term
    RowMajor blocks;
    Buffer<SparseCholesky::Place> places;  // of each entry of `blocks`
  };
  struct Piece {
    Index term;
    Range effects;
  };

  const Crossing& crossing(Index first, Index second) const;
  void fill(Crossing& crossing) const;
  // visit(index, row, column) for each entry of the blocks of some levels of the first term.
  template <typename Visit>
  void for_each_entry(const Crossing& crossing, Range levels, const Visit& visit) const;
  void require_inverse();

  std::vector<RandomTerm> terms_;
  Indices offsets_{0};  // of each term's effects
  std::vector<Piece> pieces_;
  std::vector<Crossing> crossings_;
  std::optional<SparseCholesky> cholesky_;
  PerTerm factors_;
  bool inverted_ = false;
};

}  // namespace lsq
