// Call counts and the exact Hardy–Weinberg test.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

using CountTable = Eigen::Matrix<Index, Eigen::Dynamic, 4>;

// Per variant: the samples with 0, 1 and 2 copies, and with no call.
CountTable count_calls(const PackedMatrix& g);

// Per sample: the variants with no call.
Counts count_missing_by_sample(const PackedMatrix& g);

// The probability, given the allele counts, of a heterozygote count no more likely than the one
// observed (Wigginton, Cutler and Abecasis 2005).
Vector hardy_weinberg(const CountTable& counts);

}  // namespace lsq
