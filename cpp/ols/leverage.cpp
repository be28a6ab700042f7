#include "ols/leverage.hpp"

#include "ols/rank.hpp"
#include "runtime/parallel.hpp"

namespace lsq {

Vector leverage(const Design& design, const Triangle& triangle, const Indices& kept, double most) {
  const Index n = design.rows(), rank = std::ssize(kept);
  if (rank == 0) return Vector::Zero(n);
  const Stage stage("leverage");
  const Design transposed = design.transposed();
  const Index width = kept.back() + 1, height = 8 * kGroupColumns;
  // A task is one tile, or several where they are narrow and there are still 256 tasks.
  const Index task = height * std::clamp<Index>(n / (256 * height), 1, 1 + 4096 / width);
  Vector hat(n);
  parallel_pieces({0, n}, task, (16.0 + rank) * n * rank, [&](Range task_rows) {
    const PanelMatrix tile(width, std::min(height, n));
    for (Index t = 0; t < task_rows.pieces(height); ++t) {
      const Range rows = task_rows.piece(t, height), panels{0, rows.pieces(kLanes)};
      transposed.copy_tile({0, width}, rows, tile);
      for (Index g = 0; g < panels.pieces(kGroup); ++g) {
        const Range group = panels.piece(g, kGroup);
        for (Index h = group.begin; h < group.end && rank < width; ++h) {
          for (Index j = 0; j < rank; ++j) tile.panel(h)[j] = tile.panel(h)[kept[j]];
        }
        triangle.solve_transposed(tile, group);
      }
      double squares[8 * kGroupColumns];
      for (Index h = 0; h < panels.end; ++h) {
        store(squares + h * kLanes, panel_squares(tile.panel(h), rank));
      }
      for (Index i = 0; i < rows.size(); ++i) hat[rows.begin + i] = std::min(squares[i], most);
    }
    checkpoint(1.0 * task_rows.size() / n);
  });
  return hat;
}

Vector leverage(Design design, const Vector& precision) {
  Factor found = factor(design, design.cols(), kRefinableCondition);
  const FullRank full = decide_rank(found, stored_norms(design, found), precision, &design);
  return leverage(design, full.triangle, full.kept, 1.0);
}

}  // namespace lsq
