// Fetches a rectangle of a dense array to the second-level cache, a cache line at each step.
//
// A kernel that is bound by arithmetic takes these steps as it goes, and so hides the wait for its
// next tile. Requests that came all at once would stall it just as the reads do.
#pragma once

#include "matrix/lines.hpp"
#include "runtime/simd.hpp"

namespace lsq {

class ReadAhead {
 public:
  // Fetches nothing.
  ReadAhead() = default;

  ReadAhead(const Lines& x, Range rows, Range cols) {
    const Range lines = x.are_rows ? rows : cols;
    const Range along = x.are_rows ? cols : rows;
    if (x.subset || along.size() <= 0) return;
    std::visit(
        [&]<typename T>(const T* data) {
          first_ = reinterpret_cast<const char*>(data + along.begin);
          stride_ = x.stride * Index{sizeof(T)};
          last_byte_ = along.size() * Index{sizeof(T)} - 1;
        },
        x.data);
    left_ = lines;
  }

  LSQ_INLINE void step() {
    if (left_.begin >= left_.end) return;
    __builtin_prefetch(first_ + left_.begin * stride_ + std::min(offset_, last_byte_), 0, 2);
    if (offset_ < last_byte_) {
      offset_ += kCacheLine;
    } else {
      offset_ = 0;
      ++left_.begin;
    }
  }

 private:
  static constexpr Index kCacheLine = 64;

  const char* first_ = nullptr;  // the rectangle's place in line 0
  Index stride_ = 0;
  Index last_byte_ = 0;
  Range left_{0, 0};  // the lines still to fetch
  Index offset_ = 0;
};

}  // namespace lsq
