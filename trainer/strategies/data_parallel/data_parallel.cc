#include "trainer/strategies/data_parallel/data_parallel.h"

#include "common/base/clock.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/pipeline/pipeline.h"

namespace mqgnn {
namespace {

// Sampling from mapped parts is pure computation, and far less than the model's. With remote parts
// a worker mostly waits, so every place in the queue gets one.
PipelineOptions SizePipeline(const Job& job, const TrainOptions& options, int64_t steps) {
  const int64_t computing_workers = CeilDiv(job.resources.threads, 4);
  const bool mapped = job.graph.all_mapped();
  const int64_t depth = options.queue_depth.value_or(computing_workers + (mapped ? 1 : 3));
  return {.steps = steps, .depth = depth, .workers = mapped ? computing_workers : depth};
}

class DataParallel final : public Strategy {
 public:
  DataParallel(const Job& job, const Model& model, const TrainOptions& options,
               const PipelineOptions& sizes)
      : model_(model),
        mode_{.dropout = static_cast<float>(options.dropout),
              .precision = PrecisionNamed(options.precision)},
        training_(job.OwnItems(Split::kTrain)),
        sampler_(job.graph, options.fanout, model.spec().NeedsSourceDegrees(),
                 job.resources.memory),
        stages_(job.graph, sampler_, training_,
                {.layers = model.shapes(),
                 .batch_size = options.batch_size,
                 .seed = options.seed,
                 .memory = job.resources.memory,
                 .queue_depth = sizes.depth}),
        pipeline_(sizes, std::bind_front(&Stages::Sample, &stages_),
                  std::bind_front(&Stages::Gather, &stages_)) {}

  StepWork Step(std::span<const float> weights, std::span<float> gradient) override {
    const Batch batch = pipeline_.Next();
    const Stopwatch watch;
    StepWork work{.loss = model_.LossAndGradient(batch, mode_, weights, gradient),
                  .own_share = static_cast<float>(batch.labels.size()) /
                               static_cast<float>(batch.global_seeds),
                  .compute_seconds = watch.seconds(),
                  .remote_bytes = batch.remote_bytes};
    for (const Block& block : batch.blocks) work.layer_rows.push_back(block.num_destinations());
    return work;
  }

 private:
  const Model& model_;
  TrainingMode mode_;
  LabelledItems training_;
  NeighborSampler sampler_;
  Stages stages_;
  Pipeline pipeline_;
};

}  // namespace

std::unique_ptr<Strategy> MakeDataParallel(const Job& job, const Model& model,
                                           const TrainOptions& options, int64_t steps) {
  return std::make_unique<DataParallel>(job, model, options, SizePipeline(job, options, steps));
}

}  // namespace mqgnn
