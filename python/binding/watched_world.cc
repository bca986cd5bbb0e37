#include "python/binding/watched_world.h"

#include "common/base/error.h"
#include "common/base/random.h"
#include "python/binding/waiting.h"

namespace mqgnn {
namespace {

constexpr double kSecondsBeforeRollCall = 3;

class WatchedGpus final : public Communicator {
 public:
  WatchedGpus(Communicator& world, std::unique_ptr<Communicator> gpus)
      : world_(world), gpus_(std::move(gpus)) {}

  int rank() const override { return gpus_->rank(); }
  int size() const override { return gpus_->size(); }
  Stream& stream() const override { return gpus_->stream(); }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return Watch(0, [&] { return gpus_->AllReduce(values, sums); });
  }
  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    return Watch(1, [&] { return gpus_->Broadcast(bytes, root); });
  }
  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    return Watch(2, [&] { return gpus_->AllGather(mine, all); });
  }
  std::future<void> AllToAll(const Exchange& exchange) override {
    return Watch(3, [&] { return gpus_->AllToAll(exchange); });
  }

  void Check() override { gpus_->Check(); }
  void Abandon() noexcept override {
    gpus_->Abandon();
    world_.Abandon();
  }

 private:
  // An operation may still be open here when its future is dropped, so a ring keeps the tokens.
  static constexpr size_t kMostOpen = 256;

  std::future<void> Watch(size_t kind, const std::function<std::future<void>()>& start) {
    // NCCL connects within the first call of each kind, which would wait unwatched.
    if (!std::exchange(connected_.at(kind), true)) Barrier(world_);
    const std::span<float> token = tokens_[started_++ % kMostOpen];
    std::future<void> joined = world_.AllReduce(token.first(1), token.last(1));
    return std::async(std::launch::deferred,
                      [joined = std::move(joined), open = start()]() mutable {
                        joined.get();
                        open.get();
                      });
  }

  Communicator& world_;
  std::unique_ptr<Communicator> gpus_;
  std::array<bool, 4> connected_{};
  std::array<std::array<float, 2>, kMostOpen> tokens_{};
  size_t started_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> WatchedWorld::WatchOver(std::unique_ptr<Communicator> gpus) {
  gpus_.push_back(gpus.get());
  return std::make_unique<WatchedGpus>(*this, std::move(gpus));
}

WatchedWorld::WatchedWorld(std::unique_ptr<Communicator> ranks)
    : ranks_(std::move(ranks)),
      lane_(ranks_->size() > 1 ? ranks_->NewLane() : nullptr),
      answers_(ranks_->size()) {}

std::future<void> WatchedWorld::AllReduce(std::span<const float> values, std::span<float> sums) {
  return Watch(ranks_->AllReduce(values, sums), 0, values.size());
}

std::future<void> WatchedWorld::Broadcast(std::span<std::byte> bytes, int root) {
  return Watch(ranks_->Broadcast(bytes, root), 1, bytes.size());
}

std::future<void> WatchedWorld::AllGather(std::span<const std::byte> mine,
                                          std::span<std::byte> all) {
  return Watch(ranks_->AllGather(mine, all), 2, mine.size());
}

std::future<void> WatchedWorld::AllToAll(const Exchange& exchange) {
  return Watch(ranks_->AllToAll(exchange), 3, 0);
}

std::future<void> WatchedWorld::Watch(std::future<void> operation, int kind, size_t size) {
  if (!lane_) return operation;
  ++own_.started;
  own_.digest = RandomKey{own_.digest}.With(kind).With(static_cast<int64_t>(size)).value;
  return std::async(std::launch::deferred, [this, open = std::move(operation)]() mutable {
    try {
      for (Stopwatch waited; open.wait_for(kBetweenSignalChecks) == std::future_status::timeout;) {
        CheckSignals();
        if (waited.seconds() > kSecondsBeforeRollCall && CallRoll(0)) waited.Restart();
      }
    } catch (...) {
      Abandon();
      throw;
    }
    open.get();
  });
}

bool WatchedWorld::CallRoll(double patience) {
  if (!roll_call_.valid()) {
    roll_call_ = lane_->AllGather(std::as_bytes(std::span(&own_, 1)),
                                  std::as_writable_bytes(std::span(answers_)));
  }
  if (roll_call_.wait_for(Seconds(patience)) == std::future_status::timeout) return false;
  roll_call_.get();
  for (int one = 0; one < size(); ++one) {
    for (int other = 0; other < size(); ++other) {
      const Answer& first = answers_[one];
      const Answer& second = answers_[other];
      if (first.leaving != 0 && second.started > first.started) {
        throw Error(
            "rank {} has left the script, and rank {} waits for it; every rank must make the same "
            "calls to mqgnn",
            one, other);
      }
      if (first.started == second.started && first.digest != second.digest) {
        throw Error("ranks {} and {} are in different calls to mqgnn; all must make the same ones",
                    one, other);
      }
    }
  }
  return true;
}

void WatchedWorld::Finish() {
  if (!lane_) return;
  own_.leaving = 1;
  while (!CallRoll(kBetweenSignalChecks.count()) ||
         std::ranges::count(answers_, 0, &Answer::leaving) > 0) {
    CheckSignals();
  }
  for (Communicator* gpus : gpus_) gpus->Finish();
  ranks_->Finish();
}

}  // namespace mqgnn
