#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/error.h"
#include "common/base/ordered_queue.h"
#include "trainer/data/step_work.h"

namespace mqgnn {

struct PipelineOptions {
  int64_t steps = 0;
  int64_t depth = 0;  // Of each queue. At 0 there are no threads, and Next runs the stages in turn.
  int64_t workers = 1;  // For each stage, at most; and no more than the depth.
  int64_t most_depth = depth;
};

// Prepares batches ahead of the computation:
//
//   sample -> [host queue] -> gather -> [device queue] -> Next
//
// A worker starts on a batch only when its queue has room for it, so `depth` also bounds the
// batches in preparation. Batches come out in step order, whichever is finished first.
template <class Item>
class PipelineOf {
 public:
  using SampleStage = std::function<Item(int64_t step)>;
  using GatherStage = std::function<void(Item&)>;

  PipelineOf(const PipelineOptions& options, SampleStage sample, GatherStage gather)
      : options_(options),
        sample_(std::move(sample)),
        gather_(std::move(gather)),
        host_queue_(options.most_depth),
        device_queue_(options.most_depth) {
    try {
      SetDepth(options.depth);
    } catch (...) {
      Close();
      throw;
    }
  }
  ~PipelineOf() { Close(); }

  // The next step's batch. Throws the first error of any stage.
  Item Next() {
    const int64_t step = next_to_compute_++;
    if (step >= options_.steps) throw Error("the pipeline has only {} steps", options_.steps);
    std::optional<Timed> batch = workers_.empty() ? Gather(Sample(step)) : device_queue_.Pop(step);
    if (!batch) {
      const std::scoped_lock lock(failure_mutex_);
      std::rethrow_exception(failure_);
    }
    times_ = batch->times;
    return std::move(batch->item);
  }

  // This and the next are for the thread that calls Next.
  const StageTimes& times() const { return times_; }  // Of the batch that it took last.

  // From 1 to `most_depth`.
  void SetDepth(int64_t depth) {
    host_queue_.SetDepth(depth);
    device_queue_.SetDepth(depth);
    while (std::ssize(workers_) < 2 * std::min(options_.workers, depth)) {
      workers_.emplace_back([this] { Guard(&PipelineOf::RunSampler); });
      workers_.emplace_back([this] { Guard(&PipelineOf::RunGatherer); });
    }
  }

 private:
  struct Timed {
    Item item;
    StageTimes times;
  };

  Timed Sample(int64_t step) {
    const double began = SteadySeconds();
    Item item = sample_(step);
    return {std::move(item), {began, SteadySeconds()}};
  }

  Timed Gather(Timed batch) {
    batch.times.gather_began = SteadySeconds();
    gather_(batch.item);
    batch.times.gather_ended = SteadySeconds();
    return batch;
  }

  void RunSampler() {
    for (int64_t step = next_to_sample_++; step < options_.steps; step = next_to_sample_++) {
      if (!host_queue_.WaitForRoom(step)) return;
      host_queue_.Push(step, Sample(step));
    }
  }

  void RunGatherer() {
    for (int64_t step = next_to_gather_++; step < options_.steps; step = next_to_gather_++) {
      if (!device_queue_.WaitForRoom(step)) return;
      std::optional<Timed> batch = host_queue_.Pop(step);
      if (!batch) return;
      device_queue_.Push(step, Gather(std::move(*batch)));
    }
  }

  void Guard(void (PipelineOf::*work)()) {
    try {
      (this->*work)();
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
      Close();
    }
  }

  void Close() {
    host_queue_.Close();
    device_queue_.Close();
  }

  PipelineOptions options_;
  SampleStage sample_;
  GatherStage gather_;
  OrderedQueue<Timed> host_queue_;
  OrderedQueue<Timed> device_queue_;
  std::atomic<int64_t> next_to_sample_ = 0;
  std::atomic<int64_t> next_to_gather_ = 0;
  int64_t next_to_compute_ = 0;
  StageTimes times_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace mqgnn
