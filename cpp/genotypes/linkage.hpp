// Greedy selection of variants that are not in linkage disequilibrium: pruning and clumping.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

// Goes through the columns in order. A column is kept unless an earlier kept one of the same group,
// within `window` of its position, has a squared correlation above `r2` over the samples that both
// have called. A NaN position is near everything. Groups must be consecutive.
//
// Returns, for each column, itself if it is kept, and otherwise the column that displaced it: the
// first such with `first_wins`, and else the latest, which is found sooner.
Counts linkage_leaders(const PackedMatrix& g, const Counts& groups, const Vector& positions,
                       double window, double r2, bool first_wins);

}  // namespace lsq
