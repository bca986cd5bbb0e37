#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/ordered_queue.h"
#include "trainer/pipeline/batch.h"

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
class Pipeline {
 public:
  using SampleStage = std::function<Batch(int64_t step)>;
  using GatherStage = std::function<void(Batch&)>;

  Pipeline(const PipelineOptions& options, SampleStage sample, GatherStage gather);
  ~Pipeline();

  // The next step's batch. Throws the first error of any stage.
  Batch Next();

  // From 1 to `most_depth`. For the thread that calls Next.
  void SetDepth(int64_t depth);

 private:
  void RunSampler();
  void RunGatherer();
  void Guard(void (Pipeline::*work)());
  void Close();

  PipelineOptions options_;
  SampleStage sample_;
  GatherStage gather_;
  OrderedQueue<Batch> host_queue_;
  OrderedQueue<Batch> device_queue_;
  std::atomic<int64_t> next_to_sample_ = 0;
  std::atomic<int64_t> next_to_gather_ = 0;
  int64_t next_to_compute_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace mqgnn
