#pragma once

#include <cstddef>
#include <future>
#include <span>
#include <string>
#include <vector>

namespace mqgnn {

// Collective operations among the ranks of one job.
//
// One thread per rank makes the calls, in the same order on every rank. An operation advances in
// the background, and its buffers belong to it until its future is ready. No wait is endless: if a
// rank stops showing signs of life, futures fail with an Error that names it.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Every rank gets the same bits. `values` may be read meanwhile.
  virtual std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) = 0;

  virtual std::future<void> Broadcast(std::span<std::byte> bytes, int root) = 0;

  // `all` receives every rank's equally long `mine`, in rank order.
  virtual std::future<void> AllGather(std::span<const std::byte> mine,
                                      std::span<std::byte> all) = 0;

  // Leaves the job in good order, once every rank does.
  virtual void Finish() {}

  // Gives up all open operations, so that their buffers may be freed. No collective may follow.
  virtual void Abandon() noexcept {}

  // For a rank that has failed: whether it is the first, and so the one to tell the user.
  virtual bool ClaimFailure() { return true; }
};

// Waits for every rank's value, in rank order.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> GatherValues(Communicator& comm, const T& mine) {
  std::vector<T> all(comm.size());
  comm.AllGather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all))).get();
  return all;
}

// The same for strings of any length.
std::vector<std::string> GatherStrings(Communicator& comm, const std::string& mine);

void Barrier(Communicator& comm);

}  // namespace mqgnn
