#include "lasso/dual_newton.hpp"

#include "lasso/certificate.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using Eigen::ArrayXd;

// A warm start needs two to six steps. Many more mean that φ is too ill-conditioned for this
// method.
constexpr int kMaxSteps = 50;
// Each step of iterative refinement gains as many digits as the first solution had.
constexpr int kMaxRefinements = 3;
// A step that changes the support is followed by another, so its length need not be accurate.
constexpr int kBisections = 16;

// The Hessian, its factor with space to grow, and the copy that the factorisation works in.
double bytes_for(Index rows) { return 32.0 * rows * rows; }

// The b that belongs to the products Z'r.
ArrayXd coefficients(const LassoProblem& problem, const ArrayXd& products,
                     const ArrayXd& thresholds, const ArrayXd& ridges) {
  if (problem.positive) return (products - thresholds).max(0.0) / ridges;
  return (products - products.min(thresholds).max(-thresholds)) / ridges;
}

// The root in (0, 1] of an increasing function that is negative at 0, or 1 if it has none.
double find_root(FunctionRef<double(double)> slope) {
  if (slope(1) <= 0) return 1;
  double low = 0;
  double high = 1;
  for (int i = 0; i < kBisections; ++i) {
    const double middle = (low + high) / 2;
    (slope(middle) < 0 ? low : high) = middle;
  }
  return high;
}

}  // namespace

bool DualNewtonSolver::fits() const {
  return outer_products_.size() > 0 || bytes_for(set_.problem().y.size()) <= set_.spare_bytes();
}

void DualNewtonSolver::forget_columns() {
  if (members_.empty()) return;
  outer_products_.setZero();
  members_.clear();
  factor_l2_ = 0;
}

void DualNewtonSolver::add_outer_products(const Indices& slots, double sign) {
  constexpr Index kColumnsAtOnce = 96;  // bounds the size of the copies
  const Range all{0, std::ssize(slots)};
  for (Index piece = 0; piece < all.pieces(kColumnsAtOnce); ++piece) {
    const Range range = all.piece(piece, kColumnsAtOnce);
    const auto chosen = std::span(slots).subspan(range.begin, range.size());
    const Array2d z = set_.explicit_columns(chosen);
    Array2d weighted = z.transpose();
    for (Index c = 0; c < z.cols(); ++c) weighted.row(c) *= sign / set_[chosen[c]].l2_factor;
    const ColumnPointers columns = pointers_to(z);
    // Only the upper triangle is read, so each strip of columns stops at the diagonal.
    parallel_pieces({0, z.rows()}, 24, 1.0 * z.size() * z.rows(), [&](Range strip) {
      add_combinations_serially(columns, weighted.middleCols(strip.begin, strip.size()),
                                outer_products_.block(0, strip.begin, strip.end, strip.size()));
    });
    checkpoint();
  }
}

void DualNewtonSolver::match_factor(double l2, const Vector& b) {
  const Index n = set_.problem().y.size();
  members_.resize(set_.size(), WorkingSet::kEmpty);
  // A member that has left the working set can no longer be subtracted.
  bool rebuild = outer_products_.size() == 0;
  if (rebuild) set_.reserve_bytes(bytes_for(n));
  for (Index s = 0; s < set_.size(); ++s)
    rebuild |= members_[s] != WorkingSet::kEmpty && members_[s] != set_[s].column;
  if (rebuild) {
    outer_products_.setZero(n, n);
    members_.assign(set_.size(), WorkingSet::kEmpty);
  }
  Indices entering;
  Indices leaving;
  for (Index s = 0; s < set_.size(); ++s) {
    const Index member = b[s] != 0 ? set_[s].column : WorkingSet::kEmpty;
    if (std::exchange(members_[s], member) != member) (b[s] != 0 ? entering : leaving).push_back(s);
  }
  if (!rebuild && entering.empty() && leaving.empty() && l2 == factor_l2_) return;
  add_outer_products(entering, 1);
  add_outer_products(leaving, -1);
  factor_.factor(n, [&](Index j, double* upper) {
    Vector::Map(upper, j + 1) = outer_products_.col(j).head(j + 1) / l2;
    upper[j] += 1;
  });
  factor_l2_ = l2;
}

// Dividing by dⱼ magnifies the rounding in zⱼ'r. Newton steps on b remove that error, through
// Woodbury's identity (Z'Z + D)⁻¹ = D⁻¹ − D⁻¹Z'(I + ZD⁻¹Z')⁻¹ZD⁻¹ on the support.
bool DualNewtonSolver::refine(Penalty penalty, const ArrayXd& thresholds, const ArrayXd& ridges,
                              Vector& b) {
  for (int step = 0;; ++step) {
    const Vector residual = set_.residual(b);
    const Vector products = set_.products(residual);
    const Certificate found = certify(set_, penalty, b, products, residual.squaredNorm());
    if (found.violation <= gradient_noise(b)) return b.allFinite();
    if (step == kMaxRefinements) return false;
    const ArrayXd signs = b.array().sign();
    const ArrayXd gradient = products.array() - ridges * b.array() - thresholds * signs;
    const Vector scaled = signs.abs() * gradient / ridges;
    const Vector correction = set_.products(factor_.solve(set_.combination(scaled)));
    b.array() += scaled.array() - signs.abs() * correction.array() / ridges;
    if (set_.problem().positive) b = b.cwiseMax(0.0);
  }
}

bool DualNewtonSolver::solve(Penalty penalty, Vector& b) {
  ArrayXd thresholds(set_.size());
  ArrayXd ridges(set_.size());
  for (Index s = 0; s < set_.size(); ++s) {
    thresholds[s] = penalty.l1 * set_[s].l1_factor;
    ridges[s] = set_[s].squared_norm > 0 ? penalty.l2 * set_[s].l2_factor : 1.0;
  }
  // The first iterate is the solution for the signs of the start.
  match_factor(penalty.l2, b);
  Vector residual = factor_.solve(set_.residual(-thresholds * b.array().sign() / ridges));
  ArrayXd products = set_.products(residual);
  Vector current = coefficients(set_.problem(), products, thresholds, ridges);
  bool settled = (current.array().sign() == b.array().sign()).all();
  for (int iteration = 0; !settled; ++iteration) {
    if (iteration == kMaxSteps) return false;
    match_factor(penalty.l2, current);
    const Vector step = factor_.solve(set_.residual(current) - residual);
    const ArrayXd change = set_.products(step);
    const auto at = [&](double length) {
      return coefficients(set_.problem(), products + length * change, thresholds, ridges);
    };
    settled = (at(1).sign() == current.array().sign()).all();
    const double start = (residual - set_.problem().y).dot(step);
    const double curvature = step.squaredNorm();
    const auto slope = [&](double t) { return start + t * curvature + (at(t) * change).sum(); };
    const double length = settled ? 1.0 : find_root(slope);
    current = at(length);
    residual += length * step;
    products += length * change;
    checkpoint();
  }
  if (!refine(penalty, thresholds, ridges, current)) return false;
  b = std::move(current);
  return true;
}

}  // namespace lsq
