#include "common/comm/mpi_communicator.h"

#include <thread>

#include "common/base/error.h"
#include "common/comm/mpi_progress.h"

namespace mqgnn {
namespace {

using namespace std::chrono_literals;

// Ranks of a large job can start far apart, and cannot show signs of life before they have joined.
constexpr Seconds kLeastStartUpTime = 120s;
constexpr Seconds kVerdictTime = 2s;

int Count(size_t elements) { return Narrow<int>(elements, "the length of an MPI message"); }

using Requests = std::vector<MpiHandle>;

template <class Post, class Byte>
void PostInPieces(const Post& post, std::span<Byte> bytes, int peer, MpiHandle comm,
                  Requests& requests) {
  constexpr size_t kPieceBytes = size_t{1} << 20;
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    post(&bytes[at], Count(std::min(kPieceBytes, bytes.size() - at)), Mpi::Get().byte, peer,
         kExchangeTag, comm, &requests.emplace_back());
  }
}

// Owns the MPI thread. One that is stuck inside MPI is left behind rather than waited for.
class ProgressThread {
 public:
  explicit ProgressThread(const WorldOptions& options)
      : thread_([progress = progress_, options] { progress->Run(options); }) {}
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;

  ~ProgressThread() {
    progress_->Stop();
    if (EndsWithin(1s)) {
      thread_.join();
    } else {
      thread_.detach();
    }
  }

  MpiProgress* operator->() const { return progress_.get(); }
  std::future<MpiProgress::Membership>& joined() { return joined_; }
  bool EndsWithin(Seconds time) const { return ended_.wait_for(time) == std::future_status::ready; }

 private:
  std::shared_ptr<MpiProgress> progress_ = std::make_shared<MpiProgress>();
  std::future<MpiProgress::Membership> joined_ = progress_->Joined();
  std::future<void> ended_ = progress_->Ended();
  std::thread thread_;
};

// The collectives of one MPI communicator.
class MpiLane : public Communicator {
 public:
  MpiLane(std::shared_ptr<ProgressThread> progress, MpiProgress::Membership world)
      : progress_(std::move(progress)), world_(world), comm_(world.comm) {}

  int rank() const override { return world_.rank; }
  int size() const override { return world_.size; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    const auto start = [count = Count(values.size()), comm = comm_](void* buffer, Requests& all) {
      const Mpi& mpi = Mpi::Get();
      mpi.iallreduce(mpi.in_place, buffer, count, mpi.single, mpi.sum, comm, &all.emplace_back());
    };
    return Submit(
        {Array<std::byte>::CopyOf(std::as_bytes(values)), start, std::as_writable_bytes(sums)});
  }

  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    const auto start = [count = Count(bytes.size()), root, comm = comm_](void* buffer,
                                                                         Requests& all) {
      const Mpi& mpi = Mpi::Get();
      mpi.ibcast(buffer, count, mpi.byte, root, comm, &all.emplace_back());
    };
    return Submit({Array<std::byte>::CopyOf(bytes), start, bytes});
  }

  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    const auto start = [count = Count(mine.size()), comm = comm_](void* buffer, Requests& all) {
      const Mpi& mpi = Mpi::Get();
      mpi.iallgather(mpi.in_place, 0, mpi.byte, buffer, count, mpi.byte, comm, &all.emplace_back());
    };
    Array<std::byte> buffer(std::ssize(all));
    std::ranges::copy(mine, buffer.begin() + rank() * mine.size());
    return Submit({std::move(buffer), start, all});
  }

  // As messages that TCP sends at once, without asking. MPI's own all-to-all would send the rest of
  // a long one only after the start of all later ones, and the first needed would come last.
  std::future<void> AllToAll(const Exchange& given) override {
    given.Validate(size());
    Exchange exchange = given;
    Array<std::byte> buffer;
    if (!given.owner) {
      buffer = Array<std::byte>(std::ssize(given.received) + std::ssize(given.sent));
      exchange.received = buffer.span().first(given.received.size());
      exchange.sent = buffer.span().last(given.sent.size());
      std::ranges::copy(given.sent, buffer.begin() + given.received.size());
    }
    const auto start = [exchange, comm = comm_, world = world_](void* /*buffer*/, Requests& all) {
      for (int turn = 0; turn < world.size; ++turn) {
        const int peer = (world.rank + turn) % world.size;
        PostInPieces(Mpi::Get().irecv, exchange.From(peer), peer, comm, all);
        PostInPieces(Mpi::Get().isend, exchange.To(peer), peer, comm, all);
      }
    };
    return Submit(
        {std::move(buffer), start, given.owner ? std::span<std::byte>() : given.received});
  }

  // MPI frees the lanes when it shuts down.
  std::unique_ptr<Communicator> NewLane() override {
    const auto made = std::make_shared<MpiHandle>();
    Submit({.start = [made, comm = comm_](void* /*buffer*/, Requests& all) {
      Mpi::Get().comm_idup(comm, made.get(), &all.emplace_back());
    }}).get();
    return std::make_unique<MpiLane>(progress_, MpiProgress::Membership{rank(), size(), *made});
  }

  void Check() override { progress()->Check(); }
  void Abandon() noexcept override { progress()->Abandon(); }

 protected:
  ProgressThread& progress() const { return *progress_; }

 private:
  std::future<void> Submit(MpiOperation operation) {
    operation.lane = this;
    return progress()->Submit(std::move(operation));
  }

  std::shared_ptr<ProgressThread> progress_;
  MpiProgress::Membership world_;
  MpiHandle comm_;
};

class MpiWorld final : public MpiLane {
 public:
  MpiWorld(const std::shared_ptr<ProgressThread>& progress, Seconds timeout)
      : MpiLane(progress, Join(*progress, timeout)), timeout_(timeout) {}

  void Finish() override {
    Barrier(*this);
    progress()->Finish();
    if (!progress().EndsWithin(std::max<Seconds>(timeout_, 10s))) {
      throw Error("the work is done, but MPI did not shut down: a rank has stopped answering");
    }
  }

  bool ClaimFailure() override {
    std::future<bool> verdict = progress()->ClaimFailure();
    return verdict.wait_for(kVerdictTime) != std::future_status::ready || verdict.get();
  }

 private:
  static MpiProgress::Membership Join(ProgressThread& progress, Seconds timeout) {
    const Seconds patience = std::max(timeout, kLeastStartUpTime);
    if (progress.joined().wait_for(patience) != std::future_status::ready) {
      throw Error(
          "not all ranks joined the job within {:g} s; check their hosts, or raise --timeout",
          patience.count());
    }
    return progress.joined().get();
  }

  Seconds timeout_;
};

}  // namespace

std::unique_ptr<Communicator> MakeMpiCommunicator(const WorldOptions& options) {
  return std::make_unique<MpiWorld>(std::make_shared<ProgressThread>(options), options.timeout);
}

}  // namespace mqgnn
