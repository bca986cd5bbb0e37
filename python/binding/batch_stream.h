#pragma once

#include "common/base/clock.h"
#include "python/binding/feed.h"
#include "trainer/pipeline/depth_controller.h"
#include "trainer/pipeline/pipeline.h"

namespace mqgnn {

// Some steps' batches, prepared ahead by the pipeline. For one thread at a time.
class BatchStream {
 public:
  // Steps count from 0, on through the epochs. Unless `shuffled`, examples come in their order.
  BatchStream(std::shared_ptr<const Feed> feed, ExampleSet examples, Range steps, bool shuffled,
              BatchPlan::LastBatch last);

  Delivery Next();
  int64_t depth() const { return depth_; }
  StageTimes times() const { return pipeline_ ? pipeline_->times() : StageTimes(); }

 private:
  BatchPlan::Step StepAt(int64_t step);

  std::shared_ptr<const Feed> feed_;
  ExampleSet examples_;
  BatchPlan plan_;
  std::optional<std::vector<std::pair<int64_t, int64_t>>> in_order_;  // (index, item), sorted.
  int64_t depth_;
  int64_t most_depth_ = 0;
  DepthController controller_;
  Stopwatch since_delivery_;
  std::optional<PipelineOf<Delivery>> pipeline_;
};

}  // namespace mqgnn
