#include "python/binding/scripted_ranks.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <mutex>
#include <numeric>

#include "python/binding/arrays.h"

namespace mqgnn {
namespace {

// The open operations of all lanes. Each works in a buffer of its own, since none can be stopped.
class OpenOperations {
 public:
  // The front of `buffer` goes to `result` at the end. After a failure there is no number.
  std::pair<std::optional<int64_t>, std::future<void>> Add(Array<std::byte> buffer,
                                                           std::span<std::byte> result) {
    Operation operation{std::move(buffer), result};
    std::future<void> future = operation.done.get_future();
    const std::scoped_lock lock(mutex_);
    if (failure_) {
      operation.done.set_exception(failure_);
      return {std::nullopt, std::move(future)};
    }
    open_.emplace(added_, std::move(operation));
    return {added_++, std::move(future)};
  }

  void End(int64_t number) {
    const std::scoped_lock lock(mutex_);
    const auto ended = open_.extract(number);
    if (!ended) return;
    auto& [buffer, result, done] = ended.mapped();
    std::copy_n(buffer.begin(), result.size(), result.begin());
    done.set_value();
  }

  void Fail(const std::string& reason) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::make_exception_ptr(Error("{}", reason));
    for (auto& [number, operation] : std::exchange(open_, {}))
      operation.done.set_exception(failure_);
  }

  void Check() {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Operation {
    Array<std::byte> buffer;
    std::span<std::byte> result;
    std::promise<void> done;
  };

  std::mutex mutex_;
  std::map<int64_t, Operation> open_;
  int64_t added_ = 0;
  std::exception_ptr failure_;
};

std::vector<int64_t> LengthsOf(const std::vector<int64_t>& starts) {
  std::vector<int64_t> lengths(starts.size());
  std::adjacent_difference(starts.begin(), starts.end(), lengths.begin());
  return {lengths.begin() + 1, lengths.end()};
}

class ScriptedLane : public Communicator {
 public:
  // With the GIL.
  ScriptedLane(nb::handle ranks, std::shared_ptr<OpenOperations> open)
      : ranks_(ranks),
        open_(std::move(open)),
        lane_(ranks.attr("new_lane")().release()),
        rank_(nb::cast<int>(ranks.attr("rank"))),
        size_(nb::cast<int>(ranks.attr("size"))) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return Start("all_reduce", Array<std::byte>::CopyOf(std::as_bytes(values)),
                 std::as_writable_bytes(sums));
  }

  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    return Start("broadcast", Array<std::byte>::CopyOf(bytes), bytes, root);
  }

  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    return Start("all_gather", AfterRoomFor(all, mine), all);
  }

  std::future<void> AllToAll(const Exchange& exchange) override {
    exchange.Validate(size_);
    return Start("all_to_all", AfterRoomFor(exchange.received, exchange.sent), exchange.received,
                 LengthsOf(exchange.received_starts), LengthsOf(exchange.sent_starts));
  }

  std::unique_ptr<Communicator> NewLane() override {
    const nb::gil_scoped_acquire gil;
    return std::make_unique<ScriptedLane>(ranks_, open_);
  }

  void Check() override { open_->Check(); }
  void Abandon() noexcept override { open_->Fail("this rank has given up its collectives"); }

 protected:
  nb::handle ranks() const { return ranks_; }

 private:
  static Array<std::byte> AfterRoomFor(std::span<std::byte> result,
                                       std::span<const std::byte> given) {
    Array<std::byte> buffer(std::ssize(result) + std::ssize(given));
    std::ranges::copy(given, buffer.begin() + result.size());
    return buffer;
  }

  template <class... Details>
  std::future<void> Start(const char* method, Array<std::byte> buffer, std::span<std::byte> result,
                          const Details&... details) {
    const nb::gil_scoped_acquire gil;
    const Numpy view = ViewOf(buffer.owner(), buffer.data(), DType::Of<uint8_t>(), {buffer.size()});
    auto [number, future] = open_->Add(std::move(buffer), result);
    if (number) {
      lane_.attr(method)(view, details...,
                         nb::cpp_function([open = open_, at = *number] { open->End(at); }));
    }
    return std::move(future);
  }

  nb::handle ranks_;
  std::shared_ptr<OpenOperations> open_;
  nb::handle lane_;
  int rank_;
  int size_;
};

class ScriptedWorld final : public ScriptedLane {
 public:
  using ScriptedLane::ScriptedLane;

  void Finish() override {
    Barrier(*this);
    const nb::gil_scoped_acquire gil;
    ranks().attr("finish")();
  }

  bool ClaimFailure() override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(ranks().attr("claim_failure")());
  }
};

}  // namespace

std::unique_ptr<Communicator> MakeScriptedRanks(nb::handle ranks) {
  const auto open = std::make_shared<OpenOperations>();
  ranks.inc_ref().attr("watch")(
      nb::cpp_function([open](const std::string& reason) { open->Fail(reason); }));
  return std::make_unique<ScriptedWorld>(ranks, open);
}

}  // namespace mqgnn
