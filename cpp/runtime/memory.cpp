#include "runtime/memory.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <cstdio>

#include "runtime/limits.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Asking the system costs about 0.2 ms, which only a request of this size hides.
constexpr double kSmallestChecked = 64e6;
constexpr std::size_t kHugePage = 2 << 20;

[[noreturn]] void refuse(double bytes) {
  char message[128];
  std::snprintf(message, sizeof message, "this needs %.2f GB of memory and %.2f GB is available",
                bytes / 1e9, available_memory() / 1e9);
  throw OutOfMemory(message);
}

// One fault per 2 MB, not one per 4 kB.
void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * kHugePage) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  madvise(static_cast<char*>(start) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

}  // namespace

void require_memory(double bytes) {
  if (bytes >= kSmallestChecked && bytes > available_memory()) refuse(bytes);
}

void* allocate(std::size_t bytes) {
  require_memory(static_cast<double>(bytes));
  void* pointer = nullptr;
  if (posix_memalign(&pointer, bytes < 2 * kHugePage ? 64 : kHugePage, bytes + 64) != 0) {
    refuse(static_cast<double>(bytes));
  }
  advise_huge_pages(pointer, bytes);
  return pointer;
}

void zero_memory(void* start, std::size_t bytes) {
  // One thread clears a huge page when it is first touched, so a task takes whole ones.
  const Index piece_bytes = bytes < 2 * kHugePage ? kHugePage / 8 : kHugePage;
  const auto size = static_cast<Index>(bytes);
  parallel_pieces({0, size}, piece_bytes, 0.5 * size, [&](Range piece) {
    std::memset(static_cast<char*>(start) + piece.begin, 0, piece.size());
  });
}

Array2d checked_array(Index rows, Index cols) {
  require_memory(8.0 * rows * cols);
  Array2d array(rows, cols);
  advise_huge_pages(array.data(), array.size() * sizeof(double));
  return array;
}

Array2d zero_array(Index rows, Index cols) {
  Array2d array = checked_array(rows, cols);
  zero_memory(array.data(), array.size() * sizeof(double));
  return array;
}

}  // namespace lsq
