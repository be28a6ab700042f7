#include "absorb/levels.hpp"

#include "runtime/memory.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Some tens of microseconds of scattered reads, each of which takes as long as this many flops.
constexpr Index kTaskRows = 16384;
constexpr double kRowFlops = 32;

}  // namespace

Levels number_levels(std::span<const Index> numbers, Index least, Index count) {
  const Range rows{0, std::ssize(numbers)};
  require_memory(4.0 * rows.size() + 13.0 * count);
  std::vector<std::atomic<bool>> occurs(count);
  parallel_pieces(rows, kTaskRows, kRowFlops * rows.size(), [&](Range own) {
    for (const Index number : numbers.subspan(own.begin, own.size())) {
      // Threads can share a cache line only while they do not write to it.
      std::atomic<bool>& seen = occurs.at(number - least);
      if (!seen.load(std::memory_order_relaxed)) seen.store(true, std::memory_order_relaxed);
    }
  });

  Levels levels{Eigen::VectorXi(rows.size()), Counts(count)};
  Eigen::VectorXi ranks(count);
  int found = 0;
  for (Index k = 0; k < count; ++k) {
    ranks[k] = found;
    levels.occurring[found] = least + k;
    found += occurs[k].load(std::memory_order_relaxed);
  }
  levels.occurring.conservativeResize(found);
  parallel_pieces(rows, kTaskRows, kRowFlops * rows.size(), [&](Range own) {
    for (Index i = own.begin; i < own.end; ++i) levels.codes[i] = ranks[numbers[i] - least];
  });
  return levels;
}

}  // namespace lsq
