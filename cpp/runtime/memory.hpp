// Aligned storage, and a check that turns a request that cannot fit into an error, not a kill.
#pragma once

#include <cstdlib>
#include <cstring>

#include "runtime/types.hpp"

namespace lsq {

// Throws OutOfMemory, with the size, unless this process can still get `bytes`.
void require_memory(double bytes);

// Cache-line aligned and uninitialised; released with std::free.
void* allocate(std::size_t bytes);

// memset to zero, in parallel if the memory is large: its first use also faults its pages in.
void zero_memory(void* start, std::size_t bytes);

// An array from `allocate`.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : data_(static_cast<T*>(allocate(size * sizeof(T)))), size_(size) {}

  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data_.get()[i]; }
  Index size() const { return size_; }
  void set_zero() { zero_memory(data(), size_ * sizeof(T)); }

 private:
  struct Free {
    void operator()(T* pointer) const { std::free(pointer); }
  };
  std::unique_ptr<T, Free> data_;
  Index size_ = 0;
};

// An uninitialised matrix whose size has passed `require_memory`.
Array2d checked_array(Index rows, Index cols);
// The same, filled with zeros.
Array2d zero_array(Index rows, Index cols);

}  // namespace lsq
