#include "lasso/linkage_blocks.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Products are rough, so correlations shrink by this factor to keep a block positive definite.
constexpr double kShrinkage = 0.999;
// A block is solved once a sweep changes it by under this share of all the sweeps' change.
constexpr double kSweepTolerance = 3e-3;
constexpr int kMaxSweeps = 300;

}  // namespace

void LinkageBlocks::match_set() {
  slots_.clear();
  for (Index s = 0; s < set_.size(); ++s) {
    if (set_[s].squared_norm > 0) slots_.push_back(s);
  }
  std::ranges::sort(slots_, {}, [&](Index s) { return set_[s].column; });
  Indices columns;
  for (const Index s : slots_) columns.push_back(set_[s].column);
  if (columns == columns_) return;
  match_band(columns);
  cut();
}

// Keeps the products that are known. Each of the others is the work of a new column if it has one,
// and otherwise of the later column.
void LinkageBlocks::match_band(const Indices& columns) {
  constexpr Index kNew = -1;
  const Index count = std::ssize(columns);
  Indices before(count);
  for (Index i = 0, old = 0; i < count; ++i) {
    while (old < std::ssize(columns_) && columns_[old] < columns[i]) ++old;
    before[i] = old < std::ssize(columns_) && columns_[old] == columns[i] ? old : kNew;
  }
  decltype(band_) band(kLongest, count);
  std::vector<Indices> partners(count);
  for (Index i = 0; i < count; ++i) {
    for (Index k = std::max<Index>(i - kLongest + 1, 0); k <= i; ++k) {
      if (before[i] != kNew && before[k] == kNew) {
        partners[k].push_back(i);
      } else if (before[i] == kNew || before[i] - before[k] >= kLongest) {
        partners[i].push_back(k);
      } else {
        band(i - k, i) = band_(before[i] - before[k], before[i]);
      }
    }
  }
  Indices busy;
  for (Index i = 0; i < count; ++i) {
    if (!partners[i].empty()) busy.push_back(i);
  }
  const double flops = 2.0 * kLongest * set_.problem().y.size() * busy.size();
  parallel_for(std::ssize(busy), flops, [&](Index task) {
    const Index i = busy[task];
    Indices others;
    for (const Index k : partners[i]) others.push_back(slots_[k]);
    const Vector products = set_.packed()->plain_products(slots_[i], others);
    for (Index c = 0; c < products.size(); ++c) {
      const Index k = partners[i][c];
      band(std::abs(i - k), std::max(i, k)) = products[c];
    }
  });
  band_ = std::move(band);
  columns_ = columns;
}

double LinkageBlocks::correlation(Index earlier, Index later) const {
  if (earlier == later) return 1;
  const double squares = band_(0, earlier) * band_(0, later);
  if (!(squares > 0)) return 0;
  return kShrinkage * std::clamp(band_(later - earlier, later) / std::sqrt(squares), -1.0, 1.0);
}

void LinkageBlocks::cut() {
  const Index count = std::ssize(columns_);
  Vector strongest = Vector::Zero(count + 1);  // across a cut before each position
  for (Index i = 0; i < count; ++i) {
    double so_far = 0;
    for (Index k = std::max<Index>(i - kLongest + 1, 0); k < i; ++k) {
      so_far = std::max(so_far, std::abs(correlation(k, i)));
      strongest[k + 1] = std::max(strongest[k + 1], so_far);
    }
  }
  blocks_.clear();
  for (Index begin = 0; begin < count; begin = blocks_.back().end) {
    Index offset = 0;
    strongest.segment(begin + 1, std::min<Index>(kLongest, count - begin)).minCoeff(&offset);
    blocks_.push_back({begin, begin + 1 + offset});
  }
}

// By coordinate descent.
void LinkageBlocks::solve_block(Range block, Penalty penalty, const Vector& products,
                                Vector& b) const {
  using Short = Eigen::Matrix<double, kLongest, 1>;
  const auto slots = std::span(slots_).subspan(block.begin, block.size());
  Eigen::Matrix<double, kLongest, kLongest> gram;
  Short gradient = Short::Zero();
  Short moved = Short::Zero();
  gram.setZero();
  for (Index j = 0; j < block.size(); ++j) {
    gradient[j] = products[slots[j]];
    for (Index i = 0; i <= j; ++i) {
      gram(i, j) = gram(j, i) =
          correlation(block.begin + i, block.begin + j) *
          std::sqrt(set_[slots[i]].squared_norm * set_[slots[j]].squared_norm);
    }
  }
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    double largest = 0;
    for (Index j = 0; j < block.size(); ++j) {
      const WorkingSet::Slot& slot = set_[slots[j]];
      double& coefficient = b[slots[j]];
      const double updated =
          soft_threshold(set_.problem(), gradient[j] + gram(j, j) * coefficient,
                         penalty.l1 * slot.l1_factor, gram(j, j) + penalty.l2 * slot.l2_factor);
      const double change = updated - std::exchange(coefficient, updated);
      gradient -= change * gram.col(j);
      moved[j] += change;
      largest = std::max(largest, std::abs(change));
    }
    if (largest <= kSweepTolerance * moved.lpNorm<Eigen::Infinity>()) return;
  }
}

Vector LinkageBlocks::solve(Penalty penalty, const Vector& b, const Vector& products) const {
  Vector solution = b;
  parallel_pieces({0, std::ssize(blocks_)}, 32, 2000.0 * b.size(), [&](Range piece) {
    for (Index k = piece.begin; k < piece.end; ++k)
      solve_block(blocks_[k], penalty, products, solution);
  });
  return solution;
}

}  // namespace lsq
