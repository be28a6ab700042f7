#include "lasso/screen.hpp"

#include "genotypes/packed_products.hpp"
#include "matrix/columns.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Reads X itself and leaves the centring out: it changes the product only by rounding.
class DirectScreen final : public Screen {
 public:
  explicit DirectScreen(const Matrix& x) : x_(x), errors_(x.cols()) {
    x.for_each_column([&](Index j, ColumnView column) {
      const auto values = Vector::Map(column.values.data(), column.size());
      const double largest = column.size() > 0 ? values.cwiseAbs().maxCoeff() : 0.0;
      errors_[j] = 2.0 * x.rows() * kEpsilon * std::sqrt(column.size()) * largest;
    });
  }

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    const Index count = std::ssize(columns), width = v.cols();
    const ColumnPointers residuals = pointers_to(v);
    // A sparse column reads scattered rows, so the residuals of one row are laid side by side.
    const PanelMatrix by_rows = x_.is_sparse() && width > 1 ? PanelMatrix::from(v) : PanelMatrix();
    const double per_column = 8 + x_.stored() / x_.cols();
    const Index block = std::clamp<Index>(static_cast<Index>(1e5 / per_column), 16, 512);
    parallel_pieces({0, count}, block, (8.0 + 2 * width) * per_column * count, [&](Range piece) {
      const auto chosen = columns.subspan(piece.begin, piece.size());
      Array2d found(piece.size(), width);
      Vector row(round_up(width, kLanes));
      x_.visit_columns(chosen, [&](Index c, ColumnView column) {
        if (!column.sparse) {
          dots(column.values.data(), residuals, v.rows(), row.data());
        } else if (width == 1) {
          row[0] = sparse_dot(column, v.data());
        } else {
          sparse_dots(column, by_rows, row.data());
        }
        for (Index t = 0; t < width; ++t) found(c, t) = row[t];
      });
      visitor(piece.begin, found, errors_(chosen));
      checkpoint();
    });
  }

 private:
  static void sparse_dots(ColumnView column, const PanelMatrix& v, double* out) {
    for (Index h = 0; h < v.panels(); ++h) {
      const Lanes* panel = v.panel(h);
      Lanes even{}, odd{};
      Index k = 0;
      for (; k + 1 < column.size(); k += 2) {
        even = mul_add(splat(column.values[k]), panel[column.rows[k]], even);
        odd = mul_add(splat(column.values[k + 1]), panel[column.rows[k + 1]], odd);
      }
      if (k < column.size()) even = mul_add(splat(column.values[k]), panel[column.rows[k]], even);
      store(out + h * kLanes, even + odd);
    }
  }

  const Matrix& x_;
  Vector errors_;
};

// Residuals along a path lie close to a space of few dimensions, and a pass costs in proportion to
// its vectors. So only a basis of that space is multiplied, and the rest counts as error.
class PackedScreen final : public Screen {
 public:
  PackedScreen(const PackedMatrix& g, const Vector& center) : g_(g), norms_(g.cols()) {
    parallel_pieces({0, g.cols()}, 256, g.stored(), [&](Range block) {
      for (Index j = block.begin; j < block.end; ++j) {
        const CallCounts counts = g.counts(j);
        double squares = counts.missing * std::pow(g.variant(j).fill - center[j], 2);
        for (int k = 0; k < 3; ++k) squares += counts.copies[k] * std::pow(k - center[j], 2);
        norms_[j] = std::sqrt(squares);
      }
      checkpoint();
    });
  }

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    if (columns.empty()) return;
    const Compressed few = compress(v);
    const PackedProduct product(g_, few.basis);
    const double rounding = 8.0 * g_.rows() * kEpsilon * std::sqrt(g_.rows()) * v.cols();
    const Range all{0, std::ssize(columns)};
    parallel_pieces(all, PackedProduct::kBlock, (2.0 + v.cols()) * g_.rows() * all.size(),
                    [&](Range piece) {
                      const auto chosen = columns.subspan(piece.begin, piece.size());
                      visitor(piece.begin, product.filled(chosen).lazyProduct(few.mixing),
                              few.error * norms_(chosen).array() + rounding);
                    });
  }

 private:
  // V = basis · mixing, to within `error` of each column's norm.
  struct Compressed {
    Array2d basis;
    Array2d mixing;
    double error;
  };

  // Gram–Schmidt with pivoting, in whole vectors. Thresholds are seldom under 3/√n.
  static Compressed compress(Array2d rest) {
    const Index n = rest.rows(), width = rest.cols();
    const Eigen::ArrayXd norms = rest.colwise().norm().cwiseMax(1e-300);
    Compressed few{Array2d(n, width), Array2d(width, width), 0};
    Index rank = 0, worst = 0;
    for (; rank < width; ++rank) {
      few.error = (rest.colwise().norm().transpose().array() / norms).maxCoeff(&worst);
      if (few.error < 1e-6 || (rank % kLanes == 0 && rank > 0 && few.error < 0.25 / std::sqrt(n)))
        break;
      few.basis.col(rank) = rest.col(worst).normalized();
      few.mixing.row(rank) = few.basis.col(rank).transpose().lazyProduct(rest);
      rest -= few.basis.col(rank).lazyProduct(few.mixing.row(rank));
    }
    return {few.basis.leftCols(rank), few.mixing.topRows(rank),
            (rest.colwise().norm().transpose().array() / norms).maxCoeff()};
  }

  const PackedMatrix& g_;
  Vector norms_;  // about the centre
};

}  // namespace

std::unique_ptr<Screen> make_screen(const Matrix& x, const Vector& center, double budget) {
  if (const auto* packed = dynamic_cast<const PackedMatrix*>(&x))
    return std::make_unique<PackedScreen>(*packed, center);
  const double quantized_bytes = 2.0 * x.rows() * x.cols();
  if (6 * x.stored() > quantized_bytes && quantized_bytes <= budget) {
    return make_quantized_screen(x, center);
  }
  return std::make_unique<DirectScreen>(x);
}

}  // namespace lsq
