#include "graph_server/connections.h"

#include <malloc.h>
#include <sys/socket.h>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/network.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesPerFrame = 64;  // More than framing and encryption add.
constexpr int64_t kMostArriving = kMaxRequestBytes + 2 * kWindowBytes;
constexpr int64_t kSuspiciousBytes = int64_t{1} << 20;
constexpr double kPatienceWhenStarved = 2;

// ZeroMQ owns the descriptor, and closes it. That is to reset the connection, since a peer that is
// blocked in sending would not notice an orderly end.
void HangUp(int descriptor) {
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
  shutdown(descriptor, SHUT_RDWR);
}

}  // namespace

Connections::Connections(const Limits& limits, Scheduler& scheduler)
    : limits_(limits),
      scheduler_(scheduler),
      // Arriving messages, the scheduler's budget, and room for idle blocks.
      memory_allowed_(PrivateMemory() + 3 * limits.memory) {}

void Connections::Opened(int connection) {
  Connection& added = open_[connection] = {};
  if (count() > limits_.most) Cut(connection, added, "it was over --max-clients");
}

void Connections::Closed(int connection) {
  if (const auto closed = open_.extract(connection)) scheduler_.Drop(closed.mapped().client);
}

void Connections::Received(int connection, const std::string& client, const Frames& message) {
  const auto found = open_.find(connection);
  if (found == open_.end()) return;
  found->second.client = client;
  found->second.delivered += TotalBytes(message) + kBytesPerFrame * std::ssize(message);
}

void Connections::Asked(int connection, uint64_t job) {
  const auto found = open_.find(connection);
  if (found == open_.end()) return;
  found->second.job = job;
  found->second.since_asked.Restart();
}

void Connections::Uses(int connection, uint64_t job, const std::string& fingerprint) {
  const auto found = open_.find(connection);
  if (found == open_.end()) return;
  found->second.claim = {fingerprint, job};
  found->second.choosing = fingerprint.empty() ? std::optional(Stopwatch()) : std::nullopt;
}

bool Connections::IsOwnUsers(int connection) {
  const auto found = open_.find(connection);
  if (found == open_.end()) return false;
  bool& own = found->second.own_users;
  return own = own || IsFromOwnUser(connection);
}

int64_t Connections::CountJobsOn(const std::string& fingerprint) const {
  std::set<uint64_t> jobs;
  for (const auto& [descriptor, connection] : open_) {
    if (connection.claim.first == fingerprint) jobs.insert(connection.claim.second);
  }
  return std::ssize(jobs);
}

bool Connections::AnyIsChoosing() const {
  return std::ranges::any_of(open_, [&](const auto& entry) {
    const std::optional<Stopwatch>& since = entry.second.choosing;
    return since && since->seconds() < limits_.timeout.count();
  });
}

int64_t Connections::CountJobs(double within_seconds) const {
  std::set<uint64_t> jobs;
  for (const auto& [descriptor, connection] : open_) {
    if (connection.job && connection.since_asked.seconds() < within_seconds) {
      jobs.insert(*connection.job);
    }
  }
  return std::ssize(jobs);
}

void Connections::Patrol(bool starved) {
  int64_t arriving = 0;
  auto largest = open_.end();
  for (auto it = open_.begin(); it != open_.end(); ++it) {
    auto& [descriptor, connection] = *it;
    if (connection.cut) continue;
    const std::optional<TcpState> tcp = TcpStateOf(descriptor);
    connection.measurable = tcp.has_value();
    const TcpState state = tcp.value_or(TcpState{});
    connection.delivered = std::min(connection.delivered, state.received);
    connection.arriving = state.received - connection.delivered;
    arriving += connection.arriving;
    if (largest == open_.end() || connection.arriving > largest->second.arriving) largest = it;

    const int64_t unsent = scheduler_.UnsentBytes(connection.client);
    if (unsent == 0 || unsent != connection.unsent ||
        state.acknowledged != connection.acknowledged) {
      connection.unread.Heard();
    }
    connection.unsent = unsent;
    connection.acknowledged = state.acknowledged;
    const double patience = starved ? kPatienceWhenStarved : limits_.timeout.count();
    if (connection.arriving > kMostArriving) {
      Cut(descriptor, connection, "its message was over the limit");
    } else if (connection.unread.Tick() > patience) {
      Cut(descriptor, connection, "it did not read its replies");
    }
  }
  if (arriving > limits_.memory) {
    Cut(largest->first, largest->second, "too much was arriving at once for --memory");
  }
  CheckPrivateMemory();
}

// What the kernel's counts miss: empty frames, which are larger here than on the wire, and ipc.
void Connections::CheckPrivateMemory() {
  const int64_t memory = PrivateMemory();
  const bool grew = memory > std::exchange(memory_before_, memory) + kSuspiciousBytes;
  if (memory <= memory_allowed_) return;
  for (auto& [descriptor, connection] : open_) {
    if (grew && (!connection.measurable || connection.arriving > kSuspiciousBytes)) {
      Cut(descriptor, connection, "the server was running out of memory");
    }
  }
  malloc_trim(0);
}

void Connections::CutAll() {
  for (const auto& [descriptor, connection] : open_) HangUp(descriptor);
}

void Connections::Cut(int descriptor, Connection& connection, std::string_view reason) {
  if (std::exchange(connection.cut, true)) return;
  ++cuts_;
  if (!since_warning_ || since_warning_->seconds() > 1) {
    since_warning_.emplace();
    LogWarning("cut a connection from {}: {}", PeerOf(descriptor), reason);
  }
  HangUp(descriptor);
}

}  // namespace mqgnn
