#include "mixed/criterion.hpp"

#include <Eigen/Cholesky>

#include "mixed/symmetric.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr Index kTaskRows = 4096;
// A squared pivot of S = I − … has an absolute error of a few ε. Above this size its logarithm has
// an error under 1e-9.
constexpr double kLeastPivot = 1e-6;
// A central difference of the gradient has errors of step² and of its rounding over the step.
constexpr double kRelativeStep = 1e-4;

// A'B for two tall matrices.
Array2d inner(const RowMajor& a, const RowMajor& b) {
  const Range rows{0, a.rows()};
  return parallel_sum(rows.pieces(kTaskRows), 16.0 * a.size() * b.cols(), [&](Index task) {
    const Range own = rows.piece(task, kTaskRows);
    return Array2d(a.middleRows(own.begin, own.size()).transpose() *
                   b.middleRows(own.begin, own.size()));
  });
}

// AB for a tall A.
RowMajor times(const RowMajor& a, const Array2d& b) {
  RowMajor result(a.rows(), b.cols());
  parallel_pieces({0, a.rows()}, kTaskRows, 16.0 * a.size() * b.cols(), [&](Range own) {
    result.middleRows(own.begin, own.size()).noalias() = a.middleRows(own.begin, own.size()) * b;
  });
  return result;
}

}  // namespace

PerTerm GradientParts::total() const {
  PerTerm sum = of_determinants;
  for (std::size_t k = 0; k < sum.size(); ++k) sum[k] -= of_residual[k];
  return sum;
}

Criterion::Criterion(RandomEffects& effects, const ArrayView& data, bool reml)
    : effects_(effects),
      data_(data.data(), data.rows(), data.cols(), Eigen::OuterStride<>(data.outerStride())),
      reml_(reml),
      df_(reml ? data.rows() - rank() : data.rows()),
      cross_(effects.cross(data)) {
  for (Index term = 0; term < std::ssize(effects.terms()); ++term) {
    for (Index row = 0; row < effects.terms()[term].width(); ++row) {
      for (Index col = 0; col <= row; ++col) components_.push_back({term, row, col});
    }
  }
}

double Criterion::flops() const {
  const double cols = data_.cols() + components_.size();
  return effects_.flops() + cols * cols * (4 * effects_.size() + cols);
}

PerTerm Criterion::factors(const Vector& theta) const {
  PerTerm result;
  for (const RandomTerm& term : effects_.terms()) {
    result.push_back(Array2d::Zero(term.width(), term.width()));
  }
  for (Index a = 0; a < theta.size(); ++a) {
    const Component& c = components_[a];
    result[c.term](c.row, c.col) += c.weight() * theta[a];
    result[c.term](c.col, c.row) += c.weight() * theta[a];
  }
  return result;
}

Vector Criterion::coordinates(const PerTerm& matrices) const {
  return Vector::NullaryExpr(std::ssize(components_), [&](Index a) {
    const Component& c = components_[a];
    return c.weight() * (matrices[c.term](c.row, c.col) + matrices[c.term](c.col, c.row));
  });
}

// S = I − B'ZΛU. False if that difference has lost too many digits.
bool Criterion::factor_cross_products(const RowMajor& projected) {
  const Eigen::LLT<Array2d> cholesky(Array2d::Identity(rank() + 1, rank() + 1) -
                                     inner(projected, modes_));
  triangle_ = cholesky.matrixU();
  Vector least = Vector::Constant(rank() + 1, kLeastPivot);
  least[rank()] *= std::clamp(df_ / 100.0, 1.0, 1e4);  // the criterion multiplies its error by ν
  return cholesky.info() == Eigen::Success &&
         (triangle_.diagonal().array().square() > least.array()).all();
}

// S = E'E + U'U with E = B − ZΛU, which has no cancellation however large the effects are.
void Criterion::factor_rows() {
  const Index n = data_.rows(), cols = data_.cols();
  const RowMajor b = effects_.scaled(modes_);
  Array2d rest = checked_array(n, cols);
  parallel_pieces({0, n}, kTaskRows, 32.0 * rest.size(), [&](Range rows) {
    rest.middleRows(rows.begin, rows.size()) = data_.middleRows(rows.begin, rows.size());
    effects_.subtract_product(b, rows, rest.middleRows(rows.begin, rows.size()));
  });
  const auto triangle_of = [&](const auto& matrix) {
    const Range all{0, matrix.rows()};
    const Index height = std::max(kTaskRows, 8 * cols);
    return parallel_reduce(all.pieces(height), (16.0 + cols) * matrix.size(), [&](Index task) {
      Triangle part(cols, cols);
      const Range own = all.piece(task, height);
      for (Index t = 0; t < own.pieces(kTileRows); ++t) {
        const Range rows = own.piece(t, kTileRows);
        part.fold(PanelMatrix::from(matrix.middleRows(rows.begin, rows.size())), rows.size());
      }
      return part;
    });
  };
  Triangle stacked = triangle_of(rest);
  stacked.merge(triangle_of(modes_));
  triangle_ = stacked.entries().to_array();

  // Along a large eigenvalue of Λ, F = Z'E is a small difference, and ΛF = U gives it better.
  PerTerm small_part, inverse_of_large;
  for (const Array2d& factor : effects_.factors()) {
    small_part.push_back(map_eigenvalues(factor, [](double v) { return v > 1 ? 0.0 : 1.0; }));
    inverse_of_large.push_back(map_eigenvalues(factor, [](double v) { return v > 1 ? 1 / v : 0; }));
  }
  weighted_cross_ = effects_.times_blocks(small_part, effects_.cross(rest)) +
                    effects_.times_blocks(inverse_of_large, modes_);
}

double Criterion::evaluate(const Vector& theta) {
  theta_ = theta;
  weighted_cross_.reset();
  const double log_determinant = effects_.factor(factors(theta));
  if (!std::isfinite(log_determinant)) return value_ = kInfinity;
  const RowMajor projected = effects_.scaled(cross_);
  modes_ = effects_.solve(projected);
  if (!factor_cross_products(projected)) factor_rows();
  whitener_ =
      triangle_.triangularView<Eigen::Upper>().solve(Array2d::Identity(rank() + 1, rank() + 1));
  const Vector logs = 2 * triangle_.diagonal().array().abs().log();
  value_ = log_determinant + df_ * logs[rank()] + (reml_ ? logs.head(rank()).sum() : 0);
  if (!std::isfinite(value_)) value_ = kInfinity;
  return value_;
}

RowMajor Criterion::conditional_modes() const {
  return effects_.scaled(times(modes_, whitener_.rightCols(1) * triangle_(rank(), rank())));
}

Vector Criterion::residuals() const {
  const Vector contrast = whitener_.col(rank()) * triangle_(rank(), rank());
  const RowMajor b = conditional_modes();
  Vector result(data_.rows());
  parallel_pieces({0, result.size()}, kTaskRows, 32.0 * data_.size(), [&](Range rows) {
    auto own = result.segment(rows.begin, rows.size());
    own.noalias() = data_.middleRows(rows.begin, rows.size()) * contrast;
    effects_.subtract_product(b, rows, own);
  });
  return result;
}

const RowMajor& Criterion::weighted_cross() {
  if (weighted_cross_) return *weighted_cross_;
  RowMajor& f = weighted_cross_.emplace(effects_.gram_times(effects_.scaled(modes_)));
  effects_.for_each_piece(f.cols(), [&](Index, Range rows) {
    auto own = f.middleRows(rows.begin, rows.size());
    own = cross_.middleRows(rows.begin, rows.size()) - own;
  });
  return f;
}

// The parts through S follow from dS = −U'dΛF − F'dΛU.
GradientParts Criterion::gradient() {
  const auto along = [&](const Array2d& directions) {
    return effects_.level_products(times(weighted_cross(), directions), times(modes_, directions));
  };
  GradientParts parts{effects_.log_determinant_gradient(),
                      along(whitener_.rightCols(1) * std::sqrt(2.0 * df_))};
  if (reml_ && rank() > 0) {
    const PerTerm of_fixed_effects = along(whitener_.leftCols(rank()));
    for (std::size_t k = 0; k < of_fixed_effects.size(); ++k) {
      parts.of_determinants[k] -= 2 * of_fixed_effects[k];
    }
  }
  return parts;
}

Array2d Criterion::approximate_hessian(const PerTerm& gradient) {
  const Index count = std::ssize(components_);
  const RowMajor f = times(weighted_cross(), whitener_.rightCols(1));
  const RowMajor u = times(modes_, whitener_.rightCols(1));
  // Column a is d(Λ²)f = E_a u + ΛE_a f, where E_a is the basis matrix of that coordinate.
  RowMajor moves(f.rows(), count);
  effects_.for_each_piece(count, [&](Index term, Range effects) {
    const Array2d& factor = effects_.factors()[term];
    moves.middleRows(effects.begin, effects.size()).setZero();
    for (Index a = 0; a < count; ++a) {
      const auto [owner, i, j] = components_[a];
      const double weight = components_[a].weight();
      if (owner != term) continue;
      for (Index top = effects.begin; top < effects.end; top += factor.rows()) {
        for (Index k = 0; k < factor.rows(); ++k) {
          moves(top + k, a) =
              weight * (factor(k, i) * f(top + j, 0) + factor(k, j) * f(top + i, 0));
        }
        moves(top + i, a) += weight * u(top + j, 0);
        moves(top + j, a) += weight * u(top + i, 0);
      }
    }
  });
  const RowMajor image = effects_.gram_times(moves);
  const RowMajor projected = effects_.scaled(image);
  const Array2d explained = whitener_.transpose() * inner(weighted_cross(), moves);
  Array2d hessian = inner(moves, image) - inner(projected, effects_.solve(projected));
  hessian -= explained.transpose() * explained;
  hessian *= df_;

  // With G the gradient by Λ², which is Λ⁻¹/2 times that by Λ, entry (a, b) gains 2 tr(G E_a E_b).
  PerTerm by_square;
  for (std::size_t k = 0; k < gradient.size(); ++k) {
    const Array2d inverse = map_eigenvalues(effects_.factors()[k], [](double v) { return 1 / v; });
    const Array2d product = inverse * gradient[k].transpose();
    by_square.push_back((product + product.transpose()) / 2);
  }
  for (Index a = 0; a < count; ++a) {
    PerTerm products = unit(a);
    const Index term = components_[a].term;
    products[term] = by_square[term] * products[term];
    hessian.col(a) += coordinates(products);
  }
  return hessian;
}

Curvature Criterion::curvature(Vector theta) {
  const Index count = theta.size();
  const PerTerm center = factors(theta);
  Curvature result{Array2d(count, count), Vector(count), {}, {}};
  for (Index a = 0; a < count; ++a) {
    const double size = center[components_[a].term].cwiseAbs().maxCoeff();
    const double step = kRelativeStep * std::max(size, 0.01);
    const auto gradient_at = [&](double shift, std::vector<Array2d>& triangles) {
      if (std::isinf(evaluate(theta + shift * Vector::Unit(count, a)))) {
        throw std::domain_error("the variances of the random effects are too far apart");
      }
      triangles.push_back(triangle_);
      return coordinates(gradient().total());
    };
    result.steps[a] = 2 * step;
    result.hessian.col(a) = gradient_at(step, result.above);
    result.hessian.col(a) -= gradient_at(-step, result.below);
    result.hessian.col(a) /= 2 * step;
  }
  result.hessian = (result.hessian + result.hessian.transpose()).eval() / 2;
  return result;
}

// tr(V_aV_b) = Σ tr(E_a C E_b C') over the blocks C of Z'Z between their terms. `moments` holds the
// sums of products of the entries of those blocks.
double Criterion::trace_of_product(const Component& a, const Component& b,
                                   const Array2d& moments) const {
  const Index width = effects_.terms()[b.term].width();
  return 2 * a.weight() * b.weight() *
         (moments(a.row * width + b.row, a.col * width + b.col) +
          moments(a.row * width + b.col, a.col * width + b.row));
}

// tr(PV_aPV_b) = tr(V_aV_b) − 2 tr(Q'V_aV_bQ) + tr(Q'V_aQ Q'V_bQ), all from Z'Z and Z'Q.
Array2d Criterion::component_gram() const {
  const Index count = std::ssize(components_), terms = std::ssize(effects_.terms());
  Array2d traces = Array2d::Zero(count + 1, count + 1);
  for (Index first = 0; first < terms; ++first) {
    for (Index second = first; second < terms; ++second) {
      const RowMajor& blocks = effects_.gram_blocks(first, second);
      const Array2d moments = inner(blocks, blocks);
      for (Index a = 0; a < count; ++a) {
        for (Index b = 0; b < count; ++b) {
          if (components_[a].term != first || components_[b].term != second) continue;
          traces(a, b) = traces(b, a) = trace_of_product(components_[a], components_[b], moments);
        }
      }
    }
  }
  traces(count, count) = data_.rows();
  Array2d gram = traces;
  const RowMajor zq = times(cross_, Array2d::Identity(rank() + 1, rank()));
  Array2d fixed_parts(rank() * rank(), count + 1);  // each column is one Q'V_aQ
  fixed_parts.col(count) = Array2d::Identity(rank(), rank()).reshaped();
  for (Index a = 0; a < count; ++a) {
    const Component& c = components_[a];
    const RowMajor moved = effects_.times_blocks(unit(a), zq);
    const Array2d fixed_part = inner(zq, moved);
    fixed_parts.col(a) = fixed_part.reshaped();
    gram.col(a).head(count) -=
        2 * coordinates(effects_.level_products(zq, effects_.gram_times(moved)));
    const Index entry = c.row * effects_.terms()[c.term].width() + c.col;
    const double trace = 2 * c.weight() * effects_.gram_blocks(c.term, c.term).col(entry).sum();
    gram(a, count) = gram(count, a) = trace - 2 * fixed_part.trace();
  }
  gram(count, count) -= 2 * rank();
  gram += fixed_parts.transpose() * fixed_parts;
  const Vector scale = traces.diagonal().cwiseMax(1e-300).cwiseSqrt().cwiseInverse();
  return scale.asDiagonal() * gram * scale.asDiagonal();
}

}  // namespace lsq
