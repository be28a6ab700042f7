#include "ridge/leave_one_out.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A row whose least-squares leverage is this close to 1 has a residual of exactly 0.
constexpr double kInterpolated = 1e-11;

// out = A'B for one group of panels of B.
void multiply(const PanelMatrix& a, const PanelMatrix& b, const PanelMatrix& out) {
  std::fill_n(out.panel(0), kGroup * out.stride(), Lanes{});
  add_cross_product(a, {0, a.rows()}, b, kGroup, out);
}

class Accumulator {
 public:
  Accumulator(const Smoother& smoother, const PanelMatrix& removed)
      : smoother_(smoother),
        removed_(removed),
        rank_(removed.rows()),
        count_(removed.cols()),
        responses_(smoother.effects.cols()),
        scaled_(rank_, kGroupColumns),
        rooms_(count_, kGroupColumns),
        errors_(count_, kGroupColumns),
        losses_(count_, kGroupColumns),
        sums_(PanelMatrix::zeros(count_, kLanes * (responses_ + 1))) {}

  // `z` holds (zᵢ, eᵢ) for one group of rows, whose weights are 0 past the end of the data.
  void add(const PanelMatrix& z, const double* weights) {
    Lanes free[kGroup], counted[kGroup];
    for (int g = 0; g < kGroup; ++g) {
      Lanes penalised{};
      for (Index k = 0; k < rank_; ++k) {
        scaled_.panel(g)[k] = z.panel(g)[k] * z.panel(g)[k];
        if (smoother_.removed(k, 0) > 0) penalised += scaled_.panel(g)[k];
      }
      free[g] = 1.0 - panel_squares(z.panel(g), rank_);
      free[g] = free[g] > kInterpolated ? free[g] : Lanes{};
      counted[g] = free[g] + penalised > kInterpolated ? load(weights + g * kLanes) : Lanes{};
      for (int l = 0; l < kLanes; ++l) totals_.rows += counted[g][l] > 0;
      totals_.weight += sum_lanes(counted[g]);
    }
    if (smoother_.common_room.size() == 0) multiply(removed_, scaled_, rooms_);
    for (int g = 0; g < kGroup; ++g) {
      for (Index t = 0; t < count_; ++t) {
        Lanes& room = rooms_.panel(g)[t];
        room = smoother_.common_room.size() ? splat(smoother_.common_room[t]) : room + free[g];
        room = counted[g] > 0 ? 1.0 / room : Lanes{};
        losses_.panel(g)[t] = Lanes{};
      }
    }
    for (Index c = 0; c < responses_; ++c) add_response(z, c, free);
    for (int g = 0; g < kGroup; ++g) {
      const Lanes factor =
          counted[g] > 0 ? 1.0 / (counted[g] * splat(1.0 * responses_ * responses_)) : Lanes{};
      for (Index t = 0; t < count_; ++t) {
        sums_.panel(responses_)[t] += losses_.panel(g)[t] * losses_.panel(g)[t] * factor;
      }
    }
  }

  DeletionErrors total() {
    totals_.by_response = Array2d::NullaryExpr(
        count_, responses_, [&](Index t, Index c) { return sum_lanes(sums_.panel(c)[t]); });
    totals_.squares =
        Vector::NullaryExpr(count_, [&](Index t) { return sum_lanes(sums_.panel(responses_)[t]); });
    return totals_;
  }

 private:
  void add_response(const PanelMatrix& z, Index c, const Lanes* free) {
    for (int g = 0; g < kGroup; ++g) {
      for (Index k = 0; k < rank_; ++k)
        scaled_.panel(g)[k] = z.panel(g)[k] * smoother_.effects(k, c);
    }
    multiply(removed_, scaled_, errors_);
    for (int g = 0; g < kGroup; ++g) {
      const Lanes residual = free[g] > 0 ? z.panel(g)[rank_ + c] : Lanes{};
      for (Index t = 0; t < count_; ++t) {
        const Lanes error = (residual + errors_.panel(g)[t]) * rooms_.panel(g)[t];
        sums_.panel(c)[t] += error * error;
        losses_.panel(g)[t] += error * error;
      }
    }
  }

  const Smoother& smoother_;
  const PanelMatrix& removed_;
  Index rank_, count_, responses_;
  PanelMatrix scaled_, rooms_, errors_, losses_, sums_;
  DeletionErrors totals_;
};

}  // namespace

void DeletionErrors::merge(const DeletionErrors& other) {
  by_response += other.by_response;
  squares += other.squares;
  weight += other.weight;
  rows += other.rows;
}

DeletionErrors leave_one_out(const Design& design, const Vector& weights,
                             const Smoother& smoother) {
  const Stage stage("leaving rows out");
  const Index n = design.rows(), q = design.cols();
  const PanelMatrix transform = PanelMatrix::from(smoother.transform),
                    removed = PanelMatrix::from(smoother.removed);
  const Design transposed = design.transposed();
  const RowBlocks blocks(n, 8 * kGroupColumns);
  const double flops = 2.0 * n * (smoother.transform.size() + 2 * smoother.removed.size());
  return parallel_reduce(blocks.count(), flops, [&](Index b) {
    Accumulator sums(smoother, removed);
    const PanelMatrix tile = PanelMatrix::zeros(q, kGroupColumns),
                      rotated(transform.cols(), kGroupColumns);
    for (Index t = 0; t < blocks[b].pieces(kGroupColumns); ++t) {
      const Range rows = blocks[b].piece(t, kGroupColumns);
      transposed.copy_tile({0, q}, rows, tile);
      double row_weights[kGroupColumns] = {};
      std::copy_n(&weights[rows.begin], rows.size(), row_weights);
      if (transform.rows() > 0) multiply(transform, tile, rotated);
      sums.add(transform.rows() > 0 ? rotated : tile, row_weights);
      if (t % 8 == 7) checkpoint(8.0 * kGroupColumns / n);
    }
    return sums.total();
  });
}

}  // namespace lsq
