#pragma once

#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/comm/mpi_library.h"

namespace mqgnn {

// Of an all-to-all's messages. The lower ones are those of this file's classes.
inline constexpr int kExchangeTag = 5;

// Each rank sends heartbeats to the next and watches the one before, so a silent rank is noticed
// by exactly one other, at constant cost per rank. For the MPI thread only; nothing blocks.
//
// TCP doubles its wait after each lost packet, so it may stay silent for twice as long as a link
// was down. A silence in which packets were lost may therefore last twice the time-out.
class HeartbeatRing {
 public:
  // `previous` is what an error calls the watched rank.
  HeartbeatRing(MpiHandle world, int rank, int size, std::string previous, Seconds timeout);

  // Sends and receives what is due. Throws once the watched rank has been silent for too long.
  void Poll();

  // Makes the next heartbeat the last. The ring is closed once both neighbours have finished too.
  void StartClosing() { closing_ = true; }
  bool closed() const { return sent_ == kLast && send_ == mpi_.null_request && received_last_; }

 private:
  static constexpr char kAlive = 1;
  static constexpr char kLast = 2;

  void CheckSilence();

  const Mpi& mpi_ = Mpi::Get();
  MpiHandle world_;
  int next_;
  int previous_;
  std::string previous_name_;
  Seconds timeout_;
  SilenceTimer silence_;
  Stopwatch since_sent_;
  MpiHandle send_ = mpi_.null_request;
  MpiHandle receive_ = mpi_.null_request;
  char sent_ = 0;
  char received_ = 0;
  bool closing_ = false;
  bool received_last_ = false;
  bool pinged_ = false;  // In this silence, as the next.
  bool link_was_down_ = false;
  Stopwatch since_checked_;
};

// Decides which failed rank tells the user: the first to ask rank 0. For the MPI thread only.
class FailureArbiter {
 public:
  FailureArbiter(MpiHandle world, int rank) : world_(world), rank_(rank) {}

  // On rank 0, answers the claims that have arrived.
  void Poll();

  // Claims the failure on the first call. Returns the verdict once it is there.
  std::optional<bool> Claim();

 private:
  const Mpi& mpi_ = Mpi::Get();
  MpiHandle world_;
  int rank_;
  bool taken_ = false;
  bool asked_ = false;
  char verdict_ = 0;
  MpiHandle answer_ = mpi_.null_request;
};

}  // namespace mqgnn
