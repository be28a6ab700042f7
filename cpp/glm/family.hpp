// The binomial and Poisson families with their canonical links, for whole vectors of rows.
//
// Both satisfy V(η + Δ) ≤ V(η) exp|Δ|, where V = dμ/dη is the variance. That bounds the deviance
// after any step without evaluating it.
#pragma once

#include <string_view>

#include "runtime/types.hpp"

namespace lsq {

enum class Family { kBinomial, kPoisson };

inline Family family_named(std::string_view name) {
  if (name != "binomial" && name != "poisson") throw std::invalid_argument("unknown family");
  return name == "binomial" ? Family::kBinomial : Family::kPoisson;
}

using RowValues = Eigen::Ref<const Vector>;

// Sets `residual` to y − μ and `variance` to V, both with all their digits when μ is near a bound.
void evaluate_rows(Family family, RowValues y, RowValues eta, Eigen::Ref<Vector> residual,
                   Eigen::Ref<Vector> variance);

// The deviance of the means y − `residual`, taken as data, from the model η. It is the rows' part
// of the duality gap, and is infinite if one of those means is out of range.
double divergence(Family family, RowValues y, RowValues eta, RowValues residual, RowValues weights);

}  // namespace lsq
