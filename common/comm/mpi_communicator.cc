#include "common/comm/mpi_communicator.h"

#include <array>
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

// Owns the MPI thread. One that is stuck inside MPI is left behind rather than waited for.
class ProgressThread {
 public:
  explicit ProgressThread(Seconds timeout)
      : thread_([progress = progress_, timeout] { progress->Run(timeout); }) {}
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

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(Seconds timeout) : timeout_(timeout), progress_(timeout) {
    const Seconds patience = std::max(timeout, kLeastStartUpTime);
    if (progress_.joined().wait_for(patience) != std::future_status::ready) {
      throw Error(
          "not all ranks joined the job within {:g} s; check their hosts, or raise --timeout",
          patience.count());
    }
    world_ = progress_.joined().get();
  }

  int rank() const override { return world_.rank; }
  int size() const override { return world_.size; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    const auto start = [count = Count(values.size())](void* buffer, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, buffer, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                            request);
    };
    return progress_->Submit(
        {Array<std::byte>::CopyOf(std::as_bytes(values)), start, std::as_writable_bytes(sums)});
  }

  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    const auto start = [count = Count(bytes.size()), root](void* buffer, MPI_Request* request) {
      return MPI_Ibcast(buffer, count, MPI_BYTE, root, MPI_COMM_WORLD, request);
    };
    return progress_->Submit({Array<std::byte>::CopyOf(bytes), start, bytes});
  }

  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    const auto start = [count = Count(mine.size())](void* buffer, MPI_Request* request) {
      return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, buffer, count, MPI_BYTE, MPI_COMM_WORLD,
                            request);
    };
    Array<std::byte> buffer(std::ssize(all));
    std::ranges::copy(mine, buffer.begin() + rank() * mine.size());
    return progress_->Submit({std::move(buffer), start, all});
  }

  std::future<void> AllToAll(const Exchange& exchange) override {
    exchange.Validate(size());
    // The buffer holds what is received, and then what is sent. MPI reads the layout until the end.
    const size_t gap = exchange.received.size();
    const auto layout = std::make_shared<std::array<std::vector<int>, 4>>();
    auto& [sent, sent_at, received, received_at] = *layout;
    for (int peer = 0; peer < size(); ++peer) {
      sent.push_back(Count(exchange.To(peer).size()));
      sent_at.push_back(Count(exchange.sent_starts[peer]));
      received.push_back(Count(exchange.From(peer).size()));
      received_at.push_back(Count(exchange.received_starts[peer]));
    }
    const auto start = [layout, gap](void* buffer, MPI_Request* request) {
      const auto& [out, out_at, in, in_at] = *layout;
      return MPI_Ialltoallv(static_cast<std::byte*>(buffer) + gap + 1, out.data(), out_at.data(),
                            MPI_BYTE, buffer, in.data(), in_at.data(), MPI_BYTE, MPI_COMM_WORLD,
                            request);
    };
    // One byte apart, since MPI refuses two buffers with one address.
    Array<std::byte> buffer(static_cast<int64_t>(gap + 1 + exchange.sent.size()));
    std::ranges::copy(exchange.sent, buffer.begin() + gap + 1);
    return progress_->Submit({std::move(buffer), start, exchange.received});
  }

  void Check() override { progress_->Check(); }

  void Finish() override {
    Barrier(*this);
    progress_->Finish();
    if (!progress_.EndsWithin(std::max<Seconds>(timeout_, 10s))) {
      throw Error("the work is done, but MPI did not shut down: a rank has stopped answering");
    }
  }

  void Abandon() noexcept override { progress_->Abandon(); }

  bool ClaimFailure() override {
    std::future<bool> verdict = progress_->ClaimFailure();
    return verdict.wait_for(kVerdictTime) != std::future_status::ready || verdict.get();
  }

 private:
  Seconds timeout_;
  ProgressThread progress_;
  MpiProgress::Membership world_;
};

}  // namespace

std::unique_ptr<Communicator> MakeMpiCommunicator(Seconds timeout) {
  return std::make_unique<MpiCommunicator>(timeout);
}

std::string MpiVersion() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string all = text.data();
  return all.substr(0, all.find_first_of(",\n"));
}

const char* OneHostTransports() {
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  return "vader,self";
#else
  return "sm,self";
#endif
}

}  // namespace mqgnn
