// One call into the core: how it is interrupted and how it reports progress.
//
// Long loops call `checkpoint()`. On the thread that made the call, that runs the poll function
// about twenty times a second, and the poll function may throw. On pool threads it throws once any
// part of the call has failed, so that all of them unwind together.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace lsq {

struct Cancelled {};

class Call {
 public:
  using Poll = void (*)(const char* stage, double fraction);

  explicit Call(Poll poll);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // The call that this thread is working for, or null.
  static Call*& current();

  // While a call is cancelled, `checkpoint` throws Cancelled on all its threads.
  void set_cancelled(bool cancelled) { cancelled_.store(cancelled, std::memory_order_relaxed); }

 private:
  friend void checkpoint(double);
  friend class Stage;

  Poll poll_;
  Call* outer_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
  std::atomic<bool> cancelled_ = false;
  std::atomic<const char*> stage_ = nullptr;
  std::atomic<double> done_ = 0;
  std::atomic<int> open_stages_ = 0;
};

// A chance to interrupt. `fraction` is the share of the current stage done since the last one.
void checkpoint(double fraction = 0);

// Names the work in its scope for the progress bar. A stage inside another one is silent.
class Stage {
 public:
  explicit Stage(const char* name);
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
};

}  // namespace lsq
