#include "common/comm/mpi_watch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/error.h"
#include "common/base/network.h"

namespace mqgnn {
namespace {

constexpr int kHeartbeatTag = 1;
constexpr int kClaimTag = 2;
constexpr int kVerdictTag = 3;
constexpr int kPingTag = 4;

void SendAndForget(bool value, int rank, int tag, MPI_Comm world) {
  static constexpr std::array<char, 2> kBytes = {0, 1};
  MPI_Request request = MPI_REQUEST_NULL;
  CheckMpi(MPI_Isend(&kBytes[value ? 1 : 0], 1, MPI_CHAR, rank, tag, world, &request), "MPI_Isend");
  MPI_Request_free(&request);
}

}  // namespace

void CheckMpi(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error("{} failed: {}", call, text.data());
}

bool IsComplete(MPI_Request& request) {
  int complete = 0;
  CheckMpi(MPI_Test(&request, &complete, MPI_STATUS_IGNORE), "MPI_Test");
  return complete != 0;
}

HeartbeatRing::HeartbeatRing(MPI_Comm world, int rank, int size, std::string previous,
                             Seconds timeout)
    : world_(world),
      next_((rank + 1) % size),
      previous_((rank + size - 1) % size),
      previous_name_(std::move(previous)),
      timeout_(timeout) {}

void HeartbeatRing::Poll() {
  // A synchronous send, so that heartbeats cannot pile up in front of a frozen rank.
  const bool due = closing_ || since_sent_.seconds() > std::min(timeout_.count() / 8, 0.5);
  if (IsComplete(send_) && due && sent_ != kLast) {
    sent_ = closing_ ? kLast : kAlive;
    CheckMpi(MPI_Issend(&sent_, 1, MPI_CHAR, next_, kHeartbeatTag, world_, &send_), "MPI_Issend");
    since_sent_.Restart();
  }
  if (!received_last_ && IsComplete(receive_)) {
    silence_.Heard();
    pinged_ = link_was_down_ = false;
    received_last_ = received_ == kLast;
    if (!received_last_) {
      CheckMpi(MPI_Irecv(&received_, 1, MPI_CHAR, previous_, kHeartbeatTag, world_, &receive_),
               "MPI_Irecv");
    }
  }
  if (since_checked_.seconds() < std::min(timeout_.count() / 16, 0.25)) return;
  since_checked_.Restart();
  if (!received_last_) CheckSilence();
  int arrived = 0;
  CheckMpi(MPI_Iprobe(next_, kPingTag, world_, &arrived, MPI_STATUS_IGNORE), "MPI_Iprobe");
  if (char ping = 0; arrived != 0) {
    CheckMpi(MPI_Recv(&ping, 1, MPI_CHAR, next_, kPingTag, world_, MPI_STATUS_IGNORE), "MPI_Recv");
  }
}

void HeartbeatRing::CheckSilence() {
  const double silence = silence_.Tick();
  if (silence < std::min(timeout_.count() / 4, 2.0)) return;
  // Only a sender learns that its packets are lost. A frozen rank's host still takes them.
  if (!std::exchange(pinged_, true)) SendAndForget(true, previous_, kPingTag, world_);
  link_was_down_ = link_was_down_ || IsRetransmitting();
  const double limit = (link_was_down_ ? 2 : 1) * timeout_.count();
  if (silence > limit) {
    throw Error("{} showed no sign of life for {:g} s; check {}", previous_name_, limit,
                link_was_down_ ? "that host and the network" : "that process and its host");
  }
}

void FailureArbiter::Poll() {
  if (rank_ != 0) return;
  int arrived = 0;
  MPI_Status status;
  CheckMpi(MPI_Iprobe(MPI_ANY_SOURCE, kClaimTag, world_, &arrived, &status), "MPI_Iprobe");
  if (arrived == 0) return;
  char claim = 0;
  CheckMpi(MPI_Recv(&claim, 1, MPI_CHAR, status.MPI_SOURCE, kClaimTag, world_, &status),
           "MPI_Recv");
  SendAndForget(!std::exchange(taken_, true), status.MPI_SOURCE, kVerdictTag, world_);
}

std::optional<bool> FailureArbiter::Claim() {
  if (!std::exchange(asked_, true)) {
    CheckMpi(MPI_Irecv(&verdict_, 1, MPI_CHAR, 0, kVerdictTag, world_, &answer_), "MPI_Irecv");
    SendAndForget(true, 0, kClaimTag, world_);
  }
  if (!IsComplete(answer_)) return std::nullopt;
  return verdict_ != 0;
}

}  // namespace mqgnn
