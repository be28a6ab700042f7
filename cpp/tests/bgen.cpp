// A seeded mutation fuzz of the BGEN decoder, which means most under the sanitizers.
#include "formats/bgen.hpp"

#include <limits>
#include <stdexcept>
#include <vector>

#include "tests/check.hpp"

namespace lsq::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

// A valid variant of layout 2. Its probabilities are zeros, or random if they are `noisy`.
Bytes variant_bytes(int samples, int alleles, bool noisy) {
  const bool phased = random_index(2);
  const bool diploid = random_index(2);
  const int bits = random_index(2) ? 8 << random_index(2) : 1 + random_index(32);
  Bytes bytes{std::uint8_t(samples), 0, 0, 0, std::uint8_t(alleles), 0, 0, 2};
  int values = 0;
  for (int i = 0; i < samples; ++i) {
    const int ploidy = diploid ? 2 : random_index(3);
    bytes.push_back(ploidy + (random_index(8) == 0 ? 128 : 0));
    values += ploidy == 2 && !phased ? alleles * (alleles + 1) / 2 - 1 : ploidy * (alleles - 1);
  }
  bytes.push_back(phased);
  bytes.push_back(bits);
  for (int k = 0; k < values * bits; k += 8) bytes.push_back(noisy ? random_index(256) : 0);
  return bytes;
}

template <typename T>
void check_dosages(const BgenVariant& variant, int allele) {
  std::vector<T> out(variant.samples());
  variant.unpack(allele, out.data());
  for (const T x : out)
    CHECK(x == std::numeric_limits<T>::max() || (x >= 0 && x <= 2 * variant.divisor()));
}

// Whether the bytes are accepted. They are copied, so that a sanitizer knows their exact end.
bool decodes(const Bytes& bytes, int layout, int samples, int alleles) {
  const Bytes exact(bytes.begin(), bytes.end());
  return !throws<std::invalid_argument>([&] {
    const BgenVariant variant(exact, layout, samples, alleles);
    const int allele = 1 + random_index(alleles);
    if (variant.value_bytes() <= 2) check_dosages<std::uint16_t>(variant, allele);
    if (variant.value_bytes() <= 4) check_dosages<float>(variant, allele);
    check_dosages<double>(variant, allele);
  });
}

}  // namespace

TEST(mutated_bgen_variants_give_dosages_or_an_error) {
  int accepted = 0;
  constexpr int kRounds = 50'000;
  for (int round = 0; round < kRounds; ++round) {
    describe("round", {round});
    const int samples = 1 + random_index(40);
    int alleles = random_index(2) ? 2 : 1 + random_index(6);
    const bool noisy = random_index(2);
    Bytes bytes = variant_bytes(samples, alleles, noisy);
    CHECK(noisy || decodes(bytes, 2, samples, alleles));
    for (Index k = random_index(4); k > 0; --k)
      bytes[random_index(bytes.size())] = random_index(256);
    // The file's other count of the alleles may be wrong in the same way.
    if (random_index(2)) alleles = std::max(bytes[4] + 256 * bytes[5], 1);
    if (random_index(4) == 0) bytes.resize(random_index(bytes.size()));
    accepted += decodes(bytes, 2, samples, alleles);
    decodes(bytes, 1, bytes.size() / 6, 2);
  }
  CHECK(accepted > kRounds / 10 && accepted < kRounds * 9 / 10);
}

}  // namespace lsq::test
