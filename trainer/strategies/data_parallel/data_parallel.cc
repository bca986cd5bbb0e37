#include "trainer/strategies/data_parallel/data_parallel.h"

#include "trainer/pipeline/pipeline.h"
#include "trainer/pipeline/queue_sizer.h"
#include "trainer/strategies/data_parallel/caches.h"
#include "trainer/tasks/drawing.h"

namespace mqgnn {
namespace {

// Preparing from mapped parts is pure computation. With remote parts a worker mostly waits, so
// every place in a queue gets one.
PipelineOptions SizePipeline(const Job& job, const TrainOptions& options, int64_t steps) {
  const int64_t most = options.queue_depth.value_or(DepthController::kMostDepth);
  return {.steps = steps,
          .depth = options.queue_depth.value_or(2),
          .workers = job.graph.all_mapped() ? job.resources.threads : most,
          .most_depth = most};
}

class DataParallel final : public Strategy {
 public:
  DataParallel(Job& job, const Model& model, const Examples& training, const TrainOptions& options,
               Range steps)
      : job_(job),
        first_step_(steps.begin),
        stream_(job.gradients().stream()),
        model_(model),
        mode_(ModeOf(options)),
        training_(training),
        sampler_(SamplerFor(job, model.spec(), options)) {
    Stages on_host(job.graph, *sampler_, training_, StagesFor(options));
    const Rehearsal rehearsal{job, options, steps.size(), on_host, model};
    if (stream_.on_gpu()) {
      device_ = std::make_unique<DeviceFeed>(stream_);
      FillDevice(rehearsal, *device_);
    }
    FillHostCache(rehearsal, device_.get());
    ReserveForReuse(job, options);

    const PipelineOptions sizes = SizePipeline(job, options, steps.size());
    depth_ = sizes.depth;
    if (!options.queue_depth) {
      sizer_.emplace(QueueSizer::Budget{.memory = job.resources.memory,
                                        .host_ranks = job.resources.local_size(),
                                        .device = device_.get(),
                                        .device_ranks = device_ ? job.resources.gpu->ranks : 1},
                     model.shapes(), depth_);
    }
    stages_.emplace(job.graph, *sampler_, training_, StagesFor(options));
    pipeline_.emplace(sizes, std::bind_front(&Stages::Sample, &*stages_),
                      std::bind_front(&Stages::Gather, &*stages_));
  }

  StepWork Step(std::span<const float> weights, StepOutput output) override {
    const Event asked = stream_.Record();
    const auto batch = std::make_shared<const Batch>(pipeline_->Next());
    if (device_) device_->BeginUse(*batch);
    const Event fed = stream_.Record();
    model_.LossAndGradient(stream_, batch, mode_, weights, output);
    StepWork work{
        .own_share = static_cast<float>(batch->own_seeds) / static_cast<float>(batch->global_seeds),
        .batch_wait = {asked, fed},
        .compute = {fed, stream_.Record()},
        .sample_seconds = batch->sample_seconds,
        .gather_seconds = batch->gather_seconds,
        .queue_depth = depth_,
        .traffic = TrafficOf(*batch),
        .stages = pipeline_->times()};
    for (const Block& block : batch->blocks) {
      work.layer_rows.push_back(block.num_destinations());
      work.edges += block.num_edges();
    }
    if (device_) device_->EndUse(*batch);
    if (sizer_ && !batch->blocks.empty()) {
      depth_ = sizer_->Observe(*batch, work.batch_wait, work.compute);
      pipeline_->SetDepth(depth_);
    }
    return work;
  }

  void Finish() override {
    pipeline_.reset();
    if (device_) device_->cache.Close(job_.comm);
  }

 private:
  void ReserveForReuse(Job& job, const TrainOptions& options) {
    if (options.reuse_epochs == 1) return;
    reuse_bytes_ = options.reuse_memory.value_or(job.resources.memory / 4);
    if (reuse_bytes_ >= job.resources.memory) {
      throw InputError("--reuse-memory is {} bytes, and {} are available to this rank",
                       FormatCount(reuse_bytes_), FormatCount(job.resources.memory));
    }
    job.resources.memory -= reuse_bytes_;
  }

  StageOptions StagesFor(const TrainOptions& options) const {
    return {.layers = model_.shapes(),
            .input = model_.input_plan(),
            .seed = options.seed,
            .reuse_epochs = options.reuse_epochs,
            .reuse_bytes = reuse_bytes_,
            .first_step = first_step_,
            .memory = job_.resources.memory,
            .queue_depth = options.queue_depth.value_or(1),
            .fetch = {.server_sums = options.server_sums == "auto",
                      .wire = PrecisionNamed(options.wire)},
            .device = device_.get()};
  }

  const Job& job_;
  int64_t first_step_;
  Stream& stream_;
  const Model& model_;
  TrainingMode mode_;
  const Examples& training_;
  std::unique_ptr<Sampler> sampler_;
  int64_t reuse_bytes_ = 0;
  std::unique_ptr<DeviceFeed> device_;
  int64_t depth_ = 0;
  std::optional<QueueSizer> sizer_;
  std::optional<Stages> stages_;  // These two start once the caches are filled.
  std::optional<Pipeline> pipeline_;
};

}  // namespace

std::unique_ptr<Strategy> MakeDataParallel(Job& job, const Model& model, const Examples& training,
                                           const TrainOptions& options, Range steps) {
  return std::make_unique<DataParallel>(job, model, training, options, steps);
}

}  // namespace mqgnn
