// Parallel loops whose results do not depend on the number of threads.
//
// Callers cut their work into tasks by the shape of the problem alone, and partial results merge in
// a tree that depends only on their number. Threads only decide who runs each task. A task may run
// a parallel loop of its own, which idle threads join.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "runtime/call.hpp"
#include "runtime/trace.hpp"
#include "runtime/types.hpp"

namespace lsq {

int thread_count();

// Sets the count for the whole process or for this thread, and returns the one it replaces. A
// thread's count of 0 defers to the process's.
int exchange_thread_count(int count, bool whole_process);

// Runs body(0), …, body(count − 1), started in that order. `flops` estimates the work of the whole
// loop, which stays on this thread if it is too small to repay waking another. If tasks throw, one
// of their exceptions is rethrown once all running tasks have ended.
void parallel_for(Index count, double flops, FunctionRef<void(Index)> body,
                  SourceLine caller = SourceLine::here());

// body(piece) for each piece of `range`.
inline void parallel_pieces(Range range, Index length, double flops, FunctionRef<void(Range)> body,
                            SourceLine caller = SourceLine::here()) {
  parallel_for(range.pieces(length), flops, [&](Index i) { body(range.piece(i, length)); }, caller);
}

// Runs compute(i) for each task, and merge(left, right) for each node of a binary tree over them,
// on the thread that finishes the node's second child. A subtree is named by its first task.
void parallel_tree(Index count, double flops, FunctionRef<void(Index)> compute,
                   FunctionRef<void(Index, Index)> merge, SourceLine caller);

// Merges compute(0), …, compute(count − 1) in pairs of neighbours, by left.merge(right). A part is
// freed once it has merged, so each thread keeps at most 1 + log₂(count) of them alive.
template <typename Compute>
auto parallel_reduce(Index count, double flops, const Compute& compute,
                     SourceLine caller = SourceLine::here()) {
  if (count <= 1) return compute(0);
  std::vector<std::optional<decltype(compute(0))>> parts(count);
  const auto merge = [&](Index left, Index right) {
    parts[left]->merge(*parts[right]);
    parts[right].reset();
  };
  parallel_tree(count, flops, [&](Index i) { parts[i].emplace(compute(i)); }, merge, caller);
  return std::move(*parts[0]);
}

// target[i] += source[i] for i < size.
void parallel_add(double* target, const double* source, Index size);

// compute(0) + compute(1) + …, added in pairs. The parts are numbers or arrays of one shape.
template <typename Compute>
auto parallel_sum(Index count, double flops, const Compute& compute,
                  SourceLine caller = SourceLine::here()) {
  using Values = decltype(compute(0));
  struct Part {
    Values values;
    void merge(const Part& other) {
      if constexpr (std::is_same_v<Values, Vector> || std::is_same_v<Values, Array2d> ||
                    std::is_same_v<Values, RowMajor>) {
        parallel_add(values.data(), other.values.data(), values.size());
      } else {
        values += other.values;
      }
    }
  };
  return parallel_reduce(count, flops, [&](Index i) { return Part{compute(i)}; }, caller).values;
}

// Lets a task wait for steps that other tasks publish in increasing order. A task may wait only for
// what a run on one thread would have published before it; then no thread count can deadlock.
class Pipeline {
 public:
  void publish(Index step);
  void wait_for(Index step) const;

 private:
  std::atomic<Index> finished_ = 0;
};

}  // namespace lsq
