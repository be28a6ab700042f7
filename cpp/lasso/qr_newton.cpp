#include "lasso/qr_newton.hpp"

#include "dense/triangle.hpp"
#include "lasso/certificate.hpp"
#include "runtime/call.hpp"

namespace lsq {
namespace {

// Just above the rounding in a unit column. As in `UpdatedCholesky`, it turns the step for a
// dependent column into an exchange.
constexpr double kSmallestDiagonal = 4e-15;
// With the same support, each step gains as many digits as the first had.
constexpr Index kMaxRefinements = 4;

// R with R'R = Z'Z + l2 V on the `active` slots.
Triangle factor(const WorkingSet& set, double l2, const Indices& active) {
  const Index k = std::ssize(active);
  Triangle r(k, k);
  for (Index i = 0; i < k; ++i)
    r.entries()(i, i) = std::max(std::sqrt(l2 * set[active[i]].l2_factor), kSmallestDiagonal);
  require_memory(8.0 * k * set.problem().y.size());
  const Array2d z = set.explicit_columns(active);
  const Range all{0, z.rows()};
  for (Index tile = 0; tile < all.pieces(kTileRows); ++tile) {
    const Range rows = all.piece(tile, kTileRows);
    r.fold(PanelMatrix::from(z.middleRows(rows.begin, rows.size())), rows.size());
    checkpoint();
  }
  return r;
}

}  // namespace

void qr_newton(const WorkingSet& set, Penalty penalty, Vector& b, Vector& residual) {
  Indices factored;
  std::optional<Triangle> r;
  Index refinements = 0;
  for (Index round = 0; round < 100 + 20 * b.size(); ++round) {
    // The gradient less its threshold: on the support an error, and elsewhere a violation.
    Vector gradient = set.products(residual);
    Vector violations = Vector::Zero(b.size());
    for (Index s = 0; s < b.size(); ++s) {
      const double threshold = penalty.l1 * set[s].l1_factor;
      if (b[s] == 0) violations[s] = set.problem().steepness(gradient[s]) - threshold;
      gradient[s] -= penalty.l2 * set[s].l2_factor * b[s] +
                     std::copysign(threshold, b[s] == 0 ? gradient[s] : b[s]);
    }
    Indices active = support_of(b);
    Vector signs = b.array().sign();
    const bool settled = refinements > 0 && (gradient(active).array().abs() <= kCarriedNoise).all();
    if (active.empty() || settled || refinements >= kMaxRefinements) {
      Index entering = 0;
      if (b.size() == 0 || violations.maxCoeff(&entering) <= kCarriedNoise) return;
      active.insert(std::upper_bound(active.begin(), active.end(), entering), entering);
      signs[entering] = std::copysign(1.0, gradient[entering]);
    }
    if (std::exchange(factored, active) != active) {
      r = factor(set, penalty.l2, active);
      refinements = 0;
    }
    ++refinements;

    Vector step = Vector::Zero(b.size());
    step(active) = r->solve(r->solve_transposed(gradient(active)));
    Index leaving = 0;
    const auto shrinks = step.array() * signs.array() < 0;
    const double length = shrinks.select(-b.array() / step.array(), kInfinity).minCoeff(&leaving);
    if (length == 0) return;  // rounding has turned the entering column the wrong way
    step *= std::min(length, 1.0);
    if (length <= 1) step[leaving] = -b[leaving];
    b = ((b + step).array() * signs.array() > 0).select(b + step, 0.0);
    residual -= set.combination(step);
    checkpoint();
  }
}

}  // namespace lsq
