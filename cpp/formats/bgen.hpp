// The dosages in the decompressed probabilities of one BGEN variant.
//
// Layout 1 has three 16-bit numbers a sample. Layout 2 has a header, a byte of ploidy a sample, and
// then probabilities as multiples of 1/(2^bits − 1): those of each genotype, or if the variant is
// phased of each haplotype's alleles. The last one of each set is left out, as they sum to 1.
#pragma once

#include <cstdint>
#include <span>

namespace lsq {

// Anything damaged, and a ploidy above two, throws std::invalid_argument. Its message continues a
// sentence that starts with the variant's name.
class BgenVariant {
 public:
  // `bytes` must outlive this object.
  BgenVariant(std::span<const std::uint8_t> bytes, int layout, std::int64_t samples, int alleles);

  std::int64_t samples() const { return samples_; }
  // A dosage is a value of `unpack` over this.
  double divisor() const { return layout_ == 1 ? 1.0 : static_cast<double>(certain_); }
  // The size of the narrowest of uint16_t, float and double that holds those values exactly.
  int value_bytes() const { return layout_ == 1 || bits_ > 23 ? 8 : bits_ > 15 ? 4 : 2; }

  // The expected copies of one allele, where the first is number 0. A haploid sample counts double.
  // A missing sample gets the largest T.
  template <typename T>
  void unpack(int allele, T* out) const;

 private:
  template <typename Stored, typename T>
  void unpack_common(T* out) const;
  template <typename T>
  void unpack_any(int allele, T* out) const;
  std::int64_t stored_values(int ploidy) const;

  int layout_;
  std::int64_t samples_;
  int alleles_;
  const std::uint8_t* ploidies_ = nullptr;
  std::span<const std::uint8_t> probabilities_;
  bool all_diploid_ = true;
  bool phased_ = false;
  int bits_ = 16;
  std::uint64_t certain_ = 0;  // what stands for a probability of 1
};

}  // namespace lsq
