// Dosages from 0 to 2, one run of numbers a variant, in someone else's memory.
//
// A dosage is its stored number over the variant's `divisor`, so the fractions of a file keep their
// exact values. A number outside [0, 2 · divisor] is missing, and reads as its column's `fill`.
#pragma once

#include <variant>

#include "genotypes/packing.hpp"
#include "genotypes/quality.hpp"

namespace lsq {

// Per variant. An uncertain dosage is in no column of `counts`.
struct DosageTally {
  CountTable counts;  // the samples with calls of 0, 1 and 2, and those that are missing
  Vector sums;
  Vector squares;  // about the mean
};

class DosageMatrix final : public Matrix {
 public:
  struct Variant {
    std::variant<const std::uint16_t*, const float*, const double*> numbers;
    double divisor;
    double fill;
    bool flipped;  // count the other allele
  };

  // `samples` lists rows of the file, if not all of them.
  DosageMatrix(std::vector<Variant> variants, Index file_rows, std::optional<Indices> samples);

  void copy_tile(Range rows, Range cols, const TileTarget& target) const override;
  void visit_columns(std::span<const Index> columns, ColumnVisitor visitor) const override;
  double entry(Index i, Index j) const override;
  bool is_sparse() const override { return false; }
  double stored() const override { return static_cast<double>(rows()) * cols(); }
  double bytes() const override { return 2 * stored(); }

  void cross_observed(const ArrayView& v, ObservedVisitor visitor) const override;
  ColumnMoments moments(const Array2d& weights) const override;

  // A dosage is a call if it lies within `threshold` of a whole number.
  DosageTally tally(double threshold) const;
  // The calls at two bits each, with the uncertain ones missing.
  PackedBytes hard_calls(double threshold) const;
  // Per sample: the variants with no dosage.
  Counts count_missing_by_sample() const;

  // Writes column j less its mean, with 0 where it is missing, and lists those rows in order.
  // `out` has space for whole vectors. A constant column gives exact zeros.
  void centre(Index j, double* out, Indices& missing) const;

 private:
  // Calls use(k, numbers, observed) for the vector at each offset k into `rows`. Lanes past the end
  // are not observed.
  template <typename Use>
  void sweep(Index j, Range rows, const Use& use) const;
  // Writes whole vectors.
  void decode(Index j, Range rows, double fill, double* out) const;
  // The mean of the stored numbers, or NaN if there are none.
  double stored_mean(Index j, Indices& missing) const;

  std::vector<Variant> variants_;
  std::optional<Indices> samples_;
};

}  // namespace lsq
