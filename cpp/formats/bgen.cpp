#include "formats/bgen.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>

namespace lsq {
namespace {

constexpr std::uint8_t kMissingFlag = 0x80;
constexpr std::uint8_t kPloidyBits = 0x3f;
// Layout 2 has eight bytes before the ploidies, and two after them.
constexpr std::int64_t kHeaderBytes = 10;

template <typename T>
T read(const std::uint8_t* bytes) {
  static_assert(std::endian::native == std::endian::little);
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(std::string("is damaged: ") + fault);
}

// Values of one width, lowest bit first. The caller has checked that they are all there.
class BitReader {
 public:
  BitReader(const std::uint8_t* bytes, int width) : bytes_(bytes), width_(width) {}

  std::uint64_t next() {
    for (; held_ < width_; held_ += 8) buffer_ |= std::uint64_t{*bytes_++} << held_;
    const std::uint64_t value = buffer_ & ((std::uint64_t{1} << width_) - 1);
    buffer_ >>= width_;
    held_ -= width_;
    return value;
  }

 private:
  const std::uint8_t* bytes_;
  int width_;
  std::uint64_t buffer_ = 0;
  int held_ = 0;
};

// Layout 1 lets the three probabilities sum to less than 1. As in plink2 they are rescaled, and
// three zeros are a missing sample.
template <typename T>
void unpack_triples(const std::uint8_t* bytes, std::int64_t samples, T* out) {
  for (std::int64_t i = 0; i < samples; ++i, bytes += 6) {
    const double one = read<std::uint16_t>(bytes + 2);
    const double two = read<std::uint16_t>(bytes + 4);
    const double total = read<std::uint16_t>(bytes) + one + two;
    out[i] = total > 0 ? static_cast<T>((one + 2 * two) / total) : std::numeric_limits<T>::max();
  }
}

}  // namespace

BgenVariant::BgenVariant(std::span<const std::uint8_t> bytes, int layout, std::int64_t samples,
                         int alleles)
    : layout_(layout), samples_(samples), alleles_(alleles), probabilities_(bytes) {
  const std::int64_t size = std::ssize(bytes);
  require(samples >= 0 && samples <= size, "it has too few bytes for the file's samples");
  if (layout == 1) {
    require(alleles == 2 && size == 6 * samples, "its size does not fit the file's samples");
    return;
  }
  require(size >= kHeaderBytes + samples, "it has too few bytes for the file's samples");
  require(read<std::uint32_t>(&bytes[0]) == samples, "its number of samples is not the file's");
  require(alleles >= 1 && read<std::uint16_t>(&bytes[4]) == alleles,
          "it gives two different numbers of alleles");
  ploidies_ = &bytes[8];
  require(ploidies_[samples] <= 1, "it is neither phased nor unphased");
  phased_ = ploidies_[samples] == 1;
  bits_ = ploidies_[samples + 1];
  require(bits_ >= 1 && bits_ <= 32, "its probabilities do not have 1 to 32 bits");
  certain_ = (std::uint64_t{1} << bits_) - 1;
  probabilities_ = bytes.subspan(kHeaderBytes + samples);

  std::uint8_t unlike_diploid = 0;
  for (std::int64_t i = 0; i < samples; ++i) unlike_diploid |= (ploidies_[i] & kPloidyBits) ^ 2;
  all_diploid_ = unlike_diploid == 0;
  // As a double, the count cannot overflow, and it is exact for any size that could be present.
  double values = all_diploid_ ? 1.0 * samples * stored_values(2) : 0;
  for (std::int64_t i = 0; !all_diploid_ && i < samples; ++i) {
    const int ploidy = ploidies_[i] & kPloidyBits;
    if (ploidy > 2) {
      throw std::invalid_argument("has a sample of ploidy " + std::to_string(ploidy) +
                                  ", which a dosage from 0 to 2 cannot describe; leave it out");
    }
    values += stored_values(ploidy);
  }
  require(values * bits_ <= 8.0 * probabilities_.size(), "it has too few probabilities");
}

std::int64_t BgenVariant::stored_values(int ploidy) const {
  const std::int64_t alleles = alleles_;
  return ploidy == 2 && !phased_ ? alleles * (alleles + 1) / 2 - 1 : ploidy * (alleles - 1);
}

// Diploid samples with two alleles, in whole bytes. The loop has no branch, so that it vectorises.
template <typename Stored, typename T>
void BgenVariant::unpack_common(T* __restrict out) const {
  constexpr int kCertain = std::numeric_limits<Stored>::max();
  const std::uint8_t* __restrict pairs = probabilities_.data();
  const std::uint8_t* __restrict ploidies = ploidies_;
  const std::int64_t samples = samples_;
  // Unphased, the first value stands for two copies of the first allele, and not for one.
  const int doubled = phased_ ? 0 : -1;
  int remainders = 0;
  for (std::int64_t i = 0; i < samples; ++i) {
    const int first = read<Stored>(pairs + 2 * i * sizeof(Stored));
    const int second = read<Stored>(pairs + (2 * i + 1) * sizeof(Stored));
    const int present = (ploidies[i] >> 7) - 1;  // all ones, or zero
    const int copies = 2 * kCertain - first - second - (first & doubled);
    remainders |= (kCertain - first - second) & present;
    const T value = static_cast<T>(copies & present);
    out[i] = std::max(value, static_cast<T>((present + 1) * std::numeric_limits<T>::max()));
  }
  require(phased_ || remainders >= 0, "a sample's probabilities sum to more than 1");
}

template <typename T>
void BgenVariant::unpack_any(int allele, T* out) const {
  BitReader reader(probabilities_.data(), bits_);
  const int last = alleles_ - 1;
  for (std::int64_t i = 0; i < samples_; ++i) {
    const int ploidy = ploidies_[i] & kPloidyBits;
    const bool missing = ploidy == 0 || (ploidies_[i] & kMissingFlag);
    std::uint64_t copies = 0;
    std::uint64_t total = 0;
    const auto add = [&](int count, bool is_last) {
      require(missing || total <= certain_, "a sample's probabilities sum to more than 1");
      const std::uint64_t probability = is_last ? certain_ - total : reader.next();
      total = is_last ? 0 : total + probability;
      copies += count * probability;
    };
    if (ploidy == 2 && !phased_) {
      // Genotypes come in the order 0/0, 0/1, 1/1, 0/2, 1/2, 2/2, …
      for (int b = 0; b <= last; ++b) {
        for (int a = 0; a <= b; ++a) add((a == allele) + (b == allele), a == last);
      }
    } else {
      for (int haplotype = 0; haplotype < ploidy; ++haplotype) {
        for (int a = 0; a <= last; ++a) add(a == allele ? 2 / ploidy : 0, a == last);
      }
    }
    out[i] = missing ? std::numeric_limits<T>::max() : static_cast<T>(copies);
  }
}

template <typename T>
void BgenVariant::unpack(int allele, T* out) const {
  if (allele < 1 || static_cast<int>(sizeof(T)) < value_bytes())
    throw std::logic_error("an allele or a type does not suit a BGEN variant");
  if (layout_ == 1) return unpack_triples(probabilities_.data(), samples_, out);
  const bool common = all_diploid_ && alleles_ == 2 && allele == 1;
  if (common && bits_ == 8) return unpack_common<std::uint8_t>(out);
  if (common && bits_ == 16) return unpack_common<std::uint16_t>(out);
  unpack_any(allele, out);
}

template void BgenVariant::unpack(int, std::uint16_t*) const;
template void BgenVariant::unpack(int, float*) const;
template void BgenVariant::unpack(int, double*) const;

}  // namespace lsq
