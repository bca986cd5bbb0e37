#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/base/descriptor.h"
#include "common/base/files.h"
#include "common/base/options.h"

namespace mqgnn {

// A program that is installed beside this one.
Path SiblingProgram(std::string_view name);

// Replaces this process. Returns only by throwing.
[[noreturn]] void Execute(const Arguments& command);

// A child in its own process group, so that the terminal's Ctrl-C reaches only the launcher. It is
// sent SIGTERM if the launcher dies, and is stopped by the destructor.
class ChildProcess {
 public:
  // With `capture`, its standard output is kept for output() instead of being passed through.
  ChildProcess(const Arguments& command, bool capture);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Its exit status once it has ended, as a shell gives it: 128 plus the number of a signal.
  std::optional<int> Poll();

  // What it has printed so far.
  const std::string& output();

  // Sends SIGTERM and, if it has not ended after a grace period, SIGKILL.
  void Stop();

 private:
  pid_t pid_ = -1;
  std::optional<int> status_;
  Descriptor pipe_;
  std::string output_;
};

// Holds back SIGINT, SIGTERM, SIGHUP and SIGCHLD from now on, for WaitForEvent.
void BlockSignals();

// Sleeps until a child ends, `patience` runs out, or the user asks to stop. In the last case it
// returns the signal.
std::optional<int> WaitForEvent(Seconds patience);

}  // namespace mqgnn
