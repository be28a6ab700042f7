#include "scan/carriers.hpp"

#include "genotypes/packed.hpp"

namespace lsq {
namespace {

class PackedColumns final : public CodedColumns {
 public:
  PackedColumns(const PackedMatrix& g, const Vector& weights)
      : g_(g), weights_(g.words() * PackedMatrix::kWordCalls) {
    for (Index at = 0; at < weights_.size(); ++at)
      weights_[at] = g.view_row(at) < 0 ? 0 : weights[g.view_row(at)];
    for (int byte = 0; byte < 256; ++byte) {
      for (int k = 0; k < 4; ++k) {
        squares_[0][byte][k] = std::array{4, 0, 1, 0}[byte >> 2 * k & 3];
        squares_[1][byte][k] = std::array{0, 0, 1, 4}[byte >> 2 * k & 3];
      }
    }
  }

  Coding coding(Index j) const override {
    const auto copies = g_.counts(j).copies;
    Coding coding = copies[0] >= copies[2] ? Coding{0, 1, copies[1] + copies[2]}
                                           : Coding{2, -1, copies[1] + copies[0]};
    const Four* table = squares_[base_is_code_zero(j, coding)];
    const auto* weights = reinterpret_cast<const Four*>(weights_.data());
    Four sums[8] = {};
    for (Index w = 0; w < g_.words(); ++w, weights += 8) {
      const std::uint64_t bits = g_.word(g_.variant(j).bytes, w);
      LSQ_UNROLL
      for (int k = 0; k < 8; ++k) sums[k] += table[bits >> 8 * k & 255] * weights[k];
    }
    for (const Four& sum : sums) coding.weighted_squares += sum[0] + sum[1] + sum[2] + sum[3];
    return coding;
  }

  Carriers carriers(Index j, const Coding& coding) const override {
    const bool high_bit_carries = base_is_code_zero(j, coding);
    Carriers found;
    for (Index w = 0; w < g_.words(); ++w) {
      const std::uint64_t bits = g_.word(g_.variant(j).bytes, w);
      for (auto left = (high_bit_carries ? bits >> 1 : ~bits) & g_.mask(w); left;
           left &= left - 1) {
        const int bit = std::countr_zero(left);
        found.rows.push_back(g_.view_row(w * PackedMatrix::kWordCalls + bit / 2));
        found.u.push_back((bits >> bit & 3) == 2 ? 1 : 2);
      }
    }
    return found;
  }

 private:
  using Four = double __attribute__((vector_size(32), may_alias));  // for the calls of one byte

  bool base_is_code_zero(Index j, const Coding& coding) const {
    return g_.variant(j).values()[0] == coding.base;
  }

  const PackedMatrix& g_;
  Buffer<double> weights_;  // in the order of the file
  Four squares_[2][256];    // u² by byte, if the base is code 3 and if it is code 0
};

class OtherColumns final : public CodedColumns {
 public:
  OtherColumns(const Matrix& x, const Vector& weights) : x_(x), codings_(x.cols()) {
    const Vector padded_weights = padded(weights);
    x.for_each_column([&](Index j, ColumnView column) {
      Vector filled(column.sparse ? x.rows() : 0);
      if (column.sparse) column.copy_to(filled);
      codings_[j] = summarise(column.sparse ? filled.data() : column.values.data(), padded_weights);
    });
  }

  Coding coding(Index j) const override { return codings_[j]; }

  Carriers carriers(Index j, const Coding& coding) const override {
    Carriers found;
    x_.visit_dense_columns({&j, 1}, [&](Index, const double* values) {
      for (Index i = 0; i < x_.rows(); ++i) {
        if (!(std::abs(values[i] - coding.base) > 0)) continue;
        found.rows.push_back(i);
        found.u.push_back((values[i] - coding.base) / coding.step);
      }
    });
    return found;
  }

 private:
  // body(i, x) for each vector of a column. NaN pads the last.
  template <typename Body>
  LSQ_INLINE void for_vectors(const double* values, const Body& body) const {
    const Index n = x_.rows();
    Index i = 0;
    for (; i + kLanes <= n; i += kLanes) body(i, load(values + i));
    if (i < n) body(i, make_lanes([&](int l) { return i + l < n ? values[i + l] : kNaN; }));
  }

  Coding summarise(const double* values, const Vector& weights) const {
    Lanes lows = splat(kInfinity), highs = -lows, sums{}, counts{};
    for_vectors(values, [&](Index, Lanes x) {
      lows = x < lows ? x : lows;
      highs = x > highs ? x : highs;
      sums += x == x ? x : Lanes{};
      counts += x == x ? splat(1) : Lanes{};
    });
    double low = kInfinity, high = -kInfinity;
    for (int lane = 0; lane < kLanes; ++lane) {
      low = std::min<double>(low, lows[lane]);
      high = std::max<double>(high, highs[lane]);
    }
    const double mean = sum_lanes(sums) / sum_lanes(counts);
    Coding coding = mean - low <= high - mean ? Coding{low, high / 2 - low / 2}
                                              : Coding{high, low / 2 - high / 2};
    const double base = coding.base;
    const double scale = 1 / coding.step;
    Lanes squares{}, carriers{};
    for_vectors(values, [&](Index i, Lanes x) {
      const Lanes u = (x - base) * scale;
      squares += u > 0.0 ? u * u * load(&weights[i]) : Lanes{};
      carriers += u > 0.0 ? splat(1) : Lanes{};
    });
    coding.carriers = static_cast<Index>(sum_lanes(carriers));
    coding.weighted_squares = sum_lanes(squares);
    return coding;
  }

  const Matrix& x_;
  std::vector<Coding> codings_;
};

}  // namespace

std::unique_ptr<CodedColumns> CodedColumns::of(const Matrix& x, const Vector& weights) {
  if (const auto* packed = dynamic_cast<const PackedMatrix*>(&x))
    return std::make_unique<PackedColumns>(*packed, weights);
  return std::make_unique<OtherColumns>(x, weights);
}

}  // namespace lsq
