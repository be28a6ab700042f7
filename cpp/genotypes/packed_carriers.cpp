// The carriers of packed calls, read as bits.
#include "genotypes/packed.hpp"
#include "matrix/carriers.hpp"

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

}  // namespace

std::unique_ptr<CodedColumns> PackedMatrix::coded_columns(const Vector& weights) const {
  return std::make_unique<PackedColumns>(*this, weights);
}

}  // namespace lsq
