#include "qr/complete_cases.hpp"

namespace lsq {

CompleteCases::CompleteCases(const Array2d& q)
    : rank_(q.cols()), panels_(ceil_div(rank_, kLanes)), rows_(q.rows() * panels_) {
  rows_.set_zero();
  for (Index i = 0; i < q.rows(); ++i) {
    for (Index j = 0; j < rank_; ++j) rows_[i * panels_ + j / kLanes][j % kLanes] = q(i, j);
  }
}

std::optional<Triangle> CompleteCases::without(std::span<const Index> missing) const {
  constexpr double kSmallestEigenvalue = 1e-3;
  const Range all{0, std::ssize(missing)};
  const PanelMatrix tile(std::min(kTileRows, all.size()), rank_);
  Gram gram(rank_, rank_);
  for (Index t = 0; t < all.pieces(kTileRows); ++t) {
    const Range piece = all.piece(t, kTileRows);
    for (Index k = 0; k < piece.size(); ++k) {
      const Lanes* row = &rows_[missing[piece.begin + k] * panels_];
      for (Index h = 0; h < panels_; ++h) tile.panel(h)[k] = row[h];
    }
    gram.fold(tile, piece.size());
  }
  double removed = 0;  // the trace of Q_M'Q_M, which bounds its eigenvalues
  for (Index j = 0; j < rank_; ++j) {
    removed += gram(j, j);
    for (Index i = 0; i <= j; ++i) gram(i, j) = (i == j) - gram(i, j);
  }
  auto triangle = std::move(gram).cholesky();
  if (triangle && removed > 1 - kSmallestEigenvalue &&
      triangle->amplification(Vector::Ones(rank_)) > 1 / kSmallestEigenvalue) {
    return std::nullopt;
  }
  return triangle;
}

}  // namespace lsq
