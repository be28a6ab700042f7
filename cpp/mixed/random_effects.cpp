#include "mixed/random_effects.hpp"

#include "runtime/call.hpp"

namespace lsq {
namespace {

// Up to this many effects beyond the first term, a dense tail costs less than seeking an order.
constexpr Index kCheapTail = 1500;

// Calls f with the widths of two terms as compile-time constants where they are small, so that the
// loops over a block unroll.
template <typename F>
void with_widths(Index rows, Index cols, const F& f) {
  if (rows > 2 || cols > 2) return f.template operator()<Eigen::Dynamic, Eigen::Dynamic>();
  with_count<2>(rows, [&]<int Rows>() {
    with_count<2>(cols, [&]<int Cols>() { f.template operator()<Rows, Cols>(); });
  });
}

template <int Rows, int Cols>
using Small =
    Eigen::Matrix<double, Rows, Cols, Cols == 1 && Rows != 1 ? Eigen::ColMajor : Eigen::RowMajor>;

}  // namespace

RandomEffects::Crossing RandomEffects::cross(const std::vector<RandomTerm>& terms, Index first,
                                             Index second) {
  const RandomTerm &left = terms[first], &right = terms[second];
  const Index n = left.groups.size(), height = left.columns.cols(), width = right.columns.cols();
  Crossing crossing{first, second, {}, {}, {}};
  const auto add_row = [&](Index i, Index block) {
    double* out = &crossing.values[block * height * width];
    for (Index a = 0; a < height; ++a) {
      for (Index b = 0; b < width; ++b) *out++ += left.columns(i, a) * right.columns(i, b);
    }
  };
  if (left.groups == right.groups) {
    for (std::int32_t l = 0; l < left.levels; ++l) crossing.levels.emplace_back(l, l);
    crossing.values.resize(left.levels * height * width);
    for (Index i = 0; i < n; ++i) add_row(i, left.groups[i]);
    return crossing;
  }
  Indices next(left.levels + 1), sorted(n), block_of(right.levels, -1);
  for (const Index level : left.groups) ++next[level + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (Index i = 0; i < n; ++i) sorted[next[left.groups[i]]++] = i;
  for (const Index i : sorted) {
    Index& block = block_of[right.groups[i]];
    if (block < 0 || crossing.levels[block].first != left.groups[i]) {
      block = std::ssize(crossing.levels);
      crossing.levels.emplace_back(left.groups[i], right.groups[i]);
      crossing.values.resize(crossing.values.size() + height * width);
    }
    add_row(i, block);
  }
  return crossing;
}

template <typename Visit>
void RandomEffects::for_each_entry(const Crossing& crossing, const Visit& visit) const {
  const Index height = widths_[crossing.first], width = widths_[crossing.second];
  for (const auto& [left, right] : crossing.levels) {
    const Index top = offsets_[crossing.first] + left * height,
                side = offsets_[crossing.second] + right * width;
    for (Index a = 0; a < height; ++a) {
      for (Index b = 0; b < width; ++b) visit(top + a, side + b);
    }
  }
}

RandomEffects::RandomEffects(const std::vector<RandomTerm>& terms) {
  for (const RandomTerm& term : terms) {
    widths_.push_back(term.columns.cols());
    offsets_.push_back(offsets_.back() + term.levels * widths_.back());
  }
  if (offsets_.back() >= std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("a mixed model may have at most 2³¹ − 1 random effects");
  }
  std::vector<SparseCholesky::Entry> entries;
  bool nested = true;  // then the given order makes no fill
  for (Index first = 0; first < std::ssize(terms); ++first) {
    for (Index second = first; second < std::ssize(terms); ++second) {
      crossings_.push_back(cross(terms, first, second));
      nested = nested && std::ssize(crossings_.back().levels) == terms[first].levels;
      for_each_entry(crossings_.back(), [&](Index i, Index j) {
        if (i < j) entries.emplace_back(i, j);
      });
      checkpoint();
    }
  }
  cholesky_.emplace(offsets_.back(), entries,
                    !nested && offsets_.back() - offsets_[1] > kCheapTail);
  for (Crossing& crossing : crossings_) {
    for_each_entry(crossing,
                   [&](Index i, Index j) { crossing.places.push_back(cholesky_->place(i, j)); });
  }
}

double RandomEffects::factor(std::vector<Array2d> factors) {
  factors_ = std::move(factors);
  inverted_ = false;
  cholesky_->set_identity();
  for (const Crossing& crossing : crossings_) {
    const Index height = widths_[crossing.first], width = widths_[crossing.second];
    with_widths(height, width, [&]<int Rows, int Cols>() {
      const Small<Rows, Rows> left = factors_[crossing.first].transpose();
      const Small<Cols, Cols> right = factors_[crossing.second];
      Small<Rows, Cols> half(height, width), block(height, width);
      for (std::size_t at = 0; at < crossing.values.size(); at += block.size()) {
        half = left.lazyProduct(Small<Rows, Cols>::Map(&crossing.values[at], height, width));
        block = half.lazyProduct(right);
        for (Index a = 0; a < block.rows(); ++a) {
          for (Index b = crossing.first == crossing.second ? a : 0; b < block.cols(); ++b) {
            cholesky_->at(crossing.places[at + a * width + b]) += block(a, b);
          }
        }
      }
    });
  }
  return cholesky_->factor();
}

void RandomEffects::require_inverse() {
  if (!std::exchange(inverted_, true)) cholesky_->invert();
}

// d log |M| = 2 tr(M⁻¹ Λ'Z'Z dΛ), which reads M⁻¹ only where Z'Z has a block.
std::vector<Array2d> RandomEffects::log_determinant_gradient() {
  require_inverse();
  std::vector<Array2d> gradient;
  for (const Index width : widths_) gradient.push_back(Array2d::Zero(width, width));
  for (const Crossing& crossing : crossings_) {
    const Index height = widths_[crossing.first], width = widths_[crossing.second];
    with_widths(height, width, [&]<int Rows, int Cols>() {
      const Small<Rows, Rows> left = factors_[crossing.first];
      const Small<Cols, Cols> right = factors_[crossing.second];
      Small<Rows, Rows> for_left = Small<Rows, Rows>::Zero(height, height);
      Small<Cols, Cols> for_right = Small<Cols, Cols>::Zero(width, width);
      Small<Rows, Cols> inverse(height, width), half(height, width);
      for (std::size_t at = 0; at < crossing.values.size(); at += inverse.size()) {
        const auto block = Small<Rows, Cols>::Map(&crossing.values[at], height, width);
        for (Index k = 0; k < inverse.size(); ++k)
          inverse.data()[k] = cholesky_->at(crossing.places[at + k]);
        half = block.lazyProduct(right);
        for_left += half.lazyProduct(inverse.transpose());
        half = left.lazyProduct(inverse);
        for_right += block.transpose().lazyProduct(half);
      }
      gradient[crossing.first] += 2 * for_left;
      if (crossing.first != crossing.second) gradient[crossing.second] += 2 * for_right;
    });
  }
  return gradient;
}

RowMajor RandomEffects::inverse_blocks(Index term) {
  require_inverse();
  const Crossing& own =
      *std::find_if(crossings_.begin(), crossings_.end(),
                    [&](const Crossing& crossing) { return crossing.first == term; });
  RowMajor blocks(std::ssize(own.levels), widths_[term] * widths_[term]);
  for (Index k = 0; k < blocks.size(); ++k) blocks.data()[k] = cholesky_->at(own.places[k]);
  return blocks;
}

RowMajor RandomEffects::scaled(const RowMajor& v, bool transposed) const {
  RowMajor result = RowMajor::Zero(v.rows(), v.cols());
  for (std::size_t term = 0; term < widths_.size(); ++term) {
    const Index width = widths_[term];
    const Array2d factor = transposed ? Array2d(factors_[term].transpose()) : factors_[term];
    for (Index top = offsets_[term]; top < offsets_[term + 1]; top += width) {
      for (Index a = 0; a < width; ++a) {
        for (Index b = 0; b < width; ++b) {
          for (Index c = 0; c < v.cols(); ++c) result(top + a, c) += factor(a, b) * v(top + b, c);
        }
      }
    }
  }
  return result;
}

RowMajor RandomEffects::gram_times(const RowMajor& v) const {
  RowMajor result = RowMajor::Zero(v.rows(), v.cols());
  for (const Crossing& crossing : crossings_) {
    const double* value = crossing.values.data();
    const bool mirrored = crossing.first != crossing.second;
    for_each_entry(crossing, [&](Index i, Index j) {
      const double entry = *value++;
      for (Index c = 0; c < v.cols(); ++c) result(i, c) += entry * v(j, c);
      for (Index c = 0; mirrored && c < v.cols(); ++c) result(j, c) += entry * v(i, c);
    });
  }
  return result;
}

}  // namespace lsq
