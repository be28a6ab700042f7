// Greedy selection of variants that are not in linkage disequilibrium: pruning and clumping.
//
// Two variants are linked if their squared correlation, over the samples that have both calls, is
// above `r2`. The columns of one chromosome must be consecutive. `Genotypes` is PackedMatrix or
// DosageMatrix.
#pragma once

#include "genotypes/dosages.hpp"

namespace lsq {

// The columns that stay, in order, once no two within `window` columns of each other are linked.
//
// A window slides along each chromosome. The variant that enters it meets those already there,
// oldest first, and of a linked pair the one with the lower `maf` goes; a tie keeps the earlier.
// Variants that do not vary go too.
template <typename Genotypes>
Counts prune(const Genotypes& g, const Counts& chromosomes, const Vector& maf, Index window,
             double r2);

// For each column, the first earlier lead within `window` of its position that it is linked to. A
// column that has none is a lead, and gets its own number. A NaN position is near everything.
template <typename Genotypes>
Counts clump(const Genotypes& g, const Counts& chromosomes, const Vector& positions, double window,
             double r2);

}  // namespace lsq
