#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <mutex>

#include "common/base/array.h"
#include "common/base/ordered_queue.h"
#include "common/comm/mpi_communicator.h"
#include "common/comm/mpi_watch.h"

namespace mqgnn {

// A non-blocking collective. MPI works only in `buffer` and in memory that `start` keeps alive,
// because MPI cannot cancel a collective: a failed rank must be able to drop its own buffers and go
// on polling.
struct MpiOperation {
  Array<std::byte> buffer;
  std::function<void(void* buffer, std::vector<MpiHandle>& requests)> start;
  std::span<std::byte> result;  // Receives the front of `buffer` at the end.
  const void* lane = nullptr;   // The operations of one lane end in order.
  std::promise<void> done;
  std::vector<MpiHandle> requests;  // Those that may still be open.
};

// The loop of the one thread that calls MPI, and the means to steer it from the rank's own threads.
class MpiProgress {
 public:
  struct Membership {
    int rank = 0;
    int size = 1;
    MpiHandle comm = 0;  // A copy of the world, so that no one else's messages meet ours.
  };

  // Initialises MPI unless the program has, then polls until Finish has taken effect or Stop is
  // called.
  void Run(const WorldOptions& options);

  std::future<Membership> Joined() { return joined_.get_future(); }
  std::future<void> Ended() { return ended_.get_future(); }

  std::future<void> Submit(MpiOperation operation);
  std::future<bool> ClaimFailure();
  void Abandon();
  void Check() const {
    if (has_failed_) std::rethrow_exception(failure_);
  }
  void Finish() { finishing_ = true; }
  void Stop() { stopping_ = true; }

 private:
  void Initialize(const WorldOptions& options);
  void Accept(MpiOperation operation);
  void Poll();
  void RequireWanted() const;
  void Deliver(MpiOperation& operation);
  void Fail(const std::exception_ptr& failure);

  const Mpi& mpi_ = Mpi::Get();
  OrderedQueue<MpiOperation> queue_{64};
  std::atomic<int64_t> submitted_ = 0;
  std::promise<Membership> joined_;
  std::promise<bool> verdict_;
  std::promise<void> ended_;
  std::atomic<bool> claiming_ = false;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> has_failed_ = false;  // From then on, `failure_` does not change.
  std::mutex delivery_;                   // Held while a result is copied out, or the next is set.
  std::atomic<bool> abandoned_ = false;

  // The rest belongs to the MPI thread.
  bool owns_mpi_ = false;
  int64_t accepted_ = 0;
  std::list<MpiOperation> running_;
  std::list<MpiOperation> failed_;  // MPI may still use their buffers.
  std::exception_ptr failure_;
  std::optional<HeartbeatRing> ring_;
  std::optional<FailureArbiter> arbiter_;
  Stopwatch since_activity_;
};

}  // namespace mqgnn
