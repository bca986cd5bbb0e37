#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <set>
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

// Variables to set, or without a value, to remove.
using Environment = std::map<std::string, std::optional<std::string>>;

struct CommandLine {
  Arguments words;
  Environment environment;

  // As a shell would take it.
  std::string Text() const;
};

struct ChildOptions {
  bool capture = false;  // Keep its standard output, instead of passing it through.
  std::string label;     // Put before each line of its standard error. Without one, that is kept.
  // Also sent if this process dies. With SIGINT, the child starts with SIGTERM blocked.
  int stop_signal = SIGTERM;
};

class ChildProcess;

// Takes over this process's signals, and reads what its children write.
class Supervisor {
 public:
  Supervisor();

  // Sleeps until a child writes or ends, `patience` runs out, or a signal comes from outside, which
  // it returns: SIGINT, SIGTERM, SIGHUP, SIGUSR1 or SIGUSR2.
  std::optional<int> Wait(Seconds patience);

  // So that the children's grace periods run side by side.
  void RequestStopOfAll();

 private:
  friend class ChildProcess;

  Descriptor signals_;
  std::set<ChildProcess*> children_;
};

// A child in its own process group, so that the terminal's Ctrl-C reaches only its parent.
class ChildProcess {
 public:
  ChildProcess(Supervisor& supervisor, const CommandLine& command, ChildOptions options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  // Stops it, and kills it if it has not ended after a grace period, and whatever it leaves.
  ~ChildProcess();

  // Its exit status once it has ended, as a shell gives it: 128 plus the number of a signal.
  std::optional<int> Poll();

  const std::string& output() const { return output_; }
  const std::string& errors() const { return errors_; }

  // The seconds since it wrote a line that starts with "error: ".
  std::optional<double> SinceError() const;

  void Signal(int number);

  // From now on, labels its standard error, starting with what was kept.
  void Relay(std::string label);

  // Sends the stop signal, once, and drops what it says from then on.
  void RequestStop();

 private:
  friend class Supervisor;

  void Read();
  void RelayLines();

  Supervisor& supervisor_;
  ChildOptions options_;
  pid_t pid_ = -1;
  std::optional<int> status_;
  Descriptor output_pipe_;
  Descriptor error_pipe_;
  std::string output_;
  std::string errors_;
  bool drawing_ = false;  // Whether the status line is its.
  std::optional<Stopwatch> since_error_;
  std::optional<Stopwatch> since_stop_;
  std::map<pid_t, std::string> descendants_;  // As it began to end, with their start times.
};

// Unwinds the launcher, which stops its children, when the outcome is already known and reported.
struct EndWith {
  int status;
};

// Waits, and throws EndWith on a signal that asks to stop.
void Pause(Supervisor& supervisor, Seconds patience);

}  // namespace mqgnn
