// A block-diagonal stand-in for the Gram matrix of a packed working set.
//
// Variants are strongly correlated only with their neighbours. So the set is put in the order of
// X, and cut into short blocks where the correlations across the cut are weakest. They are taken
// over all rows and without weights, so they stay valid when the weights change.
#pragma once

#include "lasso/working_set.hpp"

namespace lsq {

class LinkageBlocks {
 public:
  explicit LinkageBlocks(const WorkingSet& set) : set_(set) {}

  // After columns have joined or left the set.
  void match_set();

  // The lasso's solution if the blocks were the Gram matrix. `products` is Z'(y − Zb).
  Vector solve(Penalty penalty, const Vector& b, const Vector& products) const;

 private:
  // The most columns in a block. Each new column costs twice as many products.
  static constexpr int kLongest = 12;

  void match_band(const Indices& columns);
  void cut();
  // Of the columns at two positions, which are under kLongest apart.
  double correlation(Index earlier, Index later) const;
  void solve_block(Range block, Penalty penalty, const Vector& products, Vector& b) const;

  const WorkingSet& set_;
  Indices columns_;  // of X, in rising order
  Indices slots_;    // of those columns
  // Entry (d, i) is the product of the columns at positions i and i − d.
  Eigen::Matrix<double, kLongest, Eigen::Dynamic> band_;
  std::vector<Range> blocks_;
};

}  // namespace lsq
