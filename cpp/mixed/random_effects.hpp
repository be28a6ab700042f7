// The random effects of a mixed model: b = Λu, with M = I + Λ'Z'ZΛ.
//
// A term gives each level of a grouping the same few columns, and Λ repeats one small factor per
// term. Z'Z is formed once, as one small block for each pair of levels that meet in a row. After
// that, nothing here reads the data. Effects are numbered by term, then level, then column.
#pragma once

#include "mixed/sparse_cholesky.hpp"

namespace lsq {

struct RandomTerm {
  Counts groups;  // the level of each row
  Index levels;
  Array2d columns;  // weighted
};

class RandomEffects {
 public:
  // The terms with the most levels should come first.
  explicit RandomEffects(const std::vector<RandomTerm>& terms);

  // Factors M for these relative factors, and returns log |M|.
  double factor(std::vector<Array2d> factors);

  RowMajor solve(const RowMajor& v) const { return cholesky_->solve(v); }  // M⁻¹v
  RowMajor scaled(const RowMajor& v, bool transposed) const;               // Λv or Λ'v
  RowMajor gram_times(const RowMajor& v) const;                            // Z'Z v

  // For each term, the derivative of log |M| by its factor.
  std::vector<Array2d> log_determinant_gradient();
  // The diagonal blocks of M⁻¹ for one term, one row per level.
  RowMajor inverse_blocks(Index term);

 private:
  // The blocks of Z'Z between two terms, first ≤ second, each stored by rows.
  struct Crossing {
    Index first;
    Index second;
    std::vector<std::pair<std::int32_t, std::int32_t>> levels;
    std::vector<double> values;
    std::vector<SparseCholesky::Place> places;
  };

  static Crossing cross(const std::vector<RandomTerm>& terms, Index first, Index second);
  // visit(row, column) for every entry of every block, in storage order.
  template <typename Visit>
  void for_each_entry(const Crossing& crossing, const Visit& visit) const;
  void require_inverse();

  Indices widths_;
  Indices offsets_{0};
  std::vector<Crossing> crossings_;
  std::optional<SparseCholesky> cholesky_;
  std::vector<Array2d> factors_;
  bool inverted_ = false;
};

}  // namespace lsq
