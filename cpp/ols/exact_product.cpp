#include "ols/exact_product.hpp"

#include "runtime/double_double.hpp"
#include "runtime/parallel.hpp"

namespace lsq {

Array2d exact_product(const Design& a, const ArrayView& b) {
  // Vectors of rows handled together, to cover the latency of the compensated sums.
  constexpr int kChains = 4;
  constexpr Index kHeight = kChains * kLanes;
  const Index n = a.rows(), p = a.cols();
  Design raw = a.transposed();
  raw.shift.resize(0);
  raw.set_weights({});
  std::vector<DoubleDouble<double>> offsets(b.cols());  // what the shift adds to each column
  for (Index k = 0; k < b.cols(); ++k) {
    for (Index j = 0; j < p; ++j) offsets[k].add_product(-a.shift_at(j) * a.scale_at(j), {b(j, k)});
  }

  Array2d product = checked_array(n, b.cols());
  parallel_pieces({0, n}, 4 * kHeight, 10.0 * n * b.size(), [&](Range task) {
    const PanelMatrix tile = PanelMatrix::zeros(p, kHeight);
    for (Index t = 0; t < task.pieces(kHeight); ++t) {
      const Range rows = task.piece(t, kHeight);
      raw.copy_tile({0, p}, rows, tile);
      for (Index k = 0; k < b.cols(); ++k) {
        DoubleDouble<Lanes> sums[kChains];
        for (auto& sum : sums) sum = {splat(offsets[k].high), splat(offsets[k].low)};
        for (Index j = 0; j < p; ++j) {
          if (b(j, k) == 0) continue;  // half of a triangle
          const DoubleDouble<Lanes> factor{splat(b(j, k))};
          LSQ_UNROLL
          for (int c = 0; c < kChains; ++c) sums[c].add_product(tile.panel(c)[j], factor);
        }
        double values[kHeight];
        for (int c = 0; c < kChains; ++c) store(values + c * kLanes, sums[c].value());
        std::copy_n(values, rows.size(), &product(rows.begin, k));
      }
    }
    if (!a.weights().empty()) {
      const auto weights = Vector::Map(&a.weights()[task.begin], task.size());
      product.middleRows(task.begin, task.size()).array().colwise() *= weights.array().sqrt();
    }
    checkpoint();
  });
  return product;
}

}  // namespace lsq
