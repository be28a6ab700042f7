// Heterozygosity by sample, and the pairs of samples that are close relatives.
//
// Over the variants at which two samples both have a call, let D be the sum of their squared
// differences, and H the smaller of their numbers of heterozygous calls. The KING-robust kinship
// (Manichaikul and others 2010, equation 11) is 1/2 − D/(4H). It needs no allele frequencies.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

// Per sample, in three columns: its heterozygous calls, its missing calls, and the sum of the
// variants' `weights` over those missing calls.
Array2d tally_samples(const PackedMatrix& g, const Vector& weights);

struct RelatedPairs {
  Counts first, second;  // rows, with first < second
  Counts shared;         // variants at which both have a call
  Counts opposite;       // of those, the ones at which they have no allele in common
  Vector kinship;
};

// The pairs whose kinship is above `threshold`, in an order that depends on the shape alone. It
// holds three bits a call, and nothing for the other pairs. A pair with H = 0 has no kinship.
RelatedPairs related_pairs(const PackedMatrix& g, double threshold);

}  // namespace lsq
