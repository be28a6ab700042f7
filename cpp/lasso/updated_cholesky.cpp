#include "lasso/updated_cholesky.hpp"

#include "dense/gram.hpp"
#include "matrix/columns.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr double kSmallestPivot = 1e-13;
// Columns appended at once. Up to this order, appending is also faster than a blocked
// factorisation.
constexpr Index kBlock = 48;

// L⁻¹B in place, for the leading rows and columns of `lower`.
void forward_substitute(const Array2d& lower, Eigen::Ref<Array2d> b) {
  constexpr Index kStep = 8;
  const Index k = b.rows();
  ColumnPointers below;
  Array2d solved(kStep, b.cols());
  for (Index top = 0; top < k; top += kStep) {
    const Index end = std::min(top + kStep, k);
    below.clear();
    for (Index i = top; i < end; ++i) {
      const double reciprocal = 1 / lower(i, i);
      for (Index c = 0; c < b.cols(); ++c) {
        const double x = b(i, c) *= reciprocal;
        solved(i - top, c) = -x;
        for (Index j = i + 1; j < end; ++j) b(j, c) -= lower(j, i) * x;
      }
      below.push_back(lower.col(i).data() + end);
    }
    add_combinations_serially(below, solved, b.bottomRows(k - end));
  }
}

}  // namespace

void UpdatedCholesky::reserve(Index size) {
  if (size <= lower_.rows()) return;
  const Index capacity = capacity_for(size);
  Array2d grown = checked_array(capacity, capacity);
  grown.topLeftCorner(size_, size_).triangularView<Eigen::Lower>() =
      lower_.topLeftCorner(size_, size_);
  lower_ = std::move(grown);
}

void UpdatedCholesky::factor(Index size, FunctionRef<void(Index, double*)> column) {
  size_ = 0;
  if (size <= kBlock) return append(size, column);
  reserve(size);
  Gram gram(size, size);
  parallel_pieces({0, size}, 32, 8.0 * size * size, [&](Range cols) {
    Vector entries(cols.end);
    for (Index j = cols.begin; j < cols.end; ++j) {
      column(j, entries.data());
      for (Index i = 0; i <= j; ++i) gram(i, j) = entries[i];
    }
  });
  const Vector diagonal = gram.diagonal();
  const auto triangle = std::move(gram).cholesky();
  if (!triangle) return append(size, column);
  const PanelMatrix& upper = triangle->entries();
  parallel_pieces({0, size}, 16, 8.0 * size * size, [&](Range cols) {
    for (Index h = cols.begin / kLanes; h < upper.panels(); ++h) {
      for (Index i = cols.begin; i < cols.end; ++i)
        store(&lower_(h * kLanes, i), upper.panel(h)[i]);
    }
  });
  if ((lower_.diagonal().head(size).cwiseAbs2() - kSmallestPivot * diagonal).minCoeff() < 0) {
    return append(size, column);
  }
  size_ = size;
}

void UpdatedCholesky::append(Index count, FunctionRef<void(Index, double*)> column) {
  reserve(size_ + count);
  for (const Index end = size_ + count; size_ < end;) {
    const Index k = size_;
    const Index width = std::min(kBlock, end - k);
    Array2d added(round_up(k + width, 8), width);
    for (Index c = 0; c < width; ++c) column(k + c, added.col(c).data());
    parallel_pieces({0, width},
                    width > 12  ? 12
                    : width > 6 ? 6
                                : 3,
                    1.0 * k * k * width, [&](Range cols) {
                      forward_substitute(lower_, added.block(0, cols.begin, k, cols.size()));
                    });
    lower_.block(k, 0, width, k) = added.topRows(k).transpose();
    const ColumnPointers solved = pointers_to(added);
    const Array2d explained = column_dots(solved, solved, k);
    auto corner = lower_.block(k, k, width, width);
    for (Index j = 0; j < width; ++j) {
      for (Index i = 0; i <= j; ++i) {
        const double rest =
            added(k + i, j) - explained(i, j) - corner.row(i).head(i).dot(corner.row(j).head(i));
        corner(j, i) = i < j ? rest / corner(i, i)
                             : std::sqrt(std::max(rest, kSmallestPivot * added(k + j, j)));
      }
    }
    size_ += width;
    checkpoint();
  }
}

// Without row `position`, the later columns have one entry above the diagonal. Rotations clear it.
void UpdatedCholesky::remove(Index position) {
  const Index k = size_--;
  const Index below = k - position - 1;
  if (below == 0) return;
  for (Index j = 0; j < position; ++j) {
    std::memmove(&lower_(position, j), &lower_(position + 1, j), below * sizeof(double));
  }
  Vector extra_column = lower_.col(position).segment(position + 1, below);
  for (Index j = position; j < k - 1; ++j) {
    const double* __restrict next = &lower_(j + 1, j + 1);
    double* __restrict extra = &extra_column[j - position];
    double* __restrict out = &lower_(j, j);
    const double radius = std::sqrt(extra[0] * extra[0] + next[0] * next[0]);
    const double c = next[0] / radius;
    const double s = extra[0] / radius;
    for (Index i = 0; i < k - 1 - j; ++i) {
      out[i] = mul_add(c, next[i], s * extra[i]);
      extra[i] = mul_add(c, extra[i], -s * next[i]);
    }
  }
}

Vector UpdatedCholesky::solve(Vector rhs) const {
  const auto lower = lower_.topLeftCorner(size_, size_);
  lower.triangularView<Eigen::Lower>().solveInPlace(rhs);
  lower.transpose().triangularView<Eigen::Upper>().solveInPlace(rhs);
  return rhs;
}

}  // namespace lsq
