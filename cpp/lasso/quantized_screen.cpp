// The screen that reads a copy of X in 16-bit integers: a quarter of the bytes of float64.
//
// An integer lane sums the products of 64 entries at a time. Each vector is scaled so that no such
// group has a norm above 32,000, and rounded. By Cauchy–Schwarz the sums then fit 32 bits, and the
// error comes from the rounding, whose norm is measured: about 2e-4 of ‖x‖‖v‖ in all.
#include "lasso/screen.hpp"
#include "matrix/columns.hpp"
#include "matrix/moments.hpp"
#include "runtime/integer_lanes.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// In vectors. Longer segments need fewer sums across lanes, but leave each entry fewer bits.
constexpr Index kSegment = 32;
constexpr double kLaneNorm = 32000;  // under 2¹⁵, with a margin for rounding
// Lanes are added in float32: six roundings of 6e-8, relative to ‖x‖‖v‖, and a margin.
constexpr double kSumError = 1e-6;

struct Quantized {
  double step;   // what one unit stands for
  double norm;   // of the vector before rounding
  double error;  // the norm of what rounding changed
};

struct Squares {
  double total = 0;
  double largest = 0;  // of the entries that one lane sums in one segment
};

Squares sums_of_squares(const Vector& padded) {
  Squares found;
  const Range all{0, padded.size() / kShortLanes};
  for (Index s = 0; s < all.pieces(kSegment); ++s) {
    const Range segment = all.piece(s, kSegment);
    Eigen::Array<double, kShortLanes, 1> sums = decltype(sums)::Zero();
    for (Index k = segment.begin; k < segment.end; ++k)
      sums += padded.segment<kShortLanes>(k * kShortLanes).array().square();
    found.total += sums.sum();
    for (int i = 0; i < kShortLanes; i += 2)
      found.largest = std::max(found.largest, sums[i] + sums[i + 1]);
  }
  return found;
}

// `scratch` and `out` are padded to whole vectors, the first with zeros.
Quantized quantize(const double* x, Index rows, double center, Vector& scratch, std::int16_t* out) {
  double unit = 1;  // a power of two, set in the second attempt if squares are out of range
  Squares squares;
  for (int attempt = 0; attempt < 2; ++attempt) {
    scratch.head(rows) = (Vector::Map(x, rows).array() - center) * unit;
    squares = sums_of_squares(scratch);
    if (safely_squared(std::sqrt(squares.total))) break;
    unit = unit_scale(largest_deviation({{x, static_cast<std::size_t>(rows)}}, rows, center));
  }
  const double factor = squares.largest > 0 ? kLaneNorm / std::sqrt(squares.largest) : 0.0;
  double* __restrict rest = scratch.data();
  for (Index i = 0, end = scratch.size(); i < end; ++i) {
    constexpr double kRounder = 0x1.8p52;  // adding it leaves no bits for a fraction
    const double scaled = rest[i] * factor;
    const double whole = (scaled + kRounder) - kRounder;
    rest[i] = scaled - whole;
    out[i] = static_cast<std::int16_t>(whole);
  }
  const double step = std::sqrt(squares.largest) / kLaneNorm / unit;
  return {step, std::sqrt(squares.total) / unit, scratch.norm() * step};
}

using FourFloats = float __attribute__((vector_size(16)));

// Four numbers with the same sum as the lanes.
LSQ_INLINE FourFloats fold(IntLanes x) {
  using Floats = float __attribute__((vector_size(kVectorBytes)));
  const Floats converted = __builtin_convertvector(x, Floats);
  FourFloats parts[kVectorBytes / 16];
  std::memcpy(parts, &converted, sizeof converted);
  LSQ_UNROLL
  for (int i = 1; i < kVectorBytes / 16; ++i) parts[0] += parts[i];
  return parts[0];
}

// The sums of neighbours in a, and then in b.
LSQ_INLINE FourFloats add_neighbours(FourFloats a, FourFloats b) {
  return FourFloats{a[0], a[2], b[0], b[2]} + FourFloats{a[1], a[3], b[1], b[3]};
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
    const FourFloats totals = add_neighbours(add_neighbours(fold(sum[t][0]), fold(sum[t][1])),
                                             add_neighbours(fold(sum[t][2]), fold(sum[t][3])));
    for (int c = 0; c < kColumnsAtOnce; ++c) out[t * out_stride + c] += totals[c];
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
      Vector scratch = Vector::Zero(length_ * kShortLanes);
      x.visit_dense_columns({&all[piece.begin], static_cast<std::size_t>(piece.size())},
                            [&](Index c, const double* values) {
                              const Index j = piece.begin + c;
                              columns_[j] = quantize(values, rows_, center[j], scratch,
                                                     shorts(&values_[j * length_]));
                            });
      checkpoint(1.0 * piece.size() / x.cols());
    });
  }

  double bytes() const override { return 1.0 * values_.size() * sizeof(ShortLanes); }

  void products(std::span<const Index> columns, const Array2d& v, Visitor visitor) const override {
    const Index count = std::ssize(columns);
    const Index width = v.cols();
    const Buffer<ShortLanes> residuals(length_ * width);
    Vector steps(width);
    Vector relative_errors(width);
    parallel_for(width, 32.0 * v.size(), [&](Index t) {
      Vector scratch = Vector::Zero(length_ * kShortLanes);
      const Quantized q =
          quantize(v.col(t).data(), rows_, 0, scratch, shorts(&residuals[t * length_]));
      steps[t] = q.step;
      relative_errors[t] = q.norm > 0 ? q.error / q.norm : 0.0;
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
        errors[c] = q.error * (1 + relative_error) + q.norm * (relative_error + kSumError);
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
      for (Index s = 0; s < all.pieces(kSegment); ++s) {
        const Range segment = all.piece(s, kSegment);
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
