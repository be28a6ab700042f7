// The sums of a linear scan for traits that lack some of its rows: their gaps.
//
// Q is orthonormal over all the rows, and each unit residual in E is 0 in its own gap, so one pass
// gives a column's products with every trait. What a gap adds to its products with Q is found by a
// pass over those few rows, and subtracted. The fit is then that of the complete cases, exactly.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

// Some consecutive columns of E, and the rows that they lack.
struct TraitGap {
  Index traits;
  Indices rows;
  const Matrix* x;  // X at those rows, in that order, or null if there are none
};

// Of a column x and each trait y, once the covariates of their complete cases are taken out.
struct ResidualProducts {
  double xx = kNaN;  // NaN if the covariates are too near to collinear there
  Vector xy, yy;
};

// A column among the samples of one gap's traits.
struct KeptColumn {
  Index rows;
  double mean;     // this and `squares` are NaN if the subtraction would cost digits
  double squares;  // about that mean, in the column's unit
  ResidualProducts residuals;
};

class TraitGaps {
 public:
  static constexpr Index kMostGaps = 64;  // the bits of a word

  // Passes over the gaps. `basis` is [Q E], and the first column of Q is constant.
  TraitGaps(Index columns, const Array2d& basis, Index rank, std::span<const TraitGap> gaps);

  // Calls use(gap, kept) for each gap. `gram` is Q'[Q E] and `squares` the diagonal of E'E, over
  // the rows in which the column is not missing.
  void visit(Index j, const ObservedColumn& column, const RowMajor& gram, const Vector& squares,
             FunctionRef<void(Index, const KeptColumn&)> use) const;

 private:
  // For the rows of one gap.
  struct Sums {
    RowMajor gram;    // Q'Q
    Array2d columns;  // for each column of X, what `cross_observed` found
  };

  Sums sums_over(const TraitGap& gap, Index columns) const;

  Index rank_;
  std::span<const TraitGap> gaps_;
  RowMajor q_;                          // with zeros up to whole vectors
  std::vector<std::uint64_t> lacking_;  // for each row, a bit for each gap that holds it
  std::vector<Sums> sums_;
};

}  // namespace lsq
