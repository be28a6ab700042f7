// A dense array as the rows or columns that lie contiguously in memory, and sweeps along them.
//
// With one vector, a product or a moment does two flops per entry, so copying to tiles would cost
// more than the arithmetic. These sweeps read each entry once, where it is.
#pragma once

#include <variant>

#include "runtime/types.hpp"

namespace lsq {

struct Lines {
  std::variant<const double*, const float*> data;
  bool are_rows;
  Index count;
  Index length;
  Index stride;
  const Index* subset;  // of the lines, or null
};

// (X − center)v, or with `transposed` (X − center)'v.
Array2d sweep_product(const Lines& x, const Vector& center, const Vector& v, bool transposed);

// [X − center, 1]'f from one reading of X, where `transform` turns some rows of (X − center)v into
// those of f. It is called from any thread.
Vector sweep_there_and_back(const Lines& x, const Vector& center, const Vector& v,
                            FunctionRef<void(Range rows, double* values)> transform);

// For lines that are rows: Σᵢ wᵢ dᵢⱼ and Σᵢ wᵢ dᵢⱼ² as two columns, where d = x − center.
Array2d sweep_moments(const Lines& x, const Vector& center, const Vector& weights);

}  // namespace lsq
