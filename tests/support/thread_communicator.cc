#include "tests/support/thread_communicator.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>

#include "common/base/error.h"

namespace mqgnn {
namespace {

struct Contribution {
  std::span<const std::byte> input;
  std::span<std::byte> output;
  std::optional<Exchange> exchange;  // Of an all-to-all, whose sizes differ by rank.
  std::promise<void> done;
};

using Contributions = std::map<int, Contribution>;  // By rank.

struct Group {
  std::mutex mutex;
  std::map<int64_t, Contributions> open;            // By position in the common order.
  std::map<int64_t, std::shared_ptr<Group>> lanes;  // By the position at which they were made.
  int departed = -1;

  void FailOpen() {
    for (auto& [position, contributions] : std::exchange(open, {})) {
      for (auto& [rank, contribution] : contributions) {
        contribution.done.set_exception(
            std::make_exception_ptr(Error("rank {} has left the job", departed)));
      }
    }
  }
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(std::shared_ptr<Group> group, int rank, int size)
      : group_(std::move(group)), rank_(rank), size_(size) {}
  ~ThreadCommunicator() override { Abandon(); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return Join(std::as_bytes(values), std::as_writable_bytes(sums), [sums](Contributions& all) {
      std::ranges::fill(sums, 0.0F);
      for (const auto& [rank, part] : all) {
        const auto* terms = reinterpret_cast<const float*>(part.input.data());
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += terms[i];
      }
      CopyToAll(std::as_bytes(sums), all);
    });
  }

  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    return Join(bytes, bytes, [root](Contributions& all) { CopyToAll(all.at(root).input, all); });
  }

  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    return Join(mine, all, [all](Contributions& parts) {
      auto next = all.begin();
      for (const auto& [rank, part] : parts) next = std::ranges::copy(part.input, next).out;
      CopyToAll(all, parts);
    });
  }

  std::future<void> AllToAll(const Exchange& exchange) override {
    exchange.Validate(size_);
    return Join({}, {}, Deliver, exchange);
  }

  std::unique_ptr<Communicator> NewLane() override {
    Barrier(*this);
    const std::scoped_lock lock(group_->mutex);
    std::shared_ptr<Group>& lane = group_->lanes[joined_];
    if (!lane) lane = std::make_shared<Group>();
    return std::make_unique<ThreadCommunicator>(lane, rank_, size_);
  }

  void Abandon() noexcept override {
    const std::scoped_lock lock(group_->mutex);
    if (group_->departed < 0) group_->departed = rank_;
    group_->FailOpen();
  }

 private:
  static void Deliver(Contributions& all) {
    for (const auto& [from, sender] : all) {
      for (const auto& [to, receiver] : all) {
        const std::span<const std::byte> piece = sender.exchange->To(to);
        const std::span<std::byte> place = receiver.exchange->From(from);
        if (piece.size() != place.size()) {
          throw Error("rank {} sent {} bytes to rank {}, which expected {}", from, piece.size(), to,
                      place.size());
        }
        std::ranges::copy(piece, place.begin());
      }
    }
  }

  static void CopyToAll(std::span<const std::byte> result, Contributions& all) {
    for (auto& [rank, part] : all) {
      if (part.output.data() != result.data()) std::ranges::copy(result, part.output.begin());
    }
  }

  std::future<void> Join(std::span<const std::byte> input, std::span<std::byte> output,
                         const std::function<void(Contributions&)>& carry_out,
                         std::optional<Exchange> exchange = {}) {
    const std::scoped_lock lock(group_->mutex);
    const int64_t position = joined_++;
    Contributions& all = group_->open[position];
    if (!all.empty() && all.begin()->second.input.size() != input.size()) {
      throw Error("rank {} joined a collective with {} bytes, but rank {} with {}", rank_,
                  input.size(), all.begin()->first, all.begin()->second.input.size());
    }
    all[rank_] = {.input = input, .output = output, .exchange = std::move(exchange)};
    std::future<void> future = all[rank_].done.get_future();
    if (group_->departed >= 0) {
      group_->FailOpen();
    } else if (std::ssize(all) == size_) {
      carry_out(all);
      for (auto& [rank, part] : all) part.done.set_value();
      group_->open.erase(position);
    }
    return future;
  }

  std::shared_ptr<Group> group_;
  int rank_;
  int size_;
  int64_t joined_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Communicator>> MakeThreadCommunicators(int size) {
  const auto group = std::make_shared<Group>();
  std::vector<std::unique_ptr<Communicator>> ranks(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks[rank] = std::make_unique<ThreadCommunicator>(group, rank, size);
  }
  return ranks;
}

}  // namespace mqgnn
