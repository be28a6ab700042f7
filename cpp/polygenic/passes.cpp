#include "polygenic/passes.hpp"

#include "polygenic/single_products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// The variants that a plain product reads at a time.
constexpr Index kProductBlock = 1024;
// Sweeps within a block end when one gains less than this share of what the first gained.
constexpr double kSweepGain = 0.05;
constexpr int kMostSweeps = 10;
// The search for an effect ends at a step below this many of its standard errors.
constexpr double kSearchTolerance = 0.05;
constexpr int kMostSearchSteps = 20;

// The posterior mean of an effect, given an estimate with a certain information.
class Shrinker {
 public:
  struct Point {
    double mean;
    double slope;  // by the estimate
  };

  Shrinker(const EffectPrior& prior, double information)
      : precision_(information / prior.noise),
        small_(1 - 1 / (1 + information * prior.small)),
        gap_(1 - 1 / (1 + information * prior.large) - small_),
        odds_against_((1 - prior.share) / prior.share *
                      std::sqrt((1 - small_) / (1 - small_ - gap_))) {}

  double precision() const { return precision_; }

  Point at(double estimate) const {
    const double chi_square = precision_ * estimate * estimate;
    const double chance = 1 / (1 + odds_against_ * std::exp(-0.5 * chi_square * gap_));
    const double kept = small_ + chance * gap_;
    return {kept * estimate, kept + chi_square * chance * (1 - chance) * gap_ * gap_};
  }

 private:
  double precision_;
  double small_;  // the share of the estimate that a small effect keeps
  double gap_;    // what a large one keeps beyond that
  double odds_against_;
};

// The best effect of one variant, given the others. `score` is its product with the residuals.
//
// The other effects have absorbed part of its signal and of its noise, so its evidence is weighed
// with the information I that remains: the reaction term of Thouless, Anderson and Palmer, without
// which large effects are missed. The effect is the posterior mean β(b) of the estimate
// b = β + score/I. Solving for b exactly makes each update a descent, so the passes cannot cycle.
double best_effect(const EffectPrior& prior, double squares, double score, double effect) {
  const double total = score + squares * effect;
  if (prior.share == 0) return total * prior.small / (1 + squares * prior.small);
  const double information = prior.efficiency * squares;
  const double absorbed = squares - information;
  const Shrinker shrinker(prior, information);
  // Newton's method, within a bracket, for information · b + absorbed · β(b) = |total|.
  double low = std::abs(total) / squares;
  double high = std::abs(total) / information;
  double estimate = std::clamp(std::abs(effect + score / information), low, high);
  double mean = 0;
  for (int iteration = 0; iteration < kMostSearchSteps; ++iteration) {
    const Shrinker::Point point = shrinker.at(estimate);
    const double surplus = information * estimate + absorbed * point.mean - std::abs(total);
    const double step = -surplus / (information + absorbed * point.slope);
    mean = point.mean + point.slope * step;
    if (shrinker.precision() * step * step <= kSearchTolerance * kSearchTolerance) break;
    (surplus > 0 ? high : low) = estimate;
    estimate += step;
    if (estimate <= low || estimate >= high) estimate = (low + high) / 2;
  }
  return std::copysign(mean, total);
}

// Updates one column's effects in a block, given their products with the residuals.
void sweep_block(const EffectPrior& prior, const Eigen::Ref<const SingleRows>& gram,
                 float gram_scale, const Index* group, Eigen::VectorXf scores,
                 Eigen::Ref<Eigen::VectorXf> effects) {
  double first_gain = 0;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    double gain = 0;
    for (Index j = 0; j < effects.size(); ++j) {
      const double squares = gram_scale * gram(j, j);
      if (group[j] == prior.left_out || squares <= 0) continue;
      const auto step =
          static_cast<float>(best_effect(prior, squares, scores[j], effects[j]) - effects[j]);
      effects[j] += step;
      scores -= (step * gram_scale) * gram.row(j).transpose();
      gain += squares * step * step;
    }
    if (sweep == 0) first_gain = gain;
    if (gain <= kSweepGain * first_gain) return;
  }
}

}  // namespace

Array2d standardized_cross(const StandardizedCalls& z, const ArrayView& v) {
  const SinglePanels factors(v);
  Array2d products = checked_array(z.calls.cols(), v.cols());
  const double flops = z.calls.stored() * v.cols();
  parallel_pieces({0, z.calls.cols()}, kProductBlock, flops, [&](Range block) {
    products.middleRows(block.begin, block.size()) =
        z.scale.segment(block.begin, block.size()).asDiagonal() *
        single_cross(z.calls, block, factors).to_array();
    checkpoint();
  });
  return products;
}

Array2d kinship_times(const StandardizedCalls& z, const ArrayView& v, const Counts& left_out) {
  const SinglePanels factors(v);
  const SinglePanels product(v.rows(), v.cols());
  const Range all{0, z.calls.cols()};
  for (Index b = 0; b < all.pieces(kProductBlock); ++b) {
    const Range block = all.piece(b, kProductBlock);
    const SinglePanels weights = single_cross(z.calls, block, factors);
    for (Index j = block.begin; j < block.end; ++j) {
      const auto squared_scale = static_cast<float>(z.scale[j] * z.scale[j]);
      for (Index k = 0; k < v.cols(); ++k)
        weights(j - block.begin, k) *= z.group[j] == left_out[k] ? 0 : squared_scale;
    }
    add_single_product(z.calls, block, weights, product);
    checkpoint();
  }
  return product.to_array();
}

Array2d variational_pass(const StandardizedCalls& z, const ArrayView& loadings,
                         const Eigen::Ref<const SingleRows>& grams, float gram_scale,
                         const std::vector<EffectPrior>& priors, const ArrayView& residuals,
                         Eigen::Ref<Eigen::MatrixXf> effects) {
  const Index columns = residuals.cols();
  // The residuals drift into the span of Q. `drift` holds their coordinates there.
  const SinglePanels drifting(residuals);
  Eigen::MatrixXf drift = Eigen::MatrixXf::Zero(loadings.cols(), columns);
  const Range all{0, z.calls.cols()};
  for (Index b = 0; b < all.pieces(kSweepBlock); ++b) {
    const Range block = all.piece(b, kSweepBlock);
    const Index size = block.size();
    const Eigen::MatrixXf along = loadings.middleRows(block.begin, size).cast<float>();
    const Eigen::VectorXf scale = z.scale.segment(block.begin, size).cast<float>();
    const SinglePanels products = single_cross(z.calls, block, drifting);
    const SinglePanels steps(size, columns);
    parallel_for(columns, 16.0 * columns * size * size, [&](Index k) {
      Eigen::VectorXf scores = -(along * drift.col(k));
      for (Index j = 0; j < size; ++j) scores[j] += scale[j] * products(j, k);
      auto own = effects.col(k).segment(block.begin, size);
      Eigen::VectorXf decrease = own;
      sweep_block(priors[k], grams.block(block.begin, 0, size, size), gram_scale,
                  &z.group[block.begin], scores, own);
      decrease -= own;
      drift.col(k) += along.transpose() * decrease;
      for (Index j = 0; j < size; ++j) steps(j, k) = scale[j] * decrease[j];
    });
    add_single_product(z.calls, block, steps, drifting);
    checkpoint();
  }
  return drifting.to_array();
}

}  // namespace lsq
