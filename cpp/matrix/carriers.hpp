// Each column as x = base + step · u, where u runs from 0 to 2, and `base` is the end of the range
// that is nearer the mean. For calls, u counts the minor allele. A carrier is a sample with u > 0.
#pragma once

#include "matrix/matrix.hpp"

namespace lsq {

struct Coding {
  double base = 0;
  double step = 0;
  Index carriers = 0;
  double weighted_squares = 0;  // Σ wᵢuᵢ²
};

struct Carriers {
  Indices rows;
  std::vector<double> u;
};

class CodedColumns {
 public:
  virtual ~CodedColumns() = default;

  // Only for a column that varies. Missing entries count nowhere.
  virtual Coding coding(Index j) const = 0;
  virtual Carriers carriers(Index j, const Coding& coding) const = 0;
};

}  // namespace lsq
