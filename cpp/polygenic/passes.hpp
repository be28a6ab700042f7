// Passes over the variants of the whole-genome model y = Qa + Zβ + ε, for many columns at once.
//
// Z holds the standardised calls, and Q an orthonormal basis of the intercept and the covariates.
// A pass reads each block of variants once, so the file need not fit in memory. Every variant
// belongs to a group (a chromosome), and each column may leave one group out.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

using SingleRows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

struct StandardizedCalls {
  const PackedMatrix& calls;  // filled with their means
  Vector scale;
  Counts group;
};

// Z'V, where each column of V sums to zero.
Array2d standardized_cross(const StandardizedCalls& z, const ArrayView& v);

// ZZ'V, where column k of V sums to zero, and its Z lacks the group left_out[k].
Array2d kinship_times(const StandardizedCalls& z, const ArrayView& v, const Counts& left_out);

// Each effect is N(0, large · noise) with the probability `share`, and otherwise
// N(0, small · noise), where `noise` is the variance of ε.
struct EffectPrior {
  double share;
  double large;
  double small;
  double noise;
  // The share of a variant's information that the uncertainty of all the other effects leaves.
  double efficiency;
  Index left_out;
};

// The variants whose effects are updated together.
inline constexpr Index kSweepBlock = 256;

// One pass of coordinate variational Bayes, with a prior for each column. It updates the effects in
// place, and returns the new residuals, from which Q is yet to be projected out.
//
// `residuals` are orthogonal to Q, and `loadings` is Z'Q. Row j of `grams`, times `gram_scale`,
// holds the products of variant j with those of its block, after Q is projected out; an
// approximation only slows the convergence. Each block takes one product with the residuals, sweeps
// on its Gram matrix, and one update of the residuals.
Array2d variational_pass(const StandardizedCalls& z, const ArrayView& loadings,
                         const Eigen::Ref<const SingleRows>& grams, float gram_scale,
                         const std::vector<EffectPrior>& priors, const ArrayView& residuals,
                         Eigen::Ref<Eigen::MatrixXf> effects);

}  // namespace lsq
