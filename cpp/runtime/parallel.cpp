#include "runtime/parallel.hpp"

#include <pthread.h>

#include <condition_variable>
#include <exception>
#include <system_error>

namespace lsq {
namespace {

using Clock = std::chrono::steady_clock;

// About 20 µs of arithmetic: less than this is done before a second thread arrives.
constexpr double kSmallestParallelFlops = 4e5;
// An idle thread spins this long before it sleeps. Longer bridges more of the gaps between loops,
// and takes more time from whatever the program does next.
constexpr auto kSpin = std::chrono::microseconds(200);

std::atomic<int> process_threads = 1;
thread_local int own_threads = 0;
thread_local bool inside_loop = false;

class Loop {
 public:
  Loop(Index count, FunctionRef<void(Index)> body) : count_(count), body_(body) {}

  void work() noexcept {
    Call* outer = std::exchange(Call::current(), call_);
    inside_loop = true;
    guard([&] {
      for (Index i = next_++; i < count_; i = next_++) body_(i);
    });
    inside_loop = false;
    Call::current() = outer;
  }

  // Keeps the first exception and stops the other threads.
  void guard(FunctionRef<void()> action) noexcept {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
      next_ = count_;
      if (call_ != nullptr) call_->cancel();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  Index count_;
  FunctionRef<void(Index)> body_;
  Call* call_ = Call::current();
  std::atomic<Index> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

class Pool {
 public:
  // False, with nothing run, if another caller holds the pool.
  bool try_run(Loop& loop, int helpers) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    offer(&loop, helpers);
    loop.work();
    offer(nullptr, 0);
    for (const auto start = Clock::now(); working_.load(std::memory_order_acquire) > 0;) {
      if (Clock::now() - start < 10 * kSpin) {
        std::this_thread::yield();
      } else {
        loop.guard([] { checkpoint(); });
        std::this_thread::sleep_for(kSpin);
      }
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void offer(Loop* loop, int seats) {
    {
      const std::lock_guard lock(mutex_);
      loop_ = loop;
      seats_ = seats;
    }
    for (int i = 0; i < std::min(seats, threads_); ++i) wake_.notify_one();
    try {
      for (; threads_ < seats; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The threads that exist share the loop.
    }
  }

  [[noreturn]] void serve() {
    while (true) {
      for (const auto start = Clock::now(); seats_ == 0 && Clock::now() - start < kSpin;) {
        std::this_thread::yield();
      }
      std::unique_lock lock(mutex_);
      if (seats_ == 0) wake_.wait(lock);
      if (seats_ == 0) continue;
      --seats_;
      ++working_;
      Loop* loop = loop_;
      lock.unlock();
      loop->work();
      working_.fetch_sub(1, std::memory_order_release);
    }
  }

  std::atomic<bool> busy_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  Loop* loop_ = nullptr;
  std::atomic<int> seats_ = 0;
  std::atomic<int> working_ = 0;
  int threads_ = 0;
};

// Never destroyed: its threads outlive static destructors, and a forked child, which has none of
// them and may have inherited a held mutex, starts a new pool.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

int thread_count() { return own_threads > 0 ? own_threads : process_threads.load(); }

int exchange_thread_count(int count, bool whole_process) {
  return whole_process ? process_threads.exchange(count) : std::exchange(own_threads, count);
}

void parallel_for(Index count, double flops, FunctionRef<void(Index)> body) {
  if (count > 1 && flops >= kSmallestParallelFlops && !inside_loop && thread_count() > 1) {
    Loop loop(count, body);
    if (pool->try_run(loop, static_cast<int>(std::min<Index>(count, thread_count())) - 1)) {
      return loop.rethrow();
    }
  }
  for (Index i = 0; i < count; ++i) body(i);
}

}  // namespace lsq
