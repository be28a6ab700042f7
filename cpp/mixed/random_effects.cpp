#include "mixed/random_effects.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Up to this many effects beyond the first term, a dense tail costs less than seeking an order.
constexpr Index kCheapTail = 1500;
// The levels, or the blocks of Z'Z, of one task: some tens of microseconds of work.
constexpr Index kTaskLevels = 2048;
// The time of an operation on a scattered entry, in the flops of a dense kernel.
constexpr double kEntryFlops = 32;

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

// Sums over the rows of each level of a term: entry (level, c) is Σ left(c)[i] · right(c)[i]. A
// task takes one c and a block of rows that is long enough to repay its own vector of sums.
RowMajor level_sums(const RandomTerm& term, Index count, FunctionRef<const double*(Index)> left,
                    FunctionRef<const double*(Index)> right) {
  const Range rows{0, std::ssize(term.groups)};
  const Index height = std::max<Index>(2 * term.levels, 8 * kTaskLevels);
  const double flops = kEntryFlops * rows.size();
  std::vector<Vector> sums(count);
  parallel_for(count, flops * count, [&](Index c) {
    const double *a = left(c), *b = right(c);
    sums[c] = parallel_sum(rows.pieces(height), flops, [&](Index task) {
      Vector part = Vector::Zero(term.levels);
      const Range own = rows.piece(task, height);
      for (Index i = own.begin; i < own.end; ++i) part[term.groups[i]] += a[i] * b[i];
      return part;
    });
    checkpoint();
  });
  RowMajor result(term.levels, count);
  parallel_pieces({0, term.levels}, kTaskLevels, kEntryFlops * result.size(), [&](Range levels) {
    for (Index c = 0; c < count; ++c) {
      for (Index l = levels.begin; l < levels.end; ++l) result(l, c) = sums[c][l];
    }
  });
  return result;
}

// The level of `outer` that holds each level of `inner`, or nothing if they are not nested.
std::optional<Indices> enclosing_levels(const RandomTerm& inner, const RandomTerm& outer) {
  if (inner.groups.data() == outer.groups.data()) return indices({0, inner.levels});
  Indices enclosing(inner.levels, -1);
  for (std::size_t i = 0; i < inner.groups.size(); ++i) {
    const Index before = std::exchange(enclosing[inner.groups[i]], outer.groups[i]);
    if (before >= 0 && before != outer.groups[i]) return std::nullopt;
  }
  return enclosing;
}

}  // namespace

void RandomEffects::fill(Crossing& crossing) const {
  const RandomTerm &left = terms_[crossing.first], &right = terms_[crossing.second];
  const Index width = right.width();
  // The rows of a block form a group, so the blocks are the level sums of this term.
  RandomTerm cells = left;
  Indices block_of_row;
  if (auto enclosing = enclosing_levels(left, right)) {
    crossing.starts = indices({0, left.levels + 1});
    crossing.right = std::move(*enclosing);
  } else {
    const Index n = std::ssize(left.groups);
    Indices ends(left.levels + 1), sorted(n), latest_block(right.levels, -1);
    for (const Index level : left.groups) ++ends[level + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (Index i = 0; i < n; ++i) sorted[ends[left.groups[i]]++] = i;
    block_of_row.resize(n);
    crossing.starts = {0};
    for (Index level = 0, k = 0; level < left.levels; ++level) {
      for (; k < ends[level]; ++k) {
        const Index other = right.groups[sorted[k]];
        if (latest_block[other] < crossing.starts.back()) {
          latest_block[other] = std::ssize(crossing.right);
          crossing.right.push_back(other);
        }
        block_of_row[sorted[k]] = latest_block[other];
      }
      crossing.starts.push_back(std::ssize(crossing.right));
    }
    cells.groups = block_of_row;
    cells.levels = std::ssize(crossing.right);
  }
  crossing.blocks = level_sums(
      cells, left.width() * width, [&](Index c) { return left.columns.col(c / width).data(); },
      [&](Index c) { return right.columns.col(c % width).data(); });
}

const RandomEffects::Crossing& RandomEffects::crossing(Index first, Index second) const {
  return *std::ranges::find_if(
      crossings_, [&](const Crossing& c) { return c.first == first && c.second == second; });
}

template <typename Visit>
void RandomEffects::for_each_entry(const Crossing& crossing, Range levels,
                                   const Visit& visit) const {
  const Index height = terms_[crossing.first].width(), width = terms_[crossing.second].width();
  for (Index level = levels.begin; level < levels.end; ++level) {
    const Index top = offsets_[crossing.first] + level * height;
    for (Index block = crossing.starts[level]; block < crossing.starts[level + 1]; ++block) {
      const Index side = offsets_[crossing.second] + crossing.right[block] * width;
      for (Index a = 0; a < height; ++a) {
        for (Index b = 0; b < width; ++b)
          visit((block * height + a) * width + b, top + a, side + b);
      }
    }
  }
}

RandomEffects::RandomEffects(std::vector<RandomTerm> terms) : terms_(std::move(terms)) {
  for (Index first = 0; first < std::ssize(terms_); ++first) {
    const Range effects{size(), size() + terms_[first].levels * terms_[first].width()};
    const Index length = kTaskLevels * terms_[first].width();
    for (Index k = 0; k < effects.pieces(length); ++k) {
      pieces_.push_back({first, effects.piece(k, length)});
    }
    offsets_.push_back(effects.end);
    for (Index second = first; second < std::ssize(terms_); ++second) {
      crossings_.push_back({first, second, {}, {}, {}, {}});
    }
  }
  if (size() >= std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("a mixed model may have at most 2³¹ − 1 random effects");
  }
  const double flops = kEntryFlops * terms_[0].groups.size() * crossings_.size();
  parallel_for(std::ssize(crossings_), flops, [&](Index k) { fill(crossings_[k]); });

  std::vector<SparseCholesky::Entry> entries;
  Index most = 0;
  for (const Crossing& crossing : crossings_) most += crossing.blocks.size();
  entries.reserve(most);
  bool nested = true;  // then the given order makes no fill
  for (const Crossing& crossing : crossings_) {
    const Index levels = terms_[crossing.first].levels;
    nested = nested && crossing.blocks.rows() == levels;
    for_each_entry(crossing, {0, levels}, [&](Index, Index i, Index j) {
      if (i < j) entries.emplace_back(i, j);
    });
  }
  cholesky_.emplace(size(), entries, !nested && size() - offsets_[1] > kCheapTail);
  for (Crossing& crossing : crossings_) {
    crossing.places = Buffer<SparseCholesky::Place>(crossing.blocks.size());
    const Index levels = terms_[crossing.first].levels;
    const Index length = ceil_div(kTaskLevels * levels, crossing.blocks.rows());
    parallel_pieces({0, levels}, length, 4 * kEntryFlops * crossing.blocks.size(), [&](Range own) {
      for_each_entry(crossing, own, [&](Index at, Index i, Index j) {
        crossing.places[at] = cholesky_->place(i, j);
      });
    });
  }
}

double RandomEffects::factor(PerTerm factors) {
  factors_ = std::move(factors);
  inverted_ = false;
  cholesky_->set_diagonal(1);
  for (const Crossing& crossing : crossings_) {
    const Index height = terms_[crossing.first].width(), width = terms_[crossing.second].width();
    const double flops = kEntryFlops * crossing.blocks.size() * (height + width);
    parallel_pieces({0, crossing.blocks.rows()}, kTaskLevels, flops, [&](Range blocks) {
      with_widths(height, width, [&]<int Rows, int Cols>() {
        const Small<Rows, Rows> left = factors_[crossing.first];
        const Small<Cols, Cols> right = factors_[crossing.second];
        Small<Rows, Cols> half(height, width), block(height, width);
        for (Index k = blocks.begin; k < blocks.end; ++k) {
          const auto* places = &crossing.places[k * block.size()];
          half = left.lazyProduct(
              Small<Rows, Cols>::Map(crossing.blocks.row(k).data(), height, width));
          block = half.lazyProduct(right);
          for (Index a = 0; a < block.rows(); ++a) {
            for (Index b = crossing.first == crossing.second ? a : 0; b < block.cols(); ++b) {
              cholesky_->at(places[a * width + b]) += block(a, b);
            }
          }
        }
      });
    });
  }
  return cholesky_->factor();
}

void RandomEffects::require_inverse() {
  if (!std::exchange(inverted_, true)) cholesky_->invert();
}

// d log |M| = 2 tr(M⁻¹ ΛZ'Z dΛ), which reads M⁻¹ only where Z'Z has a block.
PerTerm RandomEffects::log_determinant_gradient() {
  require_inverse();
  PerTerm gradient;
  for (const RandomTerm& term : terms_)
    gradient.push_back(Array2d::Zero(term.width(), term.width()));
  for (const Crossing& crossing : crossings_) {
    const Index height = terms_[crossing.first].width(), width = terms_[crossing.second].width();
    const double flops = 2 * kEntryFlops * crossing.blocks.size() * (height + width);
    const Range all{0, crossing.blocks.rows()};
    // The sums for the first term and for the second, as two diagonal blocks.
    const Array2d sums = parallel_sum(all.pieces(kTaskLevels), flops, [&](Index task) {
      const Range blocks = all.piece(task, kTaskLevels);
      Array2d both = Array2d::Zero(height + width, height + width);
      with_widths(height, width, [&]<int Rows, int Cols>() {
        const Small<Rows, Rows> left = factors_[crossing.first];
        const Small<Cols, Cols> right = factors_[crossing.second];
        Small<Rows, Rows> for_left = Small<Rows, Rows>::Zero(height, height);
        Small<Cols, Cols> for_right = Small<Cols, Cols>::Zero(width, width);
        Small<Rows, Cols> inverse(height, width), half(height, width);
        for (Index k = blocks.begin; k < blocks.end; ++k) {
          const auto block = Small<Rows, Cols>::Map(crossing.blocks.row(k).data(), height, width);
          for (Index e = 0; e < inverse.size(); ++e) {
            inverse.data()[e] = cholesky_->at(crossing.places[k * inverse.size() + e]);
          }
          half = block.lazyProduct(right);
          for_left += half.lazyProduct(inverse.transpose());
          half = left.lazyProduct(inverse);
          for_right += block.transpose().lazyProduct(half);
        }
        both.block<Rows, Rows>(0, 0, height, height) = for_left;
        both.block<Cols, Cols>(height, height, width, width) = for_right;
      });
      return both;
    });
    gradient[crossing.first] += 2 * sums.topLeftCorner(height, height);
    if (crossing.first != crossing.second) {
      gradient[crossing.second] += 2 * sums.bottomRightCorner(width, width);
    }
  }
  return gradient;
}

RowMajor RandomEffects::inverse_blocks(Index term) {
  require_inverse();
  const Crossing& own = crossing(term, term);
  RowMajor blocks(own.blocks.rows(), own.blocks.cols());
  for (Index k = 0; k < blocks.size(); ++k) blocks.data()[k] = cholesky_->at(own.places[k]);
  return blocks;
}

void RandomEffects::for_each_piece(Index cols, FunctionRef<void(Index, Range)> body) const {
  parallel_for(std::ssize(pieces_), kEntryFlops * size() * cols,
               [&](Index k) { body(pieces_[k].term, pieces_[k].effects); });
}

RowMajor RandomEffects::times_blocks(const PerTerm& blocks, const RowMajor& v) const {
  RowMajor result(v.rows(), v.cols());
  for_each_piece(v.cols(), [&](Index term, Range effects) {
    const Array2d& block = blocks[term];
    const Index width = block.rows();
    auto own = result.middleRows(effects.begin, effects.size());
    if (width == 1) {
      own = block(0, 0) * v.middleRows(effects.begin, effects.size());
      return;
    }
    for (Index top = effects.begin; top < effects.end; top += width) {
      for (Index a = 0; a < width; ++a) {
        for (Index c = 0; c < v.cols(); ++c) {
          double sum = 0;
          for (Index b = 0; b < width; ++b) sum += block(a, b) * v(top + b, c);
          result(top + a, c) = sum;
        }
      }
    }
  });
  return result;
}

PerTerm RandomEffects::level_products(const RowMajor& a, const RowMajor& b) const {
  std::vector<Array2d> parts(pieces_.size());
  parallel_for(std::ssize(pieces_), kEntryFlops * a.size(), [&](Index k) {
    const auto [term, effects] = pieces_[k];
    const Index width = terms_[term].width();
    parts[k] = Array2d::NullaryExpr(width, width, [&, effects = effects](Index i, Index j) {
      double sum = 0;
      for (Index top = effects.begin; top < effects.end; top += width) {
        for (Index c = 0; c < a.cols(); ++c) sum += a(top + i, c) * b(top + j, c);
      }
      return sum;
    });
  });
  PerTerm sums;
  for (std::size_t k = 0; k < parts.size(); ++k) {
    if (pieces_[k].term == std::ssize(sums)) {
      sums.push_back(parts[k]);
    } else {
      sums.back() += parts[k];
    }
  }
  return sums;
}

RowMajor RandomEffects::gram_times(const RowMajor& v) const {
  const Index cols = v.cols();
  RowMajor result(v.rows(), cols);
  for_each_piece(cols,
                 [&](Index, Range own) { result.middleRows(own.begin, own.size()).setZero(); });
  for (const Crossing& crossing : crossings_) {
    const Range levels{0, terms_[crossing.first].levels};
    const double* entries = crossing.blocks.data();
    // A task owns its rows of the first term, and sums what it adds to the second on its own.
    const Index top = offsets_[crossing.second];
    const Index shared =
        crossing.first == crossing.second ? 0 : offsets_[crossing.second + 1] - top;
    const Index blocks = std::max(kTaskLevels, shared);
    const Index length = ceil_div(blocks * levels.size(), crossing.blocks.rows());
    const double flops = kEntryFlops * crossing.blocks.size() * cols;
    result.middleRows(top, shared) += parallel_sum(levels.pieces(length), flops, [&](Index task) {
      RowMajor mirrored = RowMajor::Zero(shared, cols);
      for_each_entry(crossing, levels.piece(task, length), [&](Index at, Index i, Index j) {
        for (Index c = 0; c < cols; ++c) result(i, c) += entries[at] * v(j, c);
        if (shared == 0) return;
        for (Index c = 0; c < cols; ++c) mirrored(j - top, c) += entries[at] * v(i, c);
      });
      return mirrored;
    });
  }
  return result;
}

RowMajor RandomEffects::cross(const ArrayView& v) const {
  const Index cols = v.cols();
  RowMajor result(size(), cols);
  parallel_for(std::ssize(terms_), kEntryFlops * v.size(), [&](Index k) {
    const RandomTerm& term = terms_[k];
    RowMajor::Map(result.data() + offsets_[k] * cols, term.levels, term.width() * cols) =
        level_sums(
            term, term.width() * cols, [&](Index c) { return term.columns.col(c / cols).data(); },
            [&](Index c) { return v.col(c % cols).data(); });
  });
  return result;
}

void RandomEffects::subtract_product(const RowMajor& b, Range rows,
                                     Eigen::Ref<Array2d> target) const {
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    const RandomTerm& term = terms_[k];
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index top = offsets_[k] + term.groups[i] * term.width();
      for (Index a = 0; a < term.width(); ++a) {
        for (Index c = 0; c < b.cols(); ++c) {
          target(i - rows.begin, c) -= term.columns(i, a) * b(top + a, c);
        }
      }
    }
  }
}

}  // namespace lsq
