// The screen that reads a copy of X in 16-bit integers: a quarter of the bytes of float64.
//
// Each vector is scaled so that no segment of it has a norm above 32,000, and rounded. By
// Cauchy–Schwarz the products of two segments then sum within 32 bits, exactly, and the only error
// is the rounding: at most ½ an entry, about 1e-3 of ‖x‖‖v‖ in all.
#include "lasso/screen.hpp"
#include "matrix/columns.hpp"
#include "matrix/moments.hpp"
#include "runtime/integer_lanes.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Longer segments need fewer horizontal sums, but leave each entry fewer bits.
constexpr Index kSegment = 1024;
constexpr double kSegmentNorm = 32000;  // under 2¹⁵, with a margin for rounding

struct Quantized {
  double step;  // what one unit stands for
  double norm;  // of the vector before rounding
};

// `out` is padded to whole vectors. `scratch` has `rows` entries.
Quantized quantize(const double* x, Index rows, double center, double* scratch, std::int16_t* out) {
  const Range all{0, rows};
  double unit = 1;     // a power of two, set in the second attempt if squares are out of range
  double largest = 0;  // the largest sum of squares of a segment
  double total = 0;
  for (int attempt = 0; attempt < 2; ++attempt) {
    for (Index i = 0; i < rows; ++i) scratch[i] = (x[i] - center) * unit;
    largest = total = 0;
    for (Index s = 0; s < all.pieces(kSegment); ++s) {
      const Range segment = all.piece(s, kSegment);
      const double squares = dot(scratch + segment.begin, scratch + segment.begin, segment.size());
      largest = std::max(largest, squares);
      total += squares;
    }
    if (safely_squared(std::sqrt(total))) break;
    unit = unit_scale(largest_deviation({{x, static_cast<std::size_t>(rows)}}, rows, center));
  }
  const double factor = largest > 0 ? kSegmentNorm / std::sqrt(largest) : 0.0;
  // Truncation rounds to nearest once the values are positive and moved by ½.
  for (Index i = 0; i < rows; ++i) {
    out[i] = static_cast<std::int16_t>(static_cast<int>(scratch[i] * factor + 32768.5) - 32768);
  }
  std::fill(out + rows, out + round_up(rows, kShortLanes), 0);
  return {std::sqrt(largest) / kSegmentNorm / unit, std::sqrt(total) / unit};
}

// Their product is the number of sums, which take half of the vector registers.
constexpr int kColumnsAtOnce = 4;
constexpr int kResidualsAtOnce = kLanes == 8 ? 4 : 2;

// Adds the products of kColumnsAtOnce columns with Count residuals, over one segment.
template <int Count>
LSQ_INLINE void add_segment(const ShortLanes* const* x, const ShortLanes* const* next,
                            const ShortLanes* v, Index v_stride, Range segment, double* out,
                            Index out_stride) {
  IntLanes sum[Count][kColumnsAtOnce] = {};
  for (Index k = segment.begin; k < segment.end; ++k) {
    LSQ_UNROLL
    for (int c = 0; c < kColumnsAtOnce; ++c) {
      if (next != nullptr) __builtin_prefetch(next[c] + k);
      const ShortLanes column = x[c][k];
      LSQ_UNROLL
      for (int t = 0; t < Count; ++t) sum[t][c] += pair_products(column, v[t * v_stride + k]);
    }
  }
  LSQ_UNROLL
  for (int t = 0; t < Count; ++t) {
    LSQ_UNROLL
    for (int c = 0; c < kColumnsAtOnce; ++c) out[t * out_stride + c] += sum_lanes(sum[t][c]);
  }
}

class QuantizedScreen final : public Screen {
 public:
  QuantizedScreen(const Matrix& x, const Vector& center)
      : rows_(x.rows()),
        length_(ceil_div(rows_, kShortLanes)),
        values_(length_ * x.cols()),
        columns_(x.cols()) {
    const Stage stage("reading X");
    const Indices all = indices({0, x.cols()});
    const Index block = round_up(std::clamp<Index>(250'000 / rows_, 1, 1024), 8);
    parallel_pieces({0, x.cols()}, block, 16.0 * rows_ * x.cols(), [&](Range piece) {
      Vector scratch(rows_);
      x.visit_dense_columns({&all[piece.begin], static_cast<std::size_t>(piece.size())},
                            [&](Index c, const double* values) {
                              const Index j = piece.begin + c;
                              columns_[j] = quantize(values, rows_, center[j], scratch.data(),
                                                     shorts(&values_[j * length_]));
                            });
      checkpoint(1.0 * piece.size() / x.cols());
    });
  }

  double bytes() const override { return 1.0 * values_.size() * sizeof(ShortLanes); }

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    const Index count = std::ssize(columns);
    const Index width = v.cols();
    const double rounding = 0.501 * std::sqrt(rows_);  // the norm of the errors, in steps
    const Buffer<ShortLanes> residuals(length_ * width);
    Vector steps(width);
    Vector relative_errors(width);
    parallel_for(width, 32.0 * v.size(), [&](Index t) {
      Vector scratch(rows_);
      const Quantized q =
          quantize(v.col(t).data(), rows_, 0, scratch.data(), shorts(&residuals[t * length_]));
      steps[t] = q.step;
      relative_errors[t] = q.norm > 0 ? rounding * q.step / q.norm : 0.0;
    });
    const double relative_error = relative_errors.lpNorm<Eigen::Infinity>();
    // Tasks of 64,000 to 250,000 entries: the smaller ones where that gives too few tasks.
    const Index entries = std::clamp<Index>(rows_ * count / 128, 64'000, 250'000);
    const Index block = std::clamp<Index>(round_up(entries / rows_, 8), 16, 512);
    parallel_pieces({0, count}, block, (2.0 + width) * rows_ * count, [&](Range piece) {
      const auto chosen = columns.subspan(piece.begin, piece.size());
      Array2d found = integer_products(chosen, residuals.data(), width);
      Vector column_steps(piece.size());
      Vector errors(piece.size());
      for (Index c = 0; c < piece.size(); ++c) {
        const Quantized& q = columns_[chosen[c]];
        column_steps[c] = q.step;
        errors[c] = rounding * q.step * (1 + relative_error) + q.norm * relative_error;
      }
      found = column_steps.asDiagonal() * found.topRows(piece.size()).eval() * steps.asDiagonal();
      visitor(piece.begin, found, errors);
      checkpoint();
    });
  }

 private:
  static std::int16_t* shorts(ShortLanes* lanes) { return reinterpret_cast<std::int16_t*>(lanes); }

  Array2d integer_products(std::span<const Index> chosen, const ShortLanes* v, Index width) const {
    const Index count = std::ssize(chosen);
    Array2d found = Array2d::Zero(round_up(count, kColumnsAtOnce), width);
    const Range all{0, length_};
    for (Index first = 0; first < count; first += kColumnsAtOnce) {
      const ShortLanes* x[2 * kColumnsAtOnce];  // these columns, and the next ones to prefetch
      for (int c = 0; c < 2 * kColumnsAtOnce; ++c) {
        x[c] = &values_[chosen[std::min(first + c, count - 1)] * length_];
      }
      for (Index s = 0; s < all.pieces(kSegment / kShortLanes); ++s) {
        const Range segment = all.piece(s, kSegment / kShortLanes);
        for (Index t = 0; t < width; t += kResidualsAtOnce) {
          with_count<kResidualsAtOnce>(
              std::min<Index>(kResidualsAtOnce, width - t), [&]<int Count>() {
                add_segment<Count>(x, t == 0 ? x + kColumnsAtOnce : nullptr, v + t * length_,
                                   length_, segment, &found(first, t), found.rows());
              });
        }
      }
    }
    return found;
  }

  Index rows_;
  Index length_;  // vectors per column
  Buffer<ShortLanes> values_;
  std::vector<Quantized> columns_;
};

}  // namespace

std::unique_ptr<Screen> make_quantized_screen(const Matrix& x, const Vector& center) {
  return std::make_unique<QuantizedScreen>(x, center);
}

}  // namespace lsq
