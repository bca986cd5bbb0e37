#include "common/comm/nccl_communicator.h"

#include <nccl.h>

#include <list>
#include <mutex>
#include <set>
#include <thread>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/watchdog.h"

namespace mqgnn {
namespace {

using namespace std::chrono_literals;

constexpr Seconds kLeastStartUpTime = 120s;  // Probing a large cluster's links is slow.
constexpr Seconds kWatchInterval = 10ms;

// The communicator is non-blocking, so no call into NCCL waits for a peer, and one mutex can keep
// the rank's thread and the watching thread apart.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Communicator& host, Stream& stream, Seconds timeout)
      : host_(host),
        stream_(stream),
        own_(stream.device().NewStream(true)),
        timeout_(2 * timeout) {}

  ~NcclCommunicator() override { Abandon(); }

  void Connect() {
    ncclUniqueId id{};
    if (rank() == 0) Require(ncclGetUniqueId(&id), "set-up");
    host_.Broadcast(std::as_writable_bytes(std::span(&id, 1)), 0).get();
    watcher_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    Issue("set-up", patience(),
          [&](CudaStream) { return ncclCommInitRankConfig(&comm_, size(), id, rank(), &config); });
  }

  int rank() const override { return host_.rank(); }
  int size() const override { return host_.size(); }
  Stream& stream() const override { return stream_; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return Start("all-reduce", [&](CudaStream on) {
      return ncclAllReduce(values.data(), sums.data(), values.size(), ncclFloat, ncclSum, comm_,
                           on);
    });
  }

  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    return Start("broadcast", [&](CudaStream on) {
      return ncclBroadcast(bytes.data(), bytes.data(), bytes.size(), ncclUint8, root, comm_, on);
    });
  }

  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    return Start("all-gather", [&](CudaStream on) {
      return ncclAllGather(mine.data(), all.data(), mine.size(), ncclUint8, comm_, on);
    });
  }

  std::future<void> AllToAll(const Exchange& exchange) override {
    exchange.Validate(size());
    return Start("all-to-all", [&](CudaStream on) {
      ncclResult_t result = ncclGroupStart();
      for (int peer = 0; peer < size(); ++peer) {
        const std::span<const std::byte> out = exchange.To(peer);
        const std::span<std::byte> in = exchange.From(peer);
        if (!out.empty() && !Failed(result)) {
          result = ncclSend(out.data(), out.size(), ncclUint8, peer, comm_, on);
        }
        if (!in.empty() && !Failed(result)) {
          result = ncclRecv(in.data(), in.size(), ncclUint8, peer, comm_, on);
        }
      }
      const ncclResult_t launched = ncclGroupEnd();
      return Failed(result) ? result : launched;
    });
  }

  // An operation that has failed may end before the watching thread next looks.
  void Check() override {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (!open_.empty()) Require(State(), open_.front().name);
  }

  void Finish() override {
    AwaitOpenOperations();
    Issue("shut-down", timeout_, [&](CudaStream) { return ncclCommFinalize(comm_); });
    AwaitOpenOperations();
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    own_->Use();
    Require(ncclCommDestroy(std::exchange(comm_, nullptr)), "shut-down");
  }

  void Abandon() noexcept override {
    const std::scoped_lock lock(mutex_);
    Abort(std::make_exception_ptr(Error("NCCL was abandoned")));
    // The host's collectives would write to `open_`.
    if (!open_.empty()) host_.Abandon();
  }

 private:
  using Call = std::function<ncclResult_t(CudaStream)>;

  struct Operation {
    const char* name;
    Seconds timeout;
    Event reached;
    Event done;  // Null until NCCL has queued it.
    std::array<float, 2> token{};
    std::future<void> started;  // By all ranks. Invalid once that is known.
    SilenceTimer waiting;
  };

  Seconds patience() const { return std::max(timeout_, kLeastStartUpTime); }

  static bool Failed(ncclResult_t result) {
    return result != ncclSuccess && result != ncclInProgress;
  }

  void Require(ncclResult_t result, const char* name) const {
    if (!Failed(result)) return;
    const std::string_view detail = ncclGetLastError(comm_);
    throw Error("NCCL failed in {} on rank {} on {}: {}{}{}; --collectives mpi does without NCCL",
                name, rank(), HostName(), ncclGetErrorString(result), detail.empty() ? "" : ": ",
                detail);
  }

  std::future<void> Start(const char* name, const Call& call) {
    // NCCL connects as it goes, in the first operation of each kind.
    const Seconds timeout = kinds_used_.insert(name).second ? patience() : timeout_;
    own_->WaitFor(stream_.Record());
    return std::async(std::launch::deferred, [this, done = Issue(name, timeout, call)] {
      stream_.WaitFor(done);
      Check();
    });
  }

  // Returns once NCCL has queued the operation, which takes long only while it connects.
  Event Issue(const char* name, Seconds timeout, const Call& call) {
    std::unique_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    try {
      Operation& operation = open_.emplace_back(name, timeout, own_->Record());
      const std::span token(operation.token);
      operation.started = host_.AllReduce(token.first(1), token.last(1));
      const Stopwatch watch;
      for (ncclResult_t state = call(own_->Use()); state != ncclSuccess; state = State()) {
        Require(state, name);
        lock.unlock();
        watch.seconds() < 0.001 ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
        lock.lock();
        if (failure_) std::rethrow_exception(failure_);
      }
      return operation.done = own_->Record();
    } catch (...) {
      Abort(std::current_exception());
      throw;
    }
  }

  // The watching thread ends these waits, by an abort if need be.
  void AwaitOpenOperations() {
    own_->Finish();
    for (;; std::this_thread::sleep_for(1ms)) {
      const std::scoped_lock lock(mutex_);
      if (failure_) std::rethrow_exception(failure_);
      if (open_.empty()) return;
    }
  }

  // The rest is called with the mutex held, but for Watch.

  ncclResult_t State() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t result = ncclCommGetAsyncError(comm_, &state);
    return result != ncclSuccess ? result : state;
  }

  void Abort(const std::exception_ptr& failure) noexcept {
    if (!failure_) failure_ = failure;
    if (comm_ != nullptr) ncclCommAbort(std::exchange(comm_, nullptr));
  }

  void Watch(const std::stop_token& stop) {
    // Our own calls can block behind another thread that waits, inside CUDA, for a stuck operation.
    Watchdog watchdog(patience(), Format("CUDA or NCCL has not answered rank {} on {} for {:g} s",
                                         rank(), HostName(), patience().count()));
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kWatchInterval)) {
      const std::scoped_lock lock(mutex_);
      watchdog.Feed();
      if (failure_) return;
      try {
        if (!open_.empty()) host_.Check();
        while (!open_.empty() && HasEnded(open_.front())) open_.pop_front();
      } catch (...) {
        Abort(std::current_exception());
      }
    }
  }

  // For the oldest open operation. Throws if it will never end.
  bool HasEnded(Operation& operation) {
    const bool reached = operation.reached->Reached();
    if (operation.started.valid() && operation.started.wait_for(0s) == std::future_status::ready) {
      operation.started.get();
    }
    const bool done = operation.done && operation.done->Reached();
    Require(State(), operation.name);
    if (operation.started.valid() || !reached) {
      operation.waiting.Heard();
      return false;
    }
    if (done) {
      if (open_.size() > 1) std::next(open_.begin())->waiting.Heard();
      return true;
    }
    if (operation.waiting.Tick() > operation.timeout.count()) {
      throw Error(
          "NCCL's {} did not end within {:g} s on rank {} on {}, though all ranks started it; "
          "check "
          "the links between the GPUs with `mqgnn doctor`, or pass --collectives mpi",
          operation.name, operation.timeout.count(), rank(), HostName());
    }
    return false;
  }

  Communicator& host_;
  Stream& stream_;
  std::unique_ptr<Stream> own_;
  Seconds timeout_;  // Twice that of the heartbeats, so that they name a silent rank first.
  std::set<std::string_view> kinds_used_;
  std::mutex mutex_;  // Guards the next three.
  ncclComm_t comm_ = nullptr;
  std::list<Operation> open_;
  std::exception_ptr failure_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Communicator> MakeNcclCommunicator(Communicator& host, Stream& stream,
                                                   Seconds timeout) {
  auto comm = std::make_unique<NcclCommunicator>(host, stream, timeout);
  comm->Connect();
  return comm;
}

std::string NcclVersion() {
  int version = 0;
  ncclGetVersion(&version);
  return Format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace mqgnn
