#include "common/comm/communicator.h"

#include <algorithm>

#include "common/base/error.h"

namespace mqgnn {

namespace {

class LoneCommunicator final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return AllGather(std::as_bytes(values), std::as_writable_bytes(sums));
  }
  std::future<void> Broadcast(std::span<std::byte> /*bytes*/, int /*root*/) override {
    return AllGather({}, {});
  }
  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    std::ranges::copy(mine, all.begin());
    std::promise<void> done;
    done.set_value();
    return done.get_future();
  }
  std::future<void> AllToAll(const Exchange& exchange) override {
    exchange.Validate(1);
    return AllGather(exchange.sent, exchange.received);
  }
  std::unique_ptr<Communicator> NewLane() override { return MakeLoneCommunicator(); }
};

}  // namespace

std::unique_ptr<Communicator> MakeLoneCommunicator() {
  return std::make_unique<LoneCommunicator>();
}

void Exchange::Validate(int ranks) const {
  const auto covers = [ranks](const std::vector<int64_t>& starts, int64_t bytes) {
    return std::ssize(starts) == ranks + 1 && starts.front() == 0 && starts.back() == bytes &&
           std::ranges::is_sorted(starts);
  };
  if (!covers(sent_starts, std::ssize(sent)) || !covers(received_starts, std::ssize(received))) {
    throw Error("an all-to-all among {} ranks cuts {} bytes at {}, and {} bytes at {}", ranks,
                sent.size(), Join(sent_starts, ","), received.size(), Join(received_starts, ","));
  }
}

std::unique_ptr<Communicator> Communicator::NewLane() {
  throw Error("only a communicator of the host has lanes");
}

std::vector<std::string> GatherStrings(Communicator& comm, const std::string& mine) {
  const std::vector<size_t> sizes = GatherValues(comm, mine.size());
  const size_t longest = std::ranges::max(sizes);
  std::string padded = mine;
  padded.resize(longest);
  std::string all(longest * sizes.size(), '\0');
  comm.AllGather(std::as_bytes(std::span(padded)), std::as_writable_bytes(std::span(all))).get();
  std::vector<std::string> strings(sizes.size());
  for (size_t rank = 0; rank < sizes.size(); ++rank) {
    strings[rank] = all.substr(rank * longest, sizes[rank]);
  }
  return strings;
}

std::string BroadcastString(Communicator& comm, std::string text) {
  text.resize(GatherValues(comm, text.size())[0]);
  Broadcast(comm, text);
  return text;
}

void Barrier(Communicator& comm) { GatherValues(comm, '\0'); }

}  // namespace mqgnn
