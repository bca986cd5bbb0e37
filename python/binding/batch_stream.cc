#include "python/binding/batch_stream.h"

namespace mqgnn {

BatchStream::BatchStream(std::shared_ptr<const Feed> feed, ExampleSet examples, Range steps,
                         bool shuffled, BatchPlan::LastBatch last)
    : feed_(std::move(feed)),
      examples_(std::move(examples)),
      plan_(examples_->items().indices, examples_->items().total, examples_->items().per_step,
            feed_->options().seed, 1, last),
      depth_(feed_->options().queue_depth.value_or(2)) {
  if (!shuffled) {
    in_order_.emplace();
    for (int64_t item = 0; const int64_t index : examples_->items().indices)
      in_order_->emplace_back(index, item++);
    std::ranges::sort(*in_order_);
  }
  const Job& job = feed_->graph().job;
  // From mapped parts, more batches under way than threads to prepare them only take memory.
  const int64_t useful =
      job.graph.all_mapped() ? std::max(2, job.resources.threads) : DepthController::kMostDepth;
  most_depth_ = feed_->options().queue_depth.value_or(useful);
  pipeline_.emplace(
      PipelineOptions{
          .steps = steps.size(), .depth = depth_, .workers = useful, .most_depth = most_depth_},
      [this, steps](int64_t step) {
        return *feed_->Sample(*examples_, StepAt(steps.begin + step));
      },
      [this](Delivery& batch) { feed_->Gather(batch); });
}

BatchPlan::Step BatchStream::StepAt(int64_t step) {
  BatchPlan::Step planned = plan_.At(step);
  if (!in_order_) return planned;
  const Range positions = plan_.Positions(planned.within);
  planned.items.clear();
  for (auto at = std::ranges::lower_bound(*in_order_, std::pair(positions.begin, int64_t{0}));
       at != in_order_->end() && at->first < positions.end; ++at) {
    planned.items.push_back(at->second);
  }
  return planned;
}

Delivery BatchStream::Next() {
  const double used_for = since_delivery_.Restart();
  Delivery batch = pipeline_->Next();
  const double waited = since_delivery_.Restart();
  if (feed_->options().queue_depth) return batch;
  const int64_t wanted =
      controller_.Observe({.prepare_seconds = times().sample_seconds() + times().gather_seconds(),
                           .compute_seconds = used_for,
                           .wait_seconds = waited,
                           .batch_bytes = batch.bytes + 1,
                           .spare_bytes = feed_->graph().job.resources.memory / 4});
  pipeline_->SetDepth(depth_ = std::min(wanted, most_depth_));
  return batch;
}

}  // namespace mqgnn
