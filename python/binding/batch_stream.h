#pragma once

#include "common/base/clock.h"
#include "python/binding/feed.h"
#include "trainer/data/queues/depth_controller.h"
#include "trainer/data/queues/pipeline.h"

namespace mqgnn {

// Some steps' batches, prepared ahead by the pipeline. For one thread at a time.
class BatchStream {
 public:
  // Steps count from 0, on through the epochs.
  BatchStream(std::shared_ptr<const Feed> feed, ExampleSet examples, Range steps,
              BatchPlan::Order order);

  Delivery Next();
  // Waits for its threads, after which nothing reads what the feed was lent. Any thread may call
  // it.
  void Stop();
  int64_t depth() const { return depth_; }
  StageTimes times() const { return pipeline_ ? pipeline_->times() : StageTimes(); }

 private:
  std::shared_ptr<const Feed> feed_;
  ExampleSet examples_;
  BatchPlan plan_;
  int64_t depth_;
  int64_t most_depth_ = 0;
  DepthController controller_;
  Stopwatch since_delivery_;
  std::mutex stopping_;
  std::optional<PipelineOf<Delivery>> pipeline_;
};

}  // namespace mqgnn
