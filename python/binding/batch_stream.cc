#include "python/binding/batch_stream.h"

namespace mqgnn {

BatchStream::BatchStream(std::shared_ptr<const Feed> feed, ExampleSet examples, Range steps,
                         BatchPlan::Order order)
    : feed_(std::move(feed)),
      examples_(std::move(examples)),
      plan_(examples_->items(), feed_->sampling().seed, 1, order),
      depth_(feed_->loading().queue_depth.value_or(2)) {
  const Job& job = feed_->graph().job;
  // From mapped parts, more batches under way than threads to prepare them only take memory.
  const int64_t useful =
      job.graph.all_mapped() ? std::max(2, job.resources.threads) : DepthController::kMostDepth;
  most_depth_ = feed_->loading().queue_depth.value_or(useful);
  pipeline_.emplace(
      PipelineOptions{
          .steps = steps.size(), .depth = depth_, .workers = useful, .most_depth = most_depth_},
      [this, steps](int64_t step) {
        return *feed_->Sample(*examples_, plan_.At(steps.begin + step));
      },
      [this](Delivery& batch) { feed_->Gather(batch); });
}

void BatchStream::Stop() {
  const std::scoped_lock lock(stopping_);
  pipeline_.reset();
}

Delivery BatchStream::Next() {
  const std::scoped_lock lock(stopping_);
  if (!pipeline_) throw Error("the stream has been stopped");
  const double used_for = since_delivery_.Restart();
  Delivery batch = pipeline_->Next();
  const double waited = since_delivery_.Restart();
  if (feed_->loading().queue_depth) return batch;
  const int64_t wanted =
      controller_.Observe({.prepare_seconds = times().sample_seconds() + times().gather_seconds(),
                           .compute_seconds = used_for,
                           .wait_seconds = waited,
                           .batch_bytes = batch.bytes + 1,
                           .spare_bytes = feed_->graph().job.memory.Of(kPythonQueueShare)});
  pipeline_->SetDepth(depth_ = std::min(wanted, most_depth_));
  return batch;
}

}  // namespace mqgnn
