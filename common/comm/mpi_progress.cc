#include "common/comm/mpi_progress.h"

#include <array>

#include "common/base/error.h"
#include "common/base/host.h"

namespace mqgnn {
namespace {

using namespace std::chrono_literals;

// MPI moves data only inside its calls. Between polls the thread sleeps for a tenth of the time
// since anything happened, within these bounds: prompt while busy, and cheap while waiting.
constexpr Seconds kShortestNap = 20us;
constexpr Seconds kLongestNap = 500us;
constexpr Seconds kLongestIdleNap = 20ms;
constexpr int kPollsBetweenNaps = 8;

std::string HostOfPreviousRank(MpiHandle world, int rank, int size) {
  const Mpi& mpi = Mpi::Get();
  std::array<char, 256> host{};
  HostName().copy(host.data(), host.size() - 1);
  mpi.sendrecv_replace(host.data(), host.size(), mpi.byte, (rank + 1) % size, 0,
                       (rank + size - 1) % size, 0, world, mpi.ignored_status);
  return host.data();
}

bool HasEnded(MpiOperation& operation) {
  std::vector<MpiHandle>& open = operation.requests;
  while (!open.empty() && Mpi::Get().IsComplete(open.back())) open.pop_back();
  return open.empty();
}

}  // namespace

void MpiProgress::Initialize(const WorldOptions& options) {
  int initialized = 0;
  mpi_.initialized(&initialized);
  owns_mpi_ = initialized == 0;
  const int wanted = options.shared || !owns_mpi_ ? Mpi::kThreadMultiple : Mpi::kThreadFunneled;
  int granted = 0;
  owns_mpi_ ? mpi_.init_thread(nullptr, nullptr, wanted, &granted) : mpi_.query_thread(&granted);
  if (!owns_mpi_ && granted < wanted)
    throw Error("this program has started MPI for one thread; start it with MPI_THREAD_MULTIPLE");
  if (granted < Mpi::kThreadFunneled) throw Error("this MPI does not allow a process with threads");
  Membership world;
  mpi_.comm_dup(mpi_.world, &world.comm);
  auto& [rank, size, comm] = world;
  mpi_.comm_set_errhandler(comm, mpi_.errors_return);
  mpi_.comm_rank(comm, &rank);
  mpi_.comm_size(comm, &size);
  ring_.emplace(
      comm, rank, size,
      Format("rank {} on {}", (rank + size - 1) % size, HostOfPreviousRank(comm, rank, size)),
      options.timeout);
  arbiter_.emplace(comm, rank);
  joined_.set_value(world);
}

void MpiProgress::Run(const WorldOptions& options) {
  try {
    Initialize(options);
  } catch (const Error&) {
    joined_.set_exception(std::current_exception());
    ended_.set_value();
    return;
  }
  while (!stopping_ && !ring_->closed()) {
    const Seconds nap = std::clamp(Seconds(since_activity_.seconds() / 10), kShortestNap,
                                   running_.empty() ? kLongestIdleNap : kLongestNap);
    try {
      if (std::optional<MpiOperation> operation = queue_.Pop(accepted_, nap)) {
        Accept(std::move(*operation));
      }
      for (int i = 0; i < kPollsBetweenNaps; ++i) Poll();
    } catch (const Error&) {
      Fail(std::current_exception());
    }
  }
  try {
    if (ring_->closed() && owns_mpi_) mpi_.finalize();
  } catch (const Error&) {
    Fail(std::current_exception());
  }
  ended_.set_value();
}

void MpiProgress::Accept(MpiOperation operation) {
  ++accepted_;
  since_activity_.Restart();
  MpiOperation& added = running_.emplace_back(std::move(operation));
  if (failure_) std::rethrow_exception(failure_);
  added.start(added.buffer.data(), added.requests);
}

void MpiProgress::Poll() {
  arbiter_->Poll();
  if (claiming_) {
    if (const std::optional<bool> verdict = arbiter_->Claim()) {
      claiming_ = false;
      verdict_.set_value(*verdict);
    }
  }
  if (!running_.empty()) RequireWanted();
  std::vector<const void*> waiting_lanes;
  for (auto operation = running_.begin(); operation != running_.end();) {
    if (std::ranges::count(waiting_lanes, operation->lane) > 0) {
      ++operation;
    } else if (HasEnded(*operation)) {
      Deliver(*operation);
      operation = running_.erase(operation);
    } else {
      waiting_lanes.push_back(operation++->lane);
    }
  }
  if (finishing_) ring_->StartClosing();
  ring_->Poll();
}

void MpiProgress::RequireWanted() const {
  if (abandoned_) throw Error("this rank has given up its collectives");
}

void MpiProgress::Deliver(MpiOperation& operation) {
  const std::scoped_lock lock(delivery_);
  RequireWanted();
  std::copy_n(operation.buffer.begin(), operation.result.size(), operation.result.begin());
  operation.done.set_value();
  since_activity_.Restart();
}

void MpiProgress::Fail(const std::exception_ptr& failure) {
  if (!failure_) failure_ = failure;
  has_failed_ = true;
  for (MpiOperation& operation : running_) operation.done.set_exception(failure_);
  failed_.splice(failed_.end(), running_);
}

std::future<void> MpiProgress::Submit(MpiOperation operation) {
  std::future<void> future = operation.done.get_future();
  queue_.Push(submitted_++, std::move(operation));
  return future;
}

std::future<bool> MpiProgress::ClaimFailure() {
  std::future<bool> future = verdict_.get_future();
  claiming_ = true;
  return future;
}

void MpiProgress::Abandon() {
  const std::scoped_lock lock(delivery_);
  abandoned_ = true;
}

}  // namespace mqgnn
