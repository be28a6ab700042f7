#include "matrix/centred_products.hpp"

#include "genotypes/packed.hpp"
#include "matrix/products.hpp"
#include "matrix/sparse_products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

Design centred(const Matrix& x, const Vector& center) {
  Design design({&x}, false);
  design.shift = center;
  return design;
}

// For a storage whose columns are cheap to read, and whose tiles are not.
Vector combine_columns(const Matrix& x, const Vector& center, const Vector& b) {
  const Range all{0, x.cols()};
  const Index length = std::max<Index>(64, ceil_div(x.cols(), 64));
  return parallel_sum(all.pieces(length), 8 * x.stored(), [&](Index block) {
    const Indices columns = indices(all.piece(block, length));
    Vector sum = Vector::Zero(x.rows());
    x.visit_dense_columns(columns, [&](Index c, const double* values) {
      sum.array() += (Vector::Map(values, x.rows()).array() - center[columns[c]]) * b[columns[c]];
      if (c % 256 == 0) checkpoint();
    });
    return sum;
  });
}

}  // namespace

Array2d centred_times(const Matrix& x, const Vector& center, const ArrayView& b) {
  if (b.rows() != x.cols()) throw std::invalid_argument("the shapes of a product do not match");
  if (const auto* sparse = dynamic_cast<const SparseMatrix*>(&x))
    return sparse_times(*sparse, center, b);
  if (b.cols() == 1) {
    if (const auto lines = x.lines()) return sweep_product(*lines, center, b, false);
    if (dynamic_cast<const PackedMatrix*>(&x)) return combine_columns(x, center, b);
  }
  return cross(centred(x, center).transposed(), b);
}

Array2d centred_cross(const Matrix& x, const Vector& center, const ArrayView& v) {
  if (v.rows() != x.rows()) throw std::invalid_argument("the shapes of a product do not match");
  if (const auto* sparse = dynamic_cast<const SparseMatrix*>(&x))
    return sparse_cross(*sparse, center, v);
  if (const auto lines = x.lines(); lines && v.cols() == 1)
    return sweep_product(*lines, center, v, true);
  return cross(centred(x, center), v);
}

}  // namespace lsq
