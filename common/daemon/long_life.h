#pragma once

#include <csignal>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "common/base/clock.h"
#include "common/base/options.h"

// What a process needs that serves for weeks.
namespace mqgnn {

sigset_t SetOf(std::initializer_list<int> signals);

// Raises the limit on descriptors as far as allowed, and returns how many clients fit in it.
int64_t MakeRoomFor(int64_t clients);

void DeclareLogFormat(Options& options, std::string& format);
// Also ignores SIGPIPE: a log that nobody reads any more is no reason to stop.
void StartLog(const std::string& format);

// The pool and the heap keep what the busiest moment needed, and over weeks such records creep up.
class MemoryTrimmer {
 public:
  // Call often; every few seconds it gives idle memory back.
  void Tick();

 private:
  Stopwatch since_trim_;
};

}  // namespace mqgnn
