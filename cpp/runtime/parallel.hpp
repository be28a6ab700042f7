// Parallel loops whose results do not depend on the number of threads.
//
// Callers cut their work into tasks by the shape of the problem alone, and partial results merge
// in task order. Threads only decide who runs each task.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "runtime/call.hpp"
#include "runtime/types.hpp"

namespace lsq {

int thread_count();

// Sets the count for the whole process or for this thread, and returns the one it replaces. A
// thread's count of 0 defers to the process's.
int exchange_thread_count(int count, bool whole_process);

// Runs body(0), …, body(count − 1), started in that order. The loop stays on this thread when it
// is nested, when another caller holds the pool, or when `flops` would not repay waking it.
void parallel_for(Index count, double flops, FunctionRef<void(Index)> body);

// body(piece) for each piece of `range`.
inline void parallel_pieces(Range range, Index length, double flops,
                            FunctionRef<void(Range)> body) {
  parallel_for(range.pieces(length), flops, [&](Index i) { body(range.piece(i, length)); });
}

// compute(0).merge(compute(1)).merge(compute(2))…, with each part freed as soon as it has merged.
template <typename Compute>
auto parallel_reduce(Index count, double flops, const Compute& compute) {
  if (count <= 1) return compute(0);
  std::vector<std::optional<decltype(compute(0))>> parts(count);
  std::mutex mutex;
  Index next = 1;
  parallel_for(count, flops, [&](Index i) {
    auto part = compute(i);
    const std::lock_guard lock(mutex);
    parts[i].emplace(std::move(part));
    for (; parts[0] && next < count && parts[next]; parts[next++].reset()) {
      parts[0]->merge(*parts[next]);
    }
  });
  return std::move(*parts[0]);
}

// compute(0) + compute(1) + …, in that order.
template <typename Compute>
auto parallel_sum(Index count, double flops, const Compute& compute) {
  struct Part {
    decltype(compute(0)) values;
    void merge(const Part& other) { values += other.values; }
  };
  return parallel_reduce(count, flops, [&](Index i) { return Part{compute(i)}; }).values;
}

// Lets a task of a parallel loop wait for steps that earlier tasks publish in order.
class Pipeline {
 public:
  void publish(Index step) { finished_.store(step + 1, std::memory_order_release); }

  void wait_for(Index step) const {
    while (finished_.load(std::memory_order_acquire) <= step) {
      checkpoint();
      std::this_thread::yield();
    }
  }

 private:
  std::atomic<Index> finished_ = 0;
};

}  // namespace lsq
