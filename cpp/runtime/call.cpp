#include "runtime/call.hpp"

namespace lsq {

Call::Call(Poll poll) : poll_(poll), outer_(current()) { current() = this; }

Call::~Call() { current() = outer_; }

Call*& Call::current() {
  thread_local Call* call = nullptr;
  return call;
}

void checkpoint(double fraction) {
  Call* call = Call::current();
  if (call == nullptr) return;
  // A call has an outer one when a task of that one runs Python code.
  for (const Call* level = call; level != nullptr; level = level->outer_) {
    if (level->cancelled_.load(std::memory_order_relaxed)) throw Cancelled{};
  }
  if (fraction > 0 && call->open_stages_ == 1) {
    for (double done = call->done_; !call->done_.compare_exchange_weak(done, done + fraction);) {
    }
  }
  if (std::this_thread::get_id() != call->owner_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - call->last_poll_ < std::chrono::milliseconds(50)) return;
  call->poll_(call->outer_ == nullptr ? call->stage_.load() : nullptr, call->done_);
  call->last_poll_ = std::chrono::steady_clock::now();
}

Stage::Stage(const char* name) {
  Call* call = Call::current();
  if (call == nullptr || call->open_stages_++ > 0) return;
  call->stage_ = name;
  call->done_ = 0;
}

Stage::~Stage() {
  if (Call* call = Call::current()) --call->open_stages_;
}

}  // namespace lsq
