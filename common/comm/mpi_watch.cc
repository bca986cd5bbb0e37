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

constexpr std::array<char, 2> kFlags = {0, 1};

// The value must stay where it is.
template <class T>
void SendAndForget(const T& value, int rank, int tag, MpiHandle world) {
  const Mpi& mpi = Mpi::Get();
  MpiHandle request = 0;
  mpi.isend(&value, sizeof(T), mpi.byte, rank, tag, world, &request);
  mpi.request_free(&request);
}

// Returns whether one had arrived.
template <class T>
bool ReceiveIfThere(T& value, int rank, int tag, MpiHandle world) {
  const Mpi& mpi = Mpi::Get();
  int arrived = 0;
  mpi.iprobe(rank, tag, world, &arrived, mpi.ignored_status);
  if (arrived != 0) mpi.recv(&value, sizeof(T), mpi.byte, rank, tag, world, mpi.ignored_status);
  return arrived != 0;
}

}  // namespace

HeartbeatRing::HeartbeatRing(MpiHandle world, int rank, int size, std::string previous,
                             Seconds timeout)
    : world_(world),
      next_((rank + 1) % size),
      previous_((rank + size - 1) % size),
      previous_name_(std::move(previous)),
      timeout_(timeout) {}

void HeartbeatRing::Poll() {
  // A synchronous send, so that heartbeats cannot pile up in front of a frozen rank.
  const bool due = closing_ || since_sent_.seconds() > std::min(timeout_.count() / 8, 0.5);
  if (mpi_.IsComplete(send_) && due && sent_ != kLast) {
    sent_ = closing_ ? kLast : kAlive;
    mpi_.issend(&sent_, 1, mpi_.byte, next_, kHeartbeatTag, world_, &send_);
    since_sent_.Restart();
  }
  if (!received_last_ && mpi_.IsComplete(receive_)) {
    silence_.Heard();
    pinged_ = link_was_down_ = false;
    received_last_ = received_ == kLast;
    if (!received_last_) {
      mpi_.irecv(&received_, 1, mpi_.byte, previous_, kHeartbeatTag, world_, &receive_);
    }
  }
  if (since_checked_.seconds() < std::min(timeout_.count() / 16, 0.25)) return;
  since_checked_.Restart();
  if (!received_last_) CheckSilence();
  char ping = 0;
  ReceiveIfThere(ping, next_, kPingTag, world_);
}

void HeartbeatRing::CheckSilence() {
  const double silence = silence_.Tick();
  if (silence < std::min(timeout_.count() / 4, 2.0)) return;
  // Only a sender learns that its packets are lost. A frozen rank's host still takes them.
  if (!std::exchange(pinged_, true)) SendAndForget(kFlags[1], previous_, kPingTag, world_);
  link_was_down_ = link_was_down_ || IsRetransmitting();
  const double limit = (link_was_down_ ? 2 : 1) * timeout_.count();
  if (silence > limit) {
    throw Error("{} showed no sign of life for {:g} s; check {}", previous_name_, limit,
                link_was_down_ ? "that host and the network" : "that process and its host");
  }
}

void FailureArbiter::Poll() {
  if (int claimant = 0; rank_ == 0 && ReceiveIfThere(claimant, mpi_.any_source, kClaimTag, world_))
    SendAndForget(kFlags[std::exchange(taken_, true) ? 0 : 1], claimant, kVerdictTag, world_);
}

std::optional<bool> FailureArbiter::Claim() {
  if (!std::exchange(asked_, true)) {
    mpi_.irecv(&verdict_, 1, mpi_.byte, 0, kVerdictTag, world_, &answer_);
    SendAndForget(rank_, 0, kClaimTag, world_);
  }
  if (!mpi_.IsComplete(answer_)) return std::nullopt;
  return verdict_ != 0;
}

}  // namespace mqgnn
