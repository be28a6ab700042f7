// Products among whole columns that lie anywhere in memory.
//
// A general matrix product packs its operands first, which costs more than the arithmetic when one
// side has only a few columns. These kernels read the columns where they are.
#pragma once

#include <span>

#include "matrix/matrix.hpp"

namespace lsq {

using ColumnPointers = std::vector<const double*>;

ColumnPointers pointers_to(const ArrayView& matrix);

double dot(const double* a, const double* b, Index rows);

// out[j] = a'b[j]
void dots(const double* a, const ColumnPointers& b, Index rows, double* out);

// Copies x, less its first number if `shifted`, with 0 for each NaN, whose rows it lists. Returns
// the shift. Infinity throws NonFinite.
double fill_gaps(const double* x, double* out, Index rows, bool shifted, Indices& missing);

// y += alpha x
void axpy(double alpha, const double* x, double* y, Index rows);

LSQ_INLINE double sparse_dot(ColumnView a, const double* b) {
  double even = 0, odd = 0;
  Index k = 0;
  for (; k + 1 < a.size(); k += 2) {
    even = mul_add(a.values[k], b[a.rows[k]], even);
    odd = mul_add(a.values[k + 1], b[a.rows[k + 1]], odd);
  }
  return (k < a.size() ? mul_add(a.values[k], b[a.rows[k]], even) : even) + odd;
}

// out = B'a
void sparse_dots(ColumnView a, const PanelMatrix& b, double* out);

LSQ_INLINE void sparse_axpy(double alpha, ColumnView x, double* y) {
  for (Index k = 0; k < x.size(); ++k) y[x.rows[k]] = mul_add(alpha, x.values[k], y[x.rows[k]]);
}

// A'B
Array2d column_dots(const ColumnPointers& a, const ColumnPointers& b, Index rows);

// target += A coefficients
void add_combinations(const ColumnPointers& a, const ArrayView& coefficients,
                      Eigen::Ref<Array2d> target);
void add_combinations_serially(const ColumnPointers& a, const ArrayView& coefficients,
                               Eigen::Ref<Array2d> target);

}  // namespace lsq
