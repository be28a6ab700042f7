#include "lasso/screen.hpp"

#include "matrix/columns.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Reads X itself. It leaves the centring out, which changes a product only by rounding.
class DirectScreen final : public Screen {
 public:
  // A sum of n products is wrong by at most n ε ‖x‖‖v‖, and the missing centring by as much again.
  explicit DirectScreen(const Matrix& x)
      : x_(x), errors_(2.0 * x.rows() * kEpsilon * x.norms(Vector::Zero(x.cols()))) {}

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    x_.cross_blocks(columns, v, [&](Index first, const RowMajor& found) {
      visitor(first, found, errors_(columns.subspan(first, found.rows())));
    });
  }

 private:
  const Matrix& x_;
  Vector errors_;
};

// V = basis · mixing, to within `error` of each column's norm.
struct LowRank {
  Array2d basis;
  Array2d mixing;
  double error;
};

// Gram–Schmidt with column pivoting. The threshold of a lasso is seldom under 3/√n of ‖x‖‖v‖, so an
// error of a twelfth of that still clears nearly all columns. A product costs the same for every
// rank up to a multiple of the vector width, so only those ranks are worth stopping at.
LowRank low_rank(Array2d rest) {
  const Index n = rest.rows();
  const Index width = rest.cols();
  const Eigen::ArrayXd norms = rest.colwise().norm().cwiseMax(1e-300);
  Eigen::ArrayXd errors = rest.colwise().norm().transpose().array() / norms;
  Array2d basis(n, width);
  Array2d mixing(width, width);
  Index rank = 0;
  for (; rank < width; ++rank) {
    Index worst = 0;
    const double error = errors.maxCoeff(&worst);
    if (error < 1e-6 || (rank % kLanes == 0 && rank > 0 && error < 0.25 / std::sqrt(n))) break;
    basis.col(rank) = rest.col(worst).normalized();
    const double* direction = basis.col(rank).data();
    parallel_for(width, 12.0 * rest.size(), [&](Index t) {
      mixing(rank, t) = dot(direction, rest.col(t).data(), n);
      axpy(-mixing(rank, t), direction, rest.col(t).data(), n);
      errors[t] = rest.col(t).norm() / norms[t];
    });
  }
  return {basis.leftCols(rank), mixing.topRows(rank), errors.maxCoeff()};
}

// For storage so compact, such as genotypes, that a pass costs in proportion to its vectors.
// Residuals along a path lie close to a space of few dimensions, so only a basis of that space is
// multiplied, and the rest counts as error.
class LowRankScreen final : public Screen {
 public:
  LowRankScreen(const Matrix& x, const Vector& center)
      : x_(x),
        norms_(x.norms(center)),
        largest_norm_(
            (norms_ + std::sqrt(x.rows()) * center.cwiseAbs()).lpNorm<Eigen::Infinity>()) {}

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    if (columns.empty()) return;
    const LowRank factors = low_rank(v);
    const double rounding = 4.0 * x_.rows() * kEpsilon * largest_norm_ * v.cols();
    x_.cross_blocks(columns, factors.basis, [&](Index first, const RowMajor& found) {
      const auto chosen = columns.subspan(first, found.rows());
      visitor(first, found.lazyProduct(factors.mixing),
              factors.error * norms_(chosen).array() + rounding);
    });
  }

 private:
  const Matrix& x_;
  Vector norms_;         // about the centre
  double largest_norm_;  // a bound for the columns as stored, which sets the rounding
};

}  // namespace

std::unique_ptr<Screen> make_screen(const Matrix& x, const Vector& center, double budget) {
  if (!x.is_sparse() && x.bytes() < x.stored()) return std::make_unique<LowRankScreen>(x, center);
  // A stored entry costs about three times as much to read as one of the 16-bit copy.
  const double entries = 1.0 * x.rows() * x.cols();
  if (3 * x.stored() > entries && 2 * entries <= budget) return make_quantized_screen(x, center);
  return std::make_unique<DirectScreen>(x);
}

}  // namespace lsq
