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

// Rows in one task of a substitution. Fewer allow more threads, but read L in shorter runs.
constexpr Index kTaskRows = 128;

// The chosen columns of `lower`, from `first_row` down.
ColumnPointers columns_from(const Array2d& lower, Index first_row, Range cols) {
  return pointers_to(lower.block(first_row, cols.begin, lower.rows() - first_row, cols.size()));
}

// Solves with the diagonal block `rows` of `lower`, in place in those rows of B, and copies the
// solution's negative to the same rows of `negated`.
void substitute_diagonal_block(const Array2d& lower, Range rows, Eigen::Ref<Array2d> b,
                               Array2d& negated) {
  constexpr Index kStep = 8;
  for (Index piece = 0; piece < rows.pieces(kStep); ++piece) {
    const Range step = rows.piece(piece, kStep);
    for (Index i = step.begin; i < step.end; ++i) {
      const double reciprocal = 1 / lower(i, i);
      for (Index c = 0; c < b.cols(); ++c) {
        const double x = b(i, c) *= reciprocal;
        negated(i, c) = -x;
        for (Index j = i + 1; j < step.end; ++j) b(j, c) -= lower(j, i) * x;
      }
    }
    add_combinations_serially(columns_from(lower, step.end, step),
                              negated.middleRows(step.begin, step.size()),
                              b.middleRows(step.end, rows.end - step.end));
  }
}

// L⁻¹B in place, for the leading rows and columns of `lower`. Each task owns a block of rows, and
// subtracts the share of each earlier block as soon as that is solved.
void forward_substitute(const Array2d& lower, Eigen::Ref<Array2d> b) {
  const Range all{0, b.rows()};
  Array2d negated(b.rows(), b.cols());
  Pipeline solved;
  parallel_for(all.pieces(kTaskRows), 1.0 * b.size() * b.rows(), [&](Index task) {
    const Range rows = all.piece(task, kTaskRows);
    for (Index earlier = 0; earlier < task; ++earlier) {
      const Range cols = all.piece(earlier, kTaskRows);
      const ColumnPointers block = columns_from(lower, rows.begin, cols);
      solved.wait_for(earlier);
      add_combinations_serially(block, negated.middleRows(cols.begin, cols.size()),
                                b.middleRows(rows.begin, rows.size()));
    }
    substitute_diagonal_block(lower, rows, b, negated);
    solved.publish(task);
  });
}

// L⁻ᵀb in place, likewise, from the last block to the first.
void back_substitute(const Array2d& lower, Vector& b) {
  const Range all{0, b.size()};
  const Index tasks = all.pieces(kTaskRows);
  Pipeline solved;
  parallel_for(tasks, 1.0 * b.size() * b.size(), [&](Index task) {
    const Range own = all.piece(tasks - 1 - task, kTaskRows);
    auto x = b.segment(own.begin, own.size());
    for (Index earlier = 0; earlier < task; ++earlier) {
      solved.wait_for(earlier);
      const Range rows = all.piece(tasks - 1 - earlier, kTaskRows);
      x.noalias() -= lower.block(rows.begin, own.begin, rows.size(), own.size()).transpose() *
                     b.segment(rows.begin, rows.size());
    }
    const auto diagonal = lower.block(own.begin, own.begin, own.size(), own.size());
    diagonal.transpose().triangularView<Eigen::Upper>().solveInPlace(x);
    solved.publish(task);
  });
}

}  // namespace

void UpdatedCholesky::reserve(Index size) {
  if (size <= lower_.rows()) return;
  const Index capacity = capacity_for(size);
  Array2d grown = checked_array(capacity, capacity);
  parallel_pieces({0, size_}, 32, 8.0 * size_ * size_, [&](Range cols) {
    for (Index j = cols.begin; j < cols.end; ++j)
      grown.col(j).segment(j, size_ - j) = lower_.col(j).segment(j, size_ - j);
  });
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
    parallel_pieces({0, width}, 12, 1.0 * k * k * width, [&](Range cols) {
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
  forward_substitute(lower_, rhs);
  back_substitute(lower_, rhs);
  return rhs;
}

}  // namespace lsq
