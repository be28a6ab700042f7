// Two-sided tail probabilities of Student's t, on the log scale, where they do not underflow.
//
// With x = df/(df + t²), the tail is the incomplete beta function I_x(df/2, ½). Both expansions
// that are used have only positive terms, so no digits cancel, however large df is.
#pragma once

#include "runtime/types.hpp"

namespace lsq {

// log P(|T| > |t|). `df` has one entry for all, or one for each t; infinity gives the normal tail.
// The result is NaN where t is NaN or df is not positive.
Vector log_t_tails(const Eigen::Ref<const Vector>& t, const Eigen::Ref<const Vector>& df);

}  // namespace lsq
