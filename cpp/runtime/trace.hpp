// A record of the parallel loops that one thread runs, which bench/scaling.py replays on many.
#pragma once

#include <cstdint>
#include <vector>

namespace lsq {

struct SourceLine {
  const char* file = "";
  int line = 0;

  // As a default argument, this is the place of the call.
  static SourceLine here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

struct TraceEvent {
  enum Kind { kLoopStart, kTaskEnd, kLoopEnd, kPublish, kWait, kArrive };

  Kind kind;
  double seconds;         // of this thread's processor time
  std::uintptr_t object;  // the address of the Pipeline, or of the node of a merge tree
  std::int64_t step;      // of the Pipeline
  SourceLine loop;
};

// Between these two calls, this thread runs all its loops alone and records them.
void start_trace();
std::vector<TraceEvent> stop_trace();

}  // namespace lsq
