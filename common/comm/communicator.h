#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "common/device/device.h"

namespace mqgnn {

// The buffers of an all-to-all. Each holds one piece per rank, in rank order, and its starts end
// with its size. A piece must be as long for its sender as for its receiver.
struct Exchange {
  std::span<const std::byte> sent;
  std::vector<int64_t> sent_starts;
  std::span<std::byte> received;
  std::vector<int64_t> received_starts;
  // What keeps both buffers alive, if anything. A transport that cannot be stopped may then work in
  // them, and not in copies.
  std::shared_ptr<const void> owner;

  void Validate(int ranks) const;
  std::span<const std::byte> To(int rank) const {
    return sent.subspan(sent_starts[rank], sent_starts[rank + 1] - sent_starts[rank]);
  }
  std::span<std::byte> From(int rank) const {
    return received.subspan(received_starts[rank],
                            received_starts[rank + 1] - received_starts[rank]);
  }
};

// Collective operations among the ranks of one job.
//
// One thread per rank makes the calls, in the same order on every rank. An operation advances in
// the background, and its buffers belong to it until its future has been read. No wait is endless:
// if a rank stops showing signs of life, futures fail with an Error that names it.
//
// Buffers are on the device of stream(). An operation follows the work that is on that stream, and
// reading its future makes later work there follow it. On a GPU that need not block, so a failure
// may come later: call Check before trusting a result that was copied to the host.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual Stream& stream() const { return HostStream(); }

  // Every rank gets the same bits. `values` may be read meanwhile.
  virtual std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) = 0;

  virtual std::future<void> Broadcast(std::span<std::byte> bytes, int root) = 0;

  // `all` receives every rank's equally long `mine`, in rank order.
  virtual std::future<void> AllGather(std::span<const std::byte> mine,
                                      std::span<std::byte> all) = 0;

  virtual std::future<void> AllToAll(const Exchange& exchange) = 0;

  // A collective, on the host: the same ranks with an order of operations of their own, so that
  // another thread can make calls meanwhile. It must not outlive this communicator. Abandoning it
  // also wakes a thread that waits for it.
  virtual std::unique_ptr<Communicator> NewLane();

  // Throws once an operation or a rank is known to have failed. Any thread may call it.
  virtual void Check() {}

  // Leaves the job in good order, once every rank does.
  virtual void Finish() {}

  // Gives up all open operations, so that their buffers may be freed. No collective may follow.
  virtual void Abandon() noexcept {}

  // For a rank that has failed: whether it is the first, and so the one to tell the user.
  virtual bool ClaimFailure() { return true; }
};

// For a job of one rank, on the host. Each operation is done when its call returns.
std::unique_ptr<Communicator> MakeLoneCommunicator();

// Waits for every rank's value, in rank order. This and the rest need a communicator of the host.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> GatherValues(Communicator& comm, const T& mine) {
  std::vector<T> all(comm.size());
  comm.AllGather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all))).get();
  return all;
}

inline bool OnAnyRank(Communicator& comm, bool holds) {
  return std::ranges::max(GatherValues<char>(comm, holds ? 1 : 0)) != 0;
}

// The same for strings of any length.
std::vector<std::string> GatherStrings(Communicator& comm, const std::string& mine);

// Every rank's values, one after another.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> GatherAll(Communicator& comm, const std::vector<T>& mine) {
  std::vector<T> all;
  const auto* bytes = reinterpret_cast<const char*>(mine.data());
  for (const std::string& piece : GatherStrings(comm, {bytes, bytes + mine.size() * sizeof(T)})) {
    all.resize(all.size() + piece.size() / sizeof(T));
    piece.copy(reinterpret_cast<char*>(all.data() + all.size()) - piece.size(), piece.size());
  }
  return all;
}

// The sums over the ranks of equally long lists, added in rank order.
template <class T>
std::vector<T> SumOverRanks(Communicator& comm, const std::vector<T>& mine) {
  std::vector<T> sums(mine.size());
  for (size_t i = 0; const T value : GatherAll(comm, mine)) sums[i++ % sums.size()] += value;
  return sums;
}

// Overwrites every rank's equally long values with those of rank 0.
void Broadcast(Communicator& comm, auto& values) {
  comm.Broadcast(std::as_writable_bytes(std::span(values)), 0).get();
}

// Rank 0's string.
std::string BroadcastString(Communicator& comm, std::string text);

// This rank's even share.
inline Range ShareOf(Range all, const Communicator& comm) {
  const Range own = EvenShare(all.size(), comm.size(), comm.rank());
  return {all.begin + own.begin, all.begin + own.end};
}

void Barrier(Communicator& comm);

}  // namespace mqgnn
