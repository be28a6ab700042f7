// Random matrices in every storage, each beside the plain array that it stands for.
#pragma once

#include "tests/check.hpp"

namespace lsq::test {

struct Stored {
  const Matrix& matrix;
  const Array2d& values;    // with missing calls at their imputed values
  const Array2d& observed;  // 0 at a missing call, and 1 elsewhere
};

// Dense by columns, by rows, as float32 and as a subset; sparse; genotypes, whole and as a subset.
void for_storages(Index rows, Index cols, FunctionRef<void(const Stored&)> test);

}  // namespace lsq::test
