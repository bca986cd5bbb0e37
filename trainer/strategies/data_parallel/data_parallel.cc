#include "trainer/strategies/data_parallel/data_parallel.h"

#include "common/base/log.h"
#include "trainer/job/caches.h"
#include "trainer/pipeline/loader.h"
#include "trainer/pipeline/pipeline.h"
#include "trainer/pipeline/queue_sizer.h"
#include "trainer/strategies/data_parallel/device_sampling.h"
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
    Loader on_host(job.graph, *sampler_, training_, LoadingOf(options));
    const Rehearsal rehearsal{.steps = steps.size(),
                              .inputs = std::bind_front(&Loader::InputNodes, &on_host),
                              .measure = [&] { return on_host.Measure(0); },
                              .depth = options.queue_depth};
    if (stream_.on_gpu()) FillDevice(options, rehearsal);
    job.KeepCache(MakeHostCache(job, options, rehearsal, device_.get()));
    ReserveForReuse(job, options);

    const PipelineOptions sizes = SizePipeline(job, options, steps.size());
    depth_ = sizes.depth;
    if (!options.queue_depth) {
      sizer_.emplace(QueueSizer::Budget{.memory = job.resources.memory,
                                        .host_ranks = job.resources.local_size(),
                                        .device = device_.get(),
                                        .device_ranks = device_ ? job.resources.gpu->ranks : 1},
                     depth_);
    }
    loader_.emplace(job.graph, *sampler_, training_, LoadingOf(options));
    pipeline_.emplace(sizes, std::bind_front(&Loader::Sample, &*loader_),
                      std::bind_front(&Loader::Gather, &*loader_));
  }

  StepWork Step(std::span<const float> weights, StepOutput output) override {
    const Event asked = stream_.Record();
    const auto batch = std::make_shared<const Batch>(pipeline_->Next());
    if (device_) device_->BeginUse(batch->shipment);
    const Event fed = stream_.Record();
    Runner(model_, stream_,
           {.mode = mode_,
            .dropout_key = batch->dropout_key,
            .weights = weights,
            .output = output,
            .keep = batch})
        .Train(*batch);
    StepWork work{.own_share = static_cast<float>(batch->targets.count) /
                               static_cast<float>(batch->targets.global_count),
                  .batch_wait = {asked, fed},
                  .compute = {fed, stream_.Record()},
                  .queue_depth = depth_,
                  .traffic = batch->traffic,
                  .stages = pipeline_->times()};
    for (const Block& block : batch->blocks) {
      work.layer_rows.push_back(block.num_destinations());
      work.edges += block.num_edges();
    }
    if (device_) device_->EndUse(batch->shipment);
    if (sizer_ && !batch->blocks.empty()) {
      depth_ = sizer_->Observe(*batch, work.stages, work.batch_wait, work.compute);
      pipeline_->SetDepth(depth_);
    }
    return work;
  }

  void Finish() override {
    pipeline_.reset();
    if (device_) device_->cache.Close(job_.comm);
  }

 private:
  // A collective: gives the GPU the topology if that fits, and then as many rows as fit.
  void FillDevice(const TrainOptions& options, const Rehearsal& rehearsal) {
    device_ = std::make_unique<DeviceFeed>(stream_);
    device_->memory = job_.resources.gpu->memory;
    const bool may_sample = GpuMaySample(options, model_);
    std::optional<int64_t> topology;
    if (model_.input_plan().stored()) {
      FillDeviceCache(job_, options, rehearsal, *device_, [&](int64_t spare) {
        if (may_sample) topology = SizeTopology(job_.graph, options, spare);
        return topology.value_or(0);
      });
    }
    if (topology) {
      device_->sampler.emplace(stream_, job_.graph, options.fanout,
                               model_.spec().NeedsSourceDegrees(), device_->memory);
    }
    LogInfo("sampling on the {}", topology ? "GPU" : "CPU");
  }

  void ReserveForReuse(Job& job, const TrainOptions& options) {
    if (options.reuse_epochs == 1) return;
    reuse_bytes_ = options.reuse_memory.value_or(job.resources.memory / 4);
    if (reuse_bytes_ >= job.resources.memory) {
      throw InputError("--reuse-memory is {} bytes, and {} are available to this rank",
                       FormatCount(reuse_bytes_), FormatCount(job.resources.memory));
    }
    job.resources.memory -= reuse_bytes_;
  }

  LoaderOptions LoadingOf(const TrainOptions& options) const {
    return {.layers = model_.shapes(),
            .input = model_.input_plan(),
            .seed = options.seed,
            .reuse_epochs = options.reuse_epochs,
            .reuse_bytes = reuse_bytes_,
            .first_step = first_step_,
            .memory = job_.resources.memory,
            .queue_depth = options.queue_depth.value_or(1),
            .server_sums = options.server_sums == "auto",
            .wire = PrecisionNamed(options.wire),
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
  std::optional<Loader> loader_;  // These two start once the caches are filled.
  std::optional<PipelineOf<Batch>> pipeline_;
};

}  // namespace

std::unique_ptr<Strategy> MakeDataParallel(Job& job, const Model& model, const Examples& training,
                                           const TrainOptions& options, Range steps) {
  return std::make_unique<DataParallel>(job, model, training, options, steps);
}

}  // namespace mqgnn
