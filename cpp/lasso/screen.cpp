#include "lasso/screen.hpp"

#include "genotypes/packing.hpp"
#include "genotypes/short_products.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Reads X itself. It leaves the centring out, which changes a product only by rounding.
class DirectScreen final : public Screen {
 public:
  // A sum of n products is wrong by at most n ε ‖x‖‖v‖, and the missing centring by as much again.
  explicit DirectScreen(const Matrix& x)
      : x_(x), errors_(2.0 * x.rows() * kEpsilon * x.norms(Vector::Zero(x.cols()))) {}

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    x_.cross_blocks(columns, v, [&](Index first, const RowMajor& found) {
      visitor(first, found, errors_(columns.subspan(first, found.rows())));
    });
  }

 private:
  const Matrix& x_;
  Vector errors_;
};

// Multiplies the packed calls themselves, so only the residuals are rounded.
class PackedScreen final : public Screen {
 public:
  PackedScreen(const PackedMatrix& x, const Vector& center, double budget)
      : gathered_(gather_if_few(x, budget)),
        calls_(gathered_ ? gathered_->matrix() : x, budget - gathered_bytes()),
        center_(center),
        norms_(calls_.matrix().norms(center)) {}

  double bytes() const override { return gathered_bytes() + calls_.bytes(); }
  // A pass costs in proportion to its residuals, once there are a few to share the unpacking.
  Index longest_batch() const override { return 4; }
  const ShortProducts* calls() const override {
    return calls_.matrix().rows() >= kShortestPacked ? &calls_ : nullptr;
  }

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    const RoundedVectors rounded = calls_.round(v, 1);
    const Eigen::ArrayXd norms = v.colwise().norm().cwiseMax(1e-300);
    const double error = 0.501 * std::sqrt(v.rows()) * (rounded.steps.array() / norms).maxCoeff();
    const Range all{0, std::ssize(columns)};
    parallel_pieces(all, 512, 1.0 * v.size() * all.size(), [&](Range piece) {
      const auto chosen = columns.subspan(piece.begin, piece.size());
      std::vector<CenteredVariant> variants(chosen.size());
      CenteredVariants pointers;
      for (Index c = 0; const Index j : chosen) {
        variants[c] = calls_.variant(j, center_[j], calls_.matrix().variant(j).fill);
        pointers.push_back(&variants[c++]);
      }
      visitor(piece.begin, calls_.cross(pointers, rounded), error * norms_(chosen));
    });
  }

 private:
  // A working set decodes shorter columns, since their Gram matrix costs little.
  static constexpr Index kShortestPacked = 2048;

  double gathered_bytes() const { return gathered_ ? gathered_->matrix().bytes() : 0; }

  // Products run over all the samples of the file, so a view of under half of them is copied.
  static std::unique_ptr<GatheredCalls> gather_if_few(const PackedMatrix& x, double budget) {
    if (2 * x.rows() >= x.file_rows() || x.bytes() > budget) return nullptr;
    return std::make_unique<GatheredCalls>(x, indices({0, x.cols()}));
  }

  std::unique_ptr<GatheredCalls> gathered_;
  ShortProducts calls_;
  Vector center_;
  Vector norms_;  // about the centre
};

}  // namespace

std::unique_ptr<Screen> make_packed_screen(const PackedMatrix& x, const Vector& center,
                                           double budget) {
  return std::make_unique<PackedScreen>(x, center, budget);
}

std::unique_ptr<Screen> make_screen(const Matrix& x, const Vector& center, double budget) {
  // A stored entry costs about three times as much to read as one of the 16-bit copy.
  const double entries = 1.0 * x.rows() * x.cols();
  if (3 * x.stored() > entries && 2 * entries <= budget) return make_quantized_screen(x, center);
  return std::make_unique<DirectScreen>(x);
}

}  // namespace lsq
