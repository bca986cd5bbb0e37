#include <numeric>

#include "trainer/commands/checks/check.h"

namespace mqgnn {
namespace {

// A buffer on the communicator's device. It is filled without waiting, so an operation that does
// not follow the stream reads too early.
template <class T>
class Buffer {
 public:
  Buffer(Communicator& comm, const std::vector<T>& values)
      : comm_(comm),
        staged_(comm.stream().device().AllocatePinned<T>(std::ssize(values))),
        values_(comm.stream().device().Allocate<T>(std::ssize(values))) {
    std::ranges::copy(values, staged_.begin());
    comm.stream().Copy<T>(staged_, values_.data());
  }

  std::span<T> values() { return values_; }
  std::span<std::byte> bytes() { return std::as_writable_bytes(values()); }

  std::vector<T> Read() {
    std::vector<T> copy = Download<T>(comm_.stream(), values_);
    comm_.Check();
    return copy;
  }

 private:
  Communicator& comm_;
  Array<T> staged_;
  Array<T> values_;
};

std::vector<uint8_t> Pattern(int64_t length, int64_t first) {
  std::vector<uint8_t> values(length);
  std::iota(values.begin(), values.end(), static_cast<uint8_t>(first));
  return values;
}

void CheckOpenReductions(Communicator& comm) {
  constexpr int kOpen = 100;
  const auto length = [](int i) { return i % 25 == 1 ? 100'000 : i; };
  std::vector<Buffer<float>> values;
  std::vector<Buffer<float>> sums;
  std::vector<std::future<void>> done;
  for (int i = 0; i < kOpen; ++i) {
    values.emplace_back(comm, std::vector(length(i), static_cast<float>(i * (comm.rank() + 1))));
    sums.emplace_back(comm, std::vector<float>(length(i)));
  }
  done.reserve(kOpen);
  for (int i = 0; i < kOpen; ++i)
    done.push_back(comm.AllReduce(values[i].values(), sums[i].values()));
  for (int i = kOpen - 1; i >= 0; --i) done[i].get();
  const int triangle = comm.size() * (comm.size() + 1) / 2;
  for (int i = 0; i < kOpen; ++i) {
    RequireEqual("a sum", sums[i].Read(), std::vector(length(i), static_cast<float>(i * triangle)));
  }
}

void CheckEqualBits(Communicator& comm) {
  constexpr int64_t kLength = 10'001;
  Buffer<float> values(comm, NoiseValues(kLength, comm.rank()));
  Buffer<float> sums(comm, std::vector<float>(kLength));
  Buffer<float> all(comm, std::vector<float>(kLength * comm.size()));
  comm.AllReduce(values.values(), sums.values()).get();
  comm.AllGather(sums.bytes(), all.bytes()).get();
  std::vector<float> expected(kLength);
  for (int rank = 0; rank < comm.size(); ++rank) {
    std::ranges::transform(expected, NoiseValues(kLength, rank), expected.begin(), std::plus());
  }
  RequireClose("the sum", sums.Read(), expected, 1e-5);
  RequireEqual("the input", values.Read(), NoiseValues(kLength, comm.rank()));
  const std::vector<float> copies = all.Read();
  for (int rank = 0; rank < comm.size(); ++rank) {
    RequireEqual("another rank's sum", std::span(copies).subspan(rank * kLength, kLength),
                 sums.Read());
  }
}

void CheckBroadcast(Communicator& comm) {
  const int root = comm.size() - 1;
  Buffer<uint8_t> values(comm, Pattern(1001, comm.rank()));
  comm.Broadcast(values.bytes(), root).get();
  RequireEqual("the root's bytes", values.Read(), Pattern(1001, root));
}

void CheckAllGather(Communicator& comm) {
  Buffer<uint8_t> mine(comm, Pattern(3, 3L * comm.rank()));
  Buffer<uint8_t> all(comm, std::vector<uint8_t>(3UL * comm.size()));
  comm.AllGather({}, {}).get();
  comm.AllGather(mine.bytes(), all.bytes()).get();
  RequireEqual("all ranks' bytes", all.Read(), Pattern(3L * comm.size(), 0));
}

// Pieces of unequal lengths, some of them empty.
void CheckAllToAll(Communicator& comm) {
  const auto piece = [](int64_t from, int64_t to) {
    return Pattern((from + 2 * to + 1) % 3 * (1000 * from + to + 1), 16 * from + to);
  };
  Exchange exchange{.sent_starts = {0}, .received_starts = {0}};
  std::vector<uint8_t> outgoing;
  std::vector<uint8_t> expected;
  for (int peer = 0; peer < comm.size(); ++peer) {
    std::ranges::copy(piece(comm.rank(), peer), std::back_inserter(outgoing));
    std::ranges::copy(piece(peer, comm.rank()), std::back_inserter(expected));
    exchange.sent_starts.push_back(std::ssize(outgoing));
    exchange.received_starts.push_back(std::ssize(expected));
  }
  Buffer<uint8_t> sent(comm, outgoing);
  Buffer<uint8_t> received(comm, std::vector<uint8_t>(expected.size()));
  exchange.sent = sent.bytes();
  exchange.received = received.bytes();
  const std::vector<int64_t> nothing(comm.size() + 1);
  comm.AllToAll({{}, nothing, {}, nothing}).get();
  comm.AllToAll(exchange).get();
  RequireEqual("the pieces", received.Read(), expected);
}

}  // namespace

Checks CollectiveChecks(Communicator& comm, const std::string& name) {
  return {{name + " all-reduce, many open", [&comm] { CheckOpenReductions(comm); }},
          {name + " all-reduce, equal bits", [&comm] { CheckEqualBits(comm); }},
          {name + " broadcast", [&comm] { CheckBroadcast(comm); }},
          {name + " all-gather", [&comm] { CheckAllGather(comm); }},
          {name + " all-to-all", [&comm] { CheckAllToAll(comm); }}};
}

}  // namespace mqgnn
