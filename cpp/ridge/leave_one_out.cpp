#include "ridge/leave_one_out.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// out = A'B for one group of panels of B.
void multiply(const PanelMatrix& a, const PanelMatrix& b, const PanelMatrix& out) {
  std::fill_n(out.panel(0), kGroup * out.stride(), Lanes{});
  add_cross_product(a, {0, a.rows()}, b, kGroup, out);
}

// Sums the errors of some rows. The lanes of a vector hold different rows.
class ErrorSums {
 public:
  ErrorSums(const HatMatrix& hat, const PanelMatrix& shrinkage)
      : hat_(hat),
        shrinkage_(shrinkage),
        rank_(shrinkage.rows()),
        n_lams_(shrinkage.cols()),
        scaled_(rank_, kGroupColumns),
        reciprocals_(n_lams_, kGroupColumns),
        residuals_(n_lams_, kGroupColumns),
        losses_(n_lams_, kGroupColumns),
        sums_(PanelMatrix::zeros(n_lams_, 2 * kLanes)) {}

  // `z` holds (zᵢ, eᵢ) for one group of rows, whose weights are 0 past the end of the data.
  void add(const PanelMatrix& z, Index first_row, const double* weights) {
    Lanes counted[kGroup];
    find_divisors(z, weights, counted);
    for (Index i = 0; i < kGroupColumns; ++i) {
      const double weight = counted[i / kLanes][i % kLanes];
      totals_.weight += weight;
      if (weight == 0 && weights[i] > 0) totals_.skipped.push_back(first_row + i);
    }
    std::fill_n(losses_.panel(0), kGroup * losses_.stride(), Lanes{});
    for (Index response = 0; response < hat_.effects.cols(); ++response) add_losses(z, response);
    const Lanes share = splat(1.0 / hat_.effects.cols());
    for (int g = 0; g < kGroup; ++g) {
      // The rows are weighted already, so each loss is wᵢlᵢ.
      const Lanes over_weight = counted[g] > 0 ? 1.0 / counted[g] : Lanes{};
      for (Index t = 0; t < n_lams_; ++t) {
        const Lanes loss = losses_.panel(g)[t] * share;
        sums_.panel(0)[t] += loss;
        sums_.panel(1)[t] += loss * loss * over_weight;
      }
    }
  }

  LeaveOneOutSums total() {
    const auto over_lanes = [&](Index panel) -> Vector {
      return Vector::NullaryExpr(n_lams_,
                                 [&](Index t) { return sum_lanes(sums_.panel(panel)[t]); });
    };
    totals_.errors = over_lanes(0);
    totals_.squares = over_lanes(1);
    return totals_;
  }

 private:
  // Fills `reciprocals_`, and `counted` with the weights. Both are 0 for a row that is skipped.
  void find_divisors(const PanelMatrix& z, const double* weights, Lanes* counted) {
    const bool generalized = hat_.common_divisors.size() > 0;
    if (!generalized) {
      for (int g = 0; g < kGroup; ++g) {
        for (Index k = 0; k < rank_; ++k) scaled_.panel(g)[k] = z.panel(g)[k] * z.panel(g)[k];
      }
      multiply(shrinkage_, scaled_, reciprocals_);
    }
    for (int g = 0; g < kGroup; ++g) {
      Lanes* divisors = reciprocals_.panel(g);
      counted[g] = load(weights + g * kLanes);
      if (generalized) {
        for (Index t = 0; t < n_lams_; ++t) divisors[t] = splat(hat_.common_divisors[t]);
      } else {
        const Lanes outside = hat_.interpolates ? Lanes{} : 1.0 - panel_squares(z.panel(g), rank_);
        for (Index t = 0; t < n_lams_; ++t) {
          divisors[t] += outside;
          counted[g] = divisors[t] > hat_.least_divisors[t] ? counted[g] : Lanes{};
        }
      }
      for (Index t = 0; t < n_lams_; ++t) {
        divisors[t] = counted[g] > 0 ? 1.0 / divisors[t] : Lanes{};
      }
    }
  }

  void add_losses(const PanelMatrix& z, Index response) {
    for (int g = 0; g < kGroup; ++g) {
      for (Index k = 0; k < rank_; ++k) {
        scaled_.panel(g)[k] = z.panel(g)[k] * hat_.effects(k, response);
      }
    }
    multiply(shrinkage_, scaled_, residuals_);
    for (int g = 0; g < kGroup; ++g) {
      const Lanes least_squares = hat_.interpolates ? Lanes{} : z.panel(g)[rank_ + response];
      for (Index t = 0; t < n_lams_; ++t) {
        const Lanes error = (least_squares + residuals_.panel(g)[t]) * reciprocals_.panel(g)[t];
        losses_.panel(g)[t] += error * error;
      }
    }
  }

  const HatMatrix& hat_;
  const PanelMatrix& shrinkage_;
  Index rank_;
  Index n_lams_;
  PanelMatrix scaled_;       // components × rows: the operand of the next product
  PanelMatrix reciprocals_;  // λ × rows: 1 over the divisors
  PanelMatrix residuals_;    // λ × rows: what the penalty adds to the least-squares residual
  PanelMatrix losses_;       // λ × rows: squared errors, summed over the responses
  PanelMatrix sums_;         // λ × 2 panels: the running `errors` and `squares`
  LeaveOneOutSums totals_;
};

}  // namespace

void LeaveOneOutSums::merge(const LeaveOneOutSums& other) {
  errors += other.errors;
  squares += other.squares;
  weight += other.weight;
  skipped.insert(skipped.end(), other.skipped.begin(), other.skipped.end());
}

LeaveOneOutSums leave_one_out(const Design& design, const Vector& weights, const HatMatrix& hat) {
  const Stage stage("leaving rows out");
  const Index n = design.rows(), q = design.cols();
  const PanelMatrix transform = PanelMatrix::from(hat.transform);
  const PanelMatrix shrinkage = PanelMatrix::from(hat.shrinkage);
  const Design transposed = design.transposed();
  const RowBlocks blocks(n, 8 * kGroupColumns);
  const double flops = 2.0 * n * (hat.transform.size() + 2 * hat.shrinkage.size());
  return parallel_reduce(blocks.count(), flops, [&](Index b) {
    ErrorSums sums(hat, shrinkage);
    const PanelMatrix tile = PanelMatrix::zeros(q, kGroupColumns);
    const PanelMatrix rotated(transform.cols(), kGroupColumns);
    for (Index t = 0; t < blocks[b].pieces(kGroupColumns); ++t) {
      const Range rows = blocks[b].piece(t, kGroupColumns);
      transposed.copy_tile({0, q}, rows, tile);
      double row_weights[kGroupColumns] = {};
      std::copy_n(&weights[rows.begin], rows.size(), row_weights);
      if (transform.rows() > 0) multiply(transform, tile, rotated);
      sums.add(transform.rows() > 0 ? rotated : tile, rows.begin, row_weights);
      if (t % 8 == 7) checkpoint(8.0 * kGroupColumns / n);
    }
    return sums.total();
  });
}

}  // namespace lsq
