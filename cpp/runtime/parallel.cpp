// The thread pool.
//
// A loop is open while it has tasks that nobody has claimed. An idle pool thread joins an outermost
// open loop, whose tasks are the largest, and among those the one with the fewest threads. A thread
// that waits for the last tasks of its own loop joins only loops nested in that one: it needs them
// finished anyway, so helping cannot deadlock. bench/scaling.py models these rules.
#include "runtime/parallel.hpp"

#include <pthread.h>
#include <time.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <system_error>

namespace lsq {
namespace {

using Clock = std::chrono::steady_clock;

// About 20 µs of arithmetic: less than this is done before a second thread arrives.
constexpr double kSmallestParallelFlops = 4e5;
// About 1 ms. A shorter nested loop is opened only if a thread is idle, which spares the pool's
// lock while all are busy. A longer one is always opened, for threads that fall idle later.
constexpr double kAlwaysOpenedFlops = 2e7;
// An idle thread spins this long before it sleeps. Longer bridges more of the gaps between loops,
// and takes more time from whatever the program does next.
constexpr auto kSpin = std::chrono::microseconds(200);

class Loop;

std::atomic<int> process_threads = 1;
thread_local int own_threads = 0;
thread_local Loop* current_loop = nullptr;
// A vector would charge the time that it takes to grow to whichever task was being recorded.
thread_local std::deque<TraceEvent>* trace = nullptr;

void record(TraceEvent::Kind kind, const void* object = nullptr, Index step = 0,
            SourceLine loop = {}) {
  if (trace == nullptr) return;
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  trace->push_back({kind, now.tv_sec + 1e-9 * now.tv_nsec, reinterpret_cast<std::uintptr_t>(object),
                    step, loop});
}

// The threads that an outermost loop and all loops nested in it may use.
struct Team {
  explicit Team(int threads) : helpers(threads - 1), vacancies(helpers) {}

  bool has_idle_thread() const { return vacancies > 0 || waiting > 0; }

  const int helpers;
  std::atomic<int> vacancies;    // pool threads that may still join
  std::atomic<int> waiting = 0;  // members that wait for the last tasks of their loops
};

class Loop {
 public:
  Loop(Range tasks, FunctionRef<void(Index)> body, Team& threads)
      : team(threads), end_(tasks.end), body_(body), next_(tasks.begin) {}

  Index unclaimed() const { return end_ - next_.load(std::memory_order_relaxed); }

  // Idle threads join the loop of lowest rank.
  std::pair<int, int> rank() const { return {depth_, helpers}; }

  bool is_nested_in(const Loop& outer) const {
    return parent_ != nullptr && (parent_ == &outer || parent_->is_nested_in(outer));
  }

  // Claims and runs tasks until none is left.
  void work() noexcept {
    Call* outer_call = std::exchange(Call::current(), call_);
    Loop* outer_loop = std::exchange(current_loop, this);
    guard([&] {
      for (Index i = next_++; i < end_; i = next_++) body_(i);
    });
    current_loop = outer_loop;
    Call::current() = outer_call;
  }

  // Keeps the first exception and stops the other threads. Cancelled only follows from another
  // exception, which may still be on its way up from a nested loop, so it must not take its place.
  void guard(FunctionRef<void()> action) noexcept {
    try {
      return action();
    } catch (const Cancelled&) {
      cancelled_ = true;
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    next_ = end_;
    if (call_ != nullptr) call_->set_cancelled(true);
  }

  void rethrow() const {
    // Once all threads have left a call's outermost loop, it may catch the exception and go on.
    const bool outermost = parent_ == nullptr || parent_->call_ != call_;
    if (outermost && call_ != nullptr) call_->set_cancelled(false);
    if (error_) std::rethrow_exception(error_);
    if (cancelled_) throw Cancelled{};
  }

  Team& team;
  // Threads at work here besides the one that started the loop, which outlives them.
  std::atomic<int> helpers = 0;

 private:
  Index end_;
  FunctionRef<void(Index)> body_;
  Call* call_ = Call::current();
  Loop* parent_ = current_loop;
  int depth_ = parent_ == nullptr ? 0 : parent_->depth_ + 1;
  std::atomic<Index> next_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> cancelled_ = false;
  std::exception_ptr error_;
};

class Pool {
 public:
  void run(Loop& loop) {
    open(loop);
    loop.work();
    close(loop);
    if (loop.helpers > 0) await_helpers(loop);
    loop.rethrow();
  }

 private:
  // The lock is held for less time than a thread takes to fall asleep on it.
  std::unique_lock<std::mutex> lock() {
    while (!mutex_.try_lock()) std::this_thread::yield();
    return {mutex_, std::adopt_lock};
  }

  void open(Loop& loop) {
    auto held = lock();
    try {
      for (; threads_ < loop.team.helpers; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {
      // The threads that exist share the loop.
    }
    open_.push_back(&loop);
    const Index wanted = std::min<Index>({loop.unclaimed() - 1, loop.team.vacancies, sleeping_});
    const bool wake_all = wanted == sleeping_;
    ++openings_;
    held.unlock();
    if (wake_all) return wake_.notify_all();
    for (Index i = 0; i < wanted; ++i) wake_.notify_one();
  }

  void close(Loop& loop) {
    const auto held = lock();
    std::erase(open_, &loop);
  }

  // Joins an open loop that is nested in `outer`, or with no `outer`, that has a vacancy.
  bool help(const Loop* outer) {
    auto held = lock();
    Loop* best = nullptr;
    for (Loop* loop : open_) {
      const bool allowed = outer != nullptr ? loop->is_nested_in(*outer) : loop->team.vacancies > 0;
      if (!allowed || loop->unclaimed() <= 0) continue;
      if (best == nullptr || loop->rank() < best->rank()) best = loop;
    }
    if (best == nullptr) return false;
    Loop& loop = *best;
    std::atomic<int>& idle = outer != nullptr ? loop.team.waiting : loop.team.vacancies;
    --idle;
    ++loop.helpers;
    held.unlock();
    loop.work();
    ++idle;
    --loop.helpers;
    return true;
  }

  void await_helpers(Loop& loop) {
    ++loop.team.waiting;
    while (loop.helpers > 0) {
      const auto seen = openings_.load();
      if (help(&loop)) continue;
      for (const auto start = Clock::now(); loop.helpers > 0 && openings_ == seen;) {
        loop.guard([] { checkpoint(); });
        if (Clock::now() - start < 10 * kSpin) {
          std::this_thread::yield();
        } else {
          std::this_thread::sleep_for(kSpin);
        }
      }
    }
    --loop.team.waiting;
  }

  [[noreturn]] void serve() {
    while (true) {
      const auto seen = openings_.load();
      if (help(nullptr)) continue;
      for (const auto start = Clock::now(); openings_ == seen && Clock::now() - start < kSpin;) {
        std::this_thread::yield();
      }
      if (openings_ != seen) continue;
      auto held = lock();
      ++sleeping_;
      if (openings_ == seen) wake_.wait(held);
      --sleeping_;
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Loop*> open_;
  // Counts the loops ever opened, so that idle threads can watch for one without the lock.
  std::atomic<std::uint64_t> openings_ = 0;
  int threads_ = 0;
  int sleeping_ = 0;
};

// Never destroyed: its threads outlive static destructors, and a forked child, which has none of
// them and may have inherited a held mutex, starts a new pool.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

void run_traced(Index count, FunctionRef<void(Index)> body, SourceLine caller) {
  record(TraceEvent::kLoopStart, nullptr, 0, caller);
  for (Index i = 0; i < count; ++i) {
    body(i);
    record(TraceEvent::kTaskEnd);
  }
  record(TraceEvent::kLoopEnd);
}

void run_nested(Index count, double flops, FunctionRef<void(Index)> body, Team& team) {
  for (Index i = 0; i < count; ++i) {
    if (i + 1 < count && (flops >= kAlwaysOpenedFlops || team.has_idle_thread())) {
      Loop rest({i, count}, body, team);
      return pool->run(rest);
    }
    body(i);
  }
}

}  // namespace

int thread_count() { return own_threads > 0 ? own_threads : process_threads.load(); }

int exchange_thread_count(int count, bool whole_process) {
  return whole_process ? process_threads.exchange(count) : std::exchange(own_threads, count);
}

void parallel_for(Index count, double flops, FunctionRef<void(Index)> body, SourceLine caller) {
  if (count > 1 && flops >= kSmallestParallelFlops) {
    if (trace != nullptr) return run_traced(count, body, caller);
    if (current_loop != nullptr) return run_nested(count, flops, body, current_loop->team);
    if (Team team(thread_count()); team.helpers > 0) {
      Loop loop({0, count}, body, team);
      return pool->run(loop);
    }
  }
  for (Index i = 0; i < count; ++i) body(i);
}

void parallel_tree(Index count, double flops, FunctionRef<void(Index)> compute,
                   FunctionRef<void(Index, Index)> merge, SourceLine caller) {
  // Whether one child of a node has finished. A node is numbered as its right child is.
  std::vector<std::atomic<bool>> arrived(count);
  const auto compute_and_merge = [&](Index task) {
    compute(task);
    for (Index width = 1; width < count; width *= 2) {
      const Index left = task - task % (2 * width);
      const Index right = left + width;
      if (right >= count) continue;
      record(TraceEvent::kArrive, &arrived[right]);
      if (!arrived[right].exchange(true)) return;
      merge(left, right);
    }
  };
  parallel_for(count, flops, compute_and_merge, caller);
}

void parallel_add(double* target, const double* source, Index size) {
  constexpr Index kPiece = 16384;  // about 10 µs
  parallel_pieces({0, size}, kPiece, 8.0 * size, [&](Range piece) {
    Vector::Map(target + piece.begin, piece.size()) +=
        Vector::Map(source + piece.begin, piece.size());
  });
}

void Pipeline::publish(Index step) {
  record(TraceEvent::kPublish, this, step);
  finished_.store(step + 1, std::memory_order_release);
}

void Pipeline::wait_for(Index step) const {
  record(TraceEvent::kWait, this, step);
  while (finished_.load(std::memory_order_acquire) <= step) {
    checkpoint();
    std::this_thread::yield();
  }
}

void start_trace() { delete std::exchange(trace, new std::deque<TraceEvent>); }

std::vector<TraceEvent> stop_trace() {
  const std::unique_ptr<std::deque<TraceEvent>> events(std::exchange(trace, nullptr));
  if (!events) return {};
  return {events->begin(), events->end()};
}

}  // namespace lsq
