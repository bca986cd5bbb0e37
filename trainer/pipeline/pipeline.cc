#include "trainer/pipeline/pipeline.h"

#include "common/base/error.h"

namespace mqgnn {

Pipeline::Pipeline(const PipelineOptions& options, SampleStage sample, GatherStage gather)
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

Pipeline::~Pipeline() { Close(); }

void Pipeline::SetDepth(int64_t depth) {
  host_queue_.SetDepth(depth);
  device_queue_.SetDepth(depth);
  while (std::ssize(workers_) < 2 * std::min(options_.workers, depth)) {
    workers_.emplace_back([this] { Guard(&Pipeline::RunSampler); });
    workers_.emplace_back([this] { Guard(&Pipeline::RunGatherer); });
  }
}

void Pipeline::Close() {
  host_queue_.Close();
  device_queue_.Close();
}

void Pipeline::Guard(void (Pipeline::*work)()) {
  try {
    (this->*work)();
  } catch (...) {
    const std::scoped_lock lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
    Close();
  }
}

void Pipeline::RunSampler() {
  for (int64_t step = next_to_sample_++; step < options_.steps; step = next_to_sample_++) {
    if (!host_queue_.WaitForRoom(step)) return;
    host_queue_.Push(step, sample_(step));
  }
}

void Pipeline::RunGatherer() {
  for (int64_t step = next_to_gather_++; step < options_.steps; step = next_to_gather_++) {
    if (!device_queue_.WaitForRoom(step)) return;
    std::optional<Batch> batch = host_queue_.Pop(step);
    if (!batch) return;
    gather_(*batch);
    device_queue_.Push(step, std::move(*batch));
  }
}

Batch Pipeline::Next() {
  const int64_t step = next_to_compute_++;
  if (step >= options_.steps) throw Error("the pipeline has only {} steps", options_.steps);
  if (workers_.empty()) {
    Batch batch = sample_(step);
    gather_(batch);
    return batch;
  }
  if (std::optional<Batch> batch = device_queue_.Pop(step)) return std::move(*batch);
  const std::scoped_lock lock(failure_mutex_);
  std::rethrow_exception(failure_);
}

}  // namespace mqgnn
