// The columns that a lasso solver works on, ready to use.
//
// A dense column is cached as zⱼ itself, or read again at each use once the budget is spent. A
// sparse one would fill in if it were projected off Q, so it is kept as it was, with Q'zⱼ beside
// it. Long columns of genotypes stay packed, and are multiplied where they lie. Columns sit in
// numbered slots, which are reused; an empty slot acts as a column of zeros.
#pragma once

#include "lasso/packed_columns.hpp"
#include "matrix/columns.hpp"
#include "matrix/matrix.hpp"

namespace lsq {

class WorkingSet {
 public:
  static constexpr Index kEmpty = -1;

  struct Slot {
    Index column = kEmpty;
    double squared_norm = 0;
    double l1_factor = 1;
    double l2_factor = 0;
    bool sparse = false;
    // Empty for a dense column that is not cached.
    std::vector<double, Eigen::aligned_allocator<double>> values;
    std::vector<std::int32_t> rows;
    std::vector<double> basis_coordinates;  // Q'zⱼ, for a sparse column

    ColumnView view() const { return {values, rows.data(), sparse}; }
  };

  // With `calls`, which must be those of `x`, the columns stay packed.
  WorkingSet(const Matrix& x, const LassoProblem& problem, double budget,
             const ShortProducts* calls = nullptr);

  const LassoProblem& problem() const { return problem_; }
  // Null unless the columns stay packed. Their `squared_norm` then has only two digits or more.
  const PackedColumns* packed() const { return packed_ ? &*packed_ : nullptr; }
  Index size() const { return std::ssize(slots_); }
  const Slot& operator[](Index slot) const { return slots_[slot]; }
  bool contains(Index column) const { return contained_[column]; }
  double spare_bytes() const { return budget_ - cached_bytes_; }
  // Bytes that a solver keeps, and that the cache must leave to it.
  void reserve_bytes(double bytes) { cached_bytes_ += bytes; }

  void add(Indices columns);
  void remove(Index slot);
  // After the problem's √w has been multiplied by `ratios`, and its basis replaced to match.
  void reweight(const Vector& ratios);

  // zⱼ of a dense column, from the cache or read into `scratch`.
  const double* dense(Index slot, Vector& scratch) const;
  // The chosen zⱼ, sparse ones too, as columns.
  Array2d explicit_columns(std::span<const Index> slots) const;
  // Z'V, one row per slot, for V orthogonal to Q.
  Array2d products(const Array2d& v, Digits digits = Digits::kFull) const {
    return products(v, indices({0, size()}), digits);
  }
  // The same with zeros for all but the chosen slots.
  Array2d products(const Array2d& v, const Indices& slots, Digits digits = Digits::kFull) const;
  // Zb
  Vector combination(const Vector& b, Digits digits = Digits::kFull) const;
  // y − Zb
  Vector residual(const Vector& b, Digits digits = Digits::kFull) const;
  // (I − QQ')z, in place.
  void project(double* z) const;

 private:
  // Columns of zeros are in none of the lists.
  struct SlotsByKind {
    Indices cached;
    ColumnPointers cached_columns;
    Indices uncached;
    Indices sparse;
    Indices packed;
  };

  void load(Slot& slot, ColumnView column, bool cache) const;
  void prepare(Index column, ColumnView x, double* z) const;
  void measure_sparse(Slot& slot) const;
  void measure_packed(const Indices& slots);
  // start + Zb, projected off Q.
  Vector add_combination(Vector start, const Vector& b, Digits digits) const;
  SlotsByKind by_kind(const Indices& slots) const;

  const Matrix& x_;
  const LassoProblem& problem_;
  ColumnPointers basis_;
  std::optional<PackedColumns> packed_;
  std::vector<Slot> slots_;
  Indices free_;
  std::vector<char> contained_;
  double budget_;
  double cached_bytes_ = 0;
};

// The same columns, from `row` on.
inline ColumnPointers from_row(ColumnPointers columns, Index row) {
  for (const double*& column : columns) column += row;
  return columns;
}

// Σ weightsᵢ columnsᵢ
Vector linear_combination(const ColumnPointers& columns, const Vector& weights, Index rows);

// The slots where b is not zero.
Indices support_of(const Vector& b);

}  // namespace lsq
