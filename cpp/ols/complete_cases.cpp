#include "ols/complete_cases.hpp"

#include "matrix/dense.hpp"
#include "runtime/parallel.hpp"

namespace lsq {

CompleteCases::CompleteCases(const ArrayView& basis, Index rank)
    : rank_(rank),
      cols_(basis.cols()),
      panels_(ceil_div(cols_, kLanes)),
      rows_(basis.rows() * panels_) {
  parallel_pieces({0, basis.rows()}, kTileRows, 16.0 * basis.size(), [&](Range rows) {
    std::fill_n(&rows_[rows.begin * panels_], rows.size() * panels_, Lanes{});
    for (Index j = 0; j < cols_; ++j) {
      for (Index i = rows.begin; i < rows.end; ++i)
        rows_[i * panels_ + j / kLanes][j % kLanes] = basis(i, j);
    }
  });
}

std::optional<Triangle> CompleteCases::without(std::span<const Index> missing) const {
  // Of Q'Q on the remaining rows. The subtraction then costs three digits at most.
  constexpr double kSmallestEigenvalue = 1e-3;
  const Range all{0, std::ssize(missing)};
  const PanelMatrix tile(std::min(kTileRows, all.size()), cols_);
  Gram gram(rank_, cols_);
  for (Index t = 0; t < all.pieces(kTileRows); ++t) {
    const Range piece = all.piece(t, kTileRows);
    for (Index k = 0; k < piece.size(); ++k) {
      const Lanes* row = &rows_[missing[piece.begin + k] * panels_];
      for (Index h = 0; h < panels_; ++h) tile.panel(h)[k] = row[h];
    }
    gram.fold(tile, piece.size());
  }
  // The trace of Q_M'Q_M bounds its eigenvalues.
  const double removed = gram.diagonal().head(rank_).sum();
  gram.subtract_from_identity();
  auto triangle = std::move(gram).cholesky();
  if (triangle && removed > 1 - kSmallestEigenvalue &&
      triangle->condition_estimate(Vector::Ones(rank_)) > 1 / kSmallestEigenvalue) {
    return std::nullopt;
  }
  return triangle;
}

std::optional<Ols> ols_on_complete_cases(const Array2d& x, bool intercept,
                                         std::span<const double> weights, const Array2d& extra,
                                         const Vector& precision) {
  Indices rows;
  std::vector<double> kept_weights;
  for (Index i = 0; i < extra.rows(); ++i) {
    if (extra.row(i).hasNaN()) continue;
    rows.push_back(i);
    if (!weights.empty()) kept_weights.push_back(weights[i]);
  }
  if (rows.empty()) return std::nullopt;
  const auto subset = [&](const Array2d& a) {
    return DenseMatrix<double>(a.data(), std::ssize(rows), a.cols(), 1, a.rows(), rows.data());
  };
  const DenseMatrix<double> left = subset(x), right = subset(extra);
  Design design({&left, &right}, intercept);
  design.set_weights(kept_weights);
  return ols(design, precision, false);
}

}  // namespace lsq
