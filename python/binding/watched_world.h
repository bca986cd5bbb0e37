#pragma once

#include <memory>

#include "common/comm/communicator.h"

namespace mqgnn {

// The ranks of a script. Unlike our programs, a script may return early on one rank, or make other
// calls there, and the rest would wait for ever beside healthy heartbeats.
//
// So a rank that has waited for a while, or that leaves, answers a roll call on a lane of its own,
// with the number and a digest of the collectives that it has started. Once all have answered, each
// can tell whether a wait is in vain. Waits also run Python's signal handlers: call without the
// GIL.
class WatchedWorld final : public Communicator {
 public:
  explicit WatchedWorld(std::unique_ptr<Communicator> ranks);

  int rank() const override { return ranks_->rank(); }
  int size() const override { return ranks_->size(); }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override;
  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override;
  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override;
  std::future<void> AllToAll(const Exchange& exchange) override;

  // It is not watched.
  std::unique_ptr<Communicator> NewLane() override { return ranks_->NewLane(); }

  // The same ranks as `gpus` has them, for one that no host waits for. Each of its operations then
  // also waits for one of ours. It is finished when they all leave, and must live until then.
  std::unique_ptr<Communicator> WatchOver(std::unique_ptr<Communicator> gpus);

  void Check() override { ranks_->Check(); }
  void Finish() override;
  void Abandon() noexcept override { ranks_->Abandon(); }
  bool ClaimFailure() override { return ranks_->ClaimFailure(); }

 private:
  struct Answer {
    int64_t started = 0;
    uint64_t digest = 0;
    int64_t leaving = 0;
  };

  std::future<void> Watch(std::future<void> operation, int kind, size_t size);
  // Answers unless it has, and returns whether the roll call has ended within `patience`.
  bool CallRoll(double patience);

  std::unique_ptr<Communicator> ranks_;
  std::unique_ptr<Communicator> lane_;
  std::vector<Communicator*> gpus_;
  Answer own_;
  std::vector<Answer> answers_;
  std::future<void> roll_call_;
};

}  // namespace mqgnn
