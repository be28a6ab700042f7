// `lstsq` for many small problems of one shape, each in one lane of a vector.
//
// Every step is masked by lane, so a member's bits depend on neither its neighbours nor its place.
#pragma once

#include <cstdint>

#include "runtime/types.hpp"

namespace lsq {

// Matrices in someone else's memory. Strides count elements and may be zero or negative.
struct Stack {
  const void* data;
  bool is_float32;
  Index count, rows, cols;
  Index member_stride, row_stride, col_stride;
};

// Row-major arrays for `lstsq_stack` to fill.
struct StackSolutions {
  double* x;           // count × p × k
  double* rss;         // count × k, at any rank
  std::int32_t* rank;  // count
  double* triangles;   // `saved_size` numbers, for `stack_singular_values`
};

// `order` is the smaller side of a member.
Index saved_size(Index count, Index order);

// Needs rcond ≥ 1e-30 and no empty side in `a`. A value that is not finite throws NonFinite in `a`,
// and makes the results of its own column NaN in `b`.
void lstsq_stack(const Stack& a, const Stack& b, double rcond, const StackSolutions& out);

// Fills the row-major count × order array `s`, with each row in descending order.
void stack_singular_values(const double* triangles, Index count, Index order, double* s);

}  // namespace lsq
