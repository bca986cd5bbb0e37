#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "graph_server/scheduler.h"

namespace mqgnn {

// Cuts the connections that would make ZeroMQ hold memory without bound. It cannot itself: it
// buffers a message of any number of frames before showing it, and keeps replies for a client that
// never reads. A sound client that is cut connects again and loses nothing.
//
// Connections are named by their descriptors. For the socket's thread only.
class Connections {
 public:
  struct Limits {
    int64_t most = 0;
    int64_t memory = 0;  // For all messages that are still arriving.
    Seconds timeout{};   // For which a client may leave its replies unread.
  };

  Connections(const Limits& limits, Scheduler& scheduler);

  void Opened(int connection);
  void Closed(int connection);
  void Received(int connection, const std::string& client, const Frames& message);
  void Asked(int connection, uint64_t job);
  // Without a fingerprint, the client is about to choose one.
  void Uses(int connection, uint64_t job, const std::string& fingerprint);

  // Whether it is from a process of this user, or of root.
  bool IsOwnUsers(int connection);

  // Call several times a second. `starved` says that others wait for memory.
  void Patrol(bool starved);
  void CutAll();

  int64_t count() const { return std::ssize(open_); }
  int64_t cuts() const { return cuts_; }
  int64_t CountJobs(double within_seconds) const;
  int64_t CountJobsOn(const std::string& fingerprint) const;
  bool AnyIsChoosing() const;

 private:
  struct Connection {
    std::string client;
    std::optional<uint64_t> job;
    Stopwatch since_asked;
    std::pair<std::string, uint64_t> claim;  // A fingerprint, and the job that uses it.
    std::optional<Stopwatch> choosing;
    bool own_users = false;  // Whether that has been found.
    int64_t delivered = 0;   // At least the bytes of its messages so far.
    int64_t arriving = 0;    // Received by the kernel, but not delivered.
    bool measurable = false;
    int64_t acknowledged = 0;
    int64_t unsent = 0;
    SilenceTimer unread;
    bool cut = false;
  };

  void Cut(int descriptor, Connection& connection, std::string_view reason);
  void CheckPrivateMemory();

  Limits limits_;
  Scheduler& scheduler_;
  std::map<int, Connection> open_;
  int64_t cuts_ = 0;
  std::optional<Stopwatch> since_warning_;
  int64_t memory_allowed_;
  int64_t memory_before_ = 0;
};

}  // namespace mqgnn
