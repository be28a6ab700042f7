// Writing calls at two bits each, one row of bytes per variant; see packed.hpp for the codes.
#pragma once

#include "genotypes/packed.hpp"

namespace lsq {

using PackedBytes = Eigen::Matrix<std::uint8_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The samples and alleles of a view, as a file of its own would hold them.
PackedBytes repack(const PackedMatrix& g);

// Some variants of a view, copied so that its samples lie together and in its order.
class GatheredCalls {
 public:
  GatheredCalls(const PackedMatrix& g, std::span<const Index> columns);

  const PackedMatrix& matrix() const { return matrix_; }

 private:
  Buffer<std::uint64_t> words_;
  PackedMatrix matrix_;
};

// From counts of 0, 1 and 2, with NaN, −1, −9 or −127 for a missing call. Any other value throws
// std::invalid_argument, which names its place.
PackedBytes pack_calls(const Matrix& calls);

}  // namespace lsq
