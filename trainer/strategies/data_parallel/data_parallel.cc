#include "trainer/strategies/data_parallel/data_parallel.h"

#include <bit>

#include "common/base/clock.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/pipeline/depth_controller.h"
#include "trainer/pipeline/hot_rows.h"
#include "trainer/pipeline/pipeline.h"

namespace mqgnn {
namespace {

constexpr double kSecondsBetweenMemoryChecks = 2;

// Preparing from mapped parts is pure computation. With remote parts a worker mostly waits, so
// every place in a queue gets one.
PipelineOptions SizePipeline(const Job& job, const TrainOptions& options, int64_t steps) {
  const int64_t most = options.queue_depth.value_or(DepthController::kMostDepth);
  return {.steps = steps,
          .depth = options.queue_depth.value_or(2),
          .workers = job.graph.all_mapped() ? job.resources.threads : most,
          .most_depth = most};
}

CacheOptions SizeCache(const Job& job, const TrainOptions& options, int64_t steps, Stages& stages) {
  // `--map own` stands for one host per rank.
  CacheOptions cache{.steps = steps,
                     .sharers = options.job.map == "own" ? std::vector{job.comm.rank()}
                                                         : job.resources.local_ranks,
                     .memory = job.resources.memory};
  if (options.cache >= cache.memory) {
    throw InputError(
        "the cache needs {} bytes, and {} are available to this rank; lower --cache, or raise "
        "--memory",
        FormatCount(*options.cache), FormatCount(cache.memory));
  }
  if (job.graph.all_mapped() || options.cache == 0) return cache;
  const Stages::Size step = stages.Measure(0);
  const int64_t spare = std::clamp<int64_t>((cache.memory - step.bytes) / 2, 0, cache.memory / 4);
  // A power of two, so that the run does not follow every change in the host's free memory.
  cache.rows = options.cache.value_or(std::bit_floor<uint64_t>(spare)) /
               job.graph.info().GetColumn(kFeatureColumn).row_bytes();
  cache.inputs_per_step = std::max<int64_t>(step.inputs, 1024);  // This rank may have had no seeds.
  return cache;
}

class DataParallel final : public Strategy {
 public:
  DataParallel(Job& job, const Model& model, const TrainOptions& options, int64_t steps)
      : job_(job),
        model_(model),
        mode_{.dropout = static_cast<float>(options.dropout),
              .precision = PrecisionNamed(options.precision)},
        training_(job.OwnItems(Split::kTrain)),
        sampler_(job.graph, options.fanout, model.spec().NeedsSourceDegrees(),
                 job.resources.memory) {
    FillCache(job, options, steps);
    const PipelineOptions sizes = SizePipeline(job, options, steps);
    depth_ = sizes.depth;
    if (!options.queue_depth) controller_.emplace();
    stages_.emplace(job.graph, sampler_, training_, StagesFor(options));
    pipeline_.emplace(sizes, std::bind_front(&Stages::Sample, &*stages_),
                      std::bind_front(&Stages::Gather, &*stages_));
  }

  StepWork Step(std::span<const float> weights, std::span<float> gradient) override {
    Stopwatch watch;
    const Batch batch = pipeline_->Next();
    const double waited = watch.Restart();
    StepWork work{.loss = model_.LossAndGradient(batch, mode_, weights, gradient),
                  .own_share = static_cast<float>(batch.labels.size()) /
                               static_cast<float>(batch.global_seeds),
                  .compute_seconds = watch.seconds(),
                  .batch_wait_seconds = waited,
                  .sample_seconds = batch.sample_seconds,
                  .gather_seconds = batch.gather_seconds,
                  .queue_depth = depth_,
                  .remote_bytes = batch.remote_bytes,
                  .remote_rows = batch.features.remote_rows,
                  .cached_rows = batch.features.cached_rows};
    for (const Block& block : batch.blocks) work.layer_rows.push_back(block.num_destinations());
    if (controller_ && !batch.blocks.empty()) AdaptDepth(batch, work);
    return work;
  }

 private:
  StageOptions StagesFor(const TrainOptions& options) const {
    return {.layers = model_.shapes(),
            .batch_size = options.batch_size,
            .seed = options.seed,
            .memory = job_.resources.memory,
            .queue_depth = options.queue_depth.value_or(1),
            .fetch = {.server_sums = options.server_sums == "auto",
                      .wire = PrecisionNamed(options.wire)}};
  }

  void FillCache(Job& job, const TrainOptions& options, int64_t steps) const {
    Stages rehearsal(job.graph, sampler_, training_, StagesFor(options));
    const CacheOptions cache = SizeCache(job, options, steps, rehearsal);
    job.graph.set_cache(
        CacheHotRows(job.comm, job.graph, std::bind_front(&Stages::Inputs, &rehearsal), cache));
    const int64_t rows = job.graph.cache().size();
    const int64_t row_bytes = job.graph.info().GetColumn(kFeatureColumn).row_bytes();
    job.resources.memory -= job.graph.cache().own_bytes();
    if (rows > 0) {
      LogInfo("cached {} ({})", FormatCount(rows, "remote row"), FormatBytes(rows * row_bytes));
    }
  }

  void AdaptDepth(const Batch& batch, const StepWork& work) {
    if (!host_allows_ || since_memory_check_.seconds() > kSecondsBetweenMemoryChecks) {
      // Others on the host may have taken what was free when the job started.
      host_allows_ = depth_ * batch.queued_bytes + AvailableMemory() / job_.resources.local_size() -
                     batch.computing_bytes;
      since_memory_check_.Restart();
    }
    const int64_t spare = job_.resources.memory - batch.computing_bytes / 10 * 11;
    depth_ = controller_->Observe({.prepare_seconds = batch.sample_seconds + batch.gather_seconds,
                                   .compute_seconds = work.compute_seconds,
                                   .wait_seconds = work.batch_wait_seconds,
                                   .batch_bytes = batch.queued_bytes,
                                   .spare_bytes = std::min(spare, *host_allows_)});
    pipeline_->SetDepth(depth_);
  }

  const Job& job_;
  const Model& model_;
  TrainingMode mode_;
  LabelledItems training_;
  NeighborSampler sampler_;
  int64_t depth_ = 0;
  std::optional<DepthController> controller_;
  std::optional<int64_t> host_allows_;  // Bytes in the queues.
  Stopwatch since_memory_check_;
  std::optional<Stages> stages_;  // These two start once the cache is filled.
  std::optional<Pipeline> pipeline_;
};

}  // namespace

std::unique_ptr<Strategy> MakeDataParallel(Job& job, const Model& model,
                                           const TrainOptions& options, int64_t steps) {
  return std::make_unique<DataParallel>(job, model, options, steps);
}

}  // namespace mqgnn
