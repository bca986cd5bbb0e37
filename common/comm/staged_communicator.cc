#include "common/comm/staged_communicator.h"

#include <list>

namespace mqgnn {
namespace {

class StagedCommunicator final : public Communicator {
 public:
  StagedCommunicator(Communicator& host, Stream& stream) : host_(host), stream_(stream) {}
  ~StagedCommunicator() override {
    if (std::ranges::any_of(stages_, &Stage::busy)) host_.Abandon();
  }

  int rank() const override { return host_.rank(); }
  int size() const override { return host_.size(); }
  Stream& stream() const override { return stream_; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return Run(std::as_bytes(values), std::as_writable_bytes(sums), [&](Bytes in, Bytes out) {
      return host_.AllReduce({reinterpret_cast<const float*>(in.data()), values.size()},
                             {reinterpret_cast<float*>(out.data()), sums.size()});
    });
  }

  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    return Run(bytes, bytes, [&](Bytes in, Bytes out) {
      std::ranges::copy(in, out.begin());
      return host_.Broadcast(out, root);
    });
  }

  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    return Run(mine, all, [&](Bytes in, Bytes out) { return host_.AllGather(in, out); });
  }

  std::future<void> AllToAll(const Exchange& exchange) override {
    exchange.Validate(size());
    return Run(exchange.sent, exchange.received, [&](Bytes in, Bytes out) {
      return host_.AllToAll({in, exchange.sent_starts, out, exchange.received_starts});
    });
  }

  void Abandon() noexcept override { host_.Abandon(); }

 private:
  using Bytes = std::span<std::byte>;

  struct Stage {
    Array<std::byte> memory;
    bool busy = false;
  };

  // An idle stage's last copy may still be queued, but it comes before the next one's first.
  Stage& IdleStage(int64_t bytes) {
    for (Stage& stage : stages_) {
      if (!stage.busy && stage.memory.size() >= bytes) return stage;
    }
    std::erase_if(stages_, [](const Stage& stage) { return !stage.busy; });
    return stages_.emplace_back(stream_.device().AllocatePinned<std::byte>(bytes));
  }

  template <class Operation>
  std::future<void> Run(std::span<const std::byte> input, Bytes output, Operation operation) {
    Stage& stage = IdleStage(std::ssize(input) + std::ssize(output));
    const Bytes in = stage.memory.span().first(input.size());
    const Bytes out = stage.memory.span().subspan(input.size(), output.size());
    stream_.Copy(input, in.data());
    stream_.Finish();
    stage.busy = true;
    return std::async(std::launch::deferred,
                      [this, &stage, out, output, done = operation(in, out)]() mutable {
                        done.get();
                        stream_.CopyBytes(out.data(), output.data(), out.size());
                        stage.busy = false;
                      });
  }

  Communicator& host_;
  Stream& stream_;
  std::list<Stage> stages_;
};

}  // namespace

std::unique_ptr<Communicator> MakeStagedCommunicator(Communicator& host, Stream& stream) {
  return std::make_unique<StagedCommunicator>(host, stream);
}

}  // namespace mqgnn
