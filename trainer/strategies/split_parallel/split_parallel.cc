#include "trainer/strategies/split_parallel/split_parallel.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/exchange/pass.h"
#include "trainer/job/cache_budget.h"
#include "trainer/pipeline/hot_rows.h"
#include "trainer/pipeline/pipeline.h"
#include "trainer/pipeline/stages.h"
#include "trainer/strategies/split_parallel/split_loader.h"
#include "trainer/strategies/split_parallel/split_sampler.h"
#include "trainer/tasks/drawing.h"

namespace mqgnn {
namespace {

// A batch is prepared with about twice as many exchanges as it is computed with, and mostly waits.
constexpr int64_t kUsualDepth = 4;

// A collective. The ranks prepare each batch together, so their queues are equally deep.
int64_t AgreeOnDepth(Communicator& comm, const TrainOptions& options) {
  const int64_t own = options.queue_depth.value_or(kUsualDepth);
  return std::ranges::max(GatherValues(comm, own));
}

// A lane for each place in a queue. Step s is past a stage before step s + depth enters it, so the
// two can use the same one.
class Lanes {
 public:
  Lanes(Communicator& comm, int64_t depth) {
    while (std::ssize(lanes_) < std::max<int64_t>(depth, 1)) lanes_.push_back(comm.NewLane());
  }
  Communicator& For(int64_t step) const { return *lanes_[step % lanes_.size()]; }
  void Abandon() const {
    for (const std::unique_ptr<Communicator>& lane : lanes_) lane->Abandon();
  }

 private:
  std::vector<std::unique_ptr<Communicator>> lanes_;
};

class SplitParallel final : public Strategy {
 public:
  SplitParallel(Job& job, const Model& model, const Examples& training, const TrainOptions& options,
                Range steps)
      : job_(job),
        stream_(job.gradients().stream()),
        steps_(steps),
        owners_(ShareParts(job.graph.info(), job.homes, job.comm.size()), job.comm.size()),
        moved_(model.spec().head == Head::kNone
                   ? std::optional(MoveToOwners(job.comm, owners_, training))
                   : std::nullopt),
        training_(moved_ ? *moved_ : training),
        plan_(training_.items().indices, training_.items().total, training_.items().per_step,
              options.seed, options.reuse_epochs),
        draws_(SamplerFor(job, model.spec(), options)),
        sampler_{job.graph, owners_, *draws_, model},
        device_(stream_.on_gpu() ? std::make_unique<DeviceFeed>(stream_) : nullptr),
        loader_{.graph = job.graph,
                .model = model,
                .wire = PrecisionNamed(options.wire),
                .depth = AgreeOnDepth(job.comm, options),
                .device = device_.get()},
        sampling_lanes_(job.comm, loader_.depth),
        loading_lanes_(job.comm, loader_.depth),
        runner_(model, job.gradients(), ModeOf(options)) {
    if (device_) device_->memory = job.resources.gpu->memory;
    if (model.spec().inputs.empty()) FillCache(options);
    loader_.memory = job.resources.memory;
    pipeline_.emplace(PipelineOptions{steps.size(), loader_.depth, loader_.depth},
                      std::bind_front(&SplitParallel::Sample, this),
                      std::bind_front(&SplitParallel::Load, this));
  }

  // The stages may be waiting for ranks that will not come.
  ~SplitParallel() override {
    if (!pipeline_) return;
    sampling_lanes_.Abandon();
    loading_lanes_.Abandon();
  }

  StepWork Step(std::span<const float> weights, StepOutput output) override {
    const Event asked = stream_.Record();
    const auto batch = std::make_shared<const Batch>(pipeline_->Next());
    ++taken_;
    if (device_) device_->BeginUse(*batch);
    StepWork work = runner_.Train({batch, batch->pass.get()}, batch->dropout_key, weights, output);
    if (device_) device_->EndUse(*batch);
    work.batch_wait.begin = asked;
    work.sample_seconds = batch->sample_seconds;
    work.gather_seconds = batch->gather_seconds;
    work.stages = pipeline_->times();
    work.queue_depth = loader_.depth;
    work.traffic = work.traffic + TrafficOf(*batch) + TrafficOf(*batch->pass);
    return work;
  }

  // After an early stop, some rank may have begun any batch that the queues have room for. So all
  // ranks finish those, and begin no other.
  void Finish() override {
    end_ = std::min(steps_.size(), taken_ + 2 * loader_.depth);
    for (; taken_ < end_; ++taken_) {
      const Batch unused = pipeline_->Next();
      if (device_) device_->BeginUse(unused);
      if (device_) device_->EndUse(unused);
    }
    pipeline_.reset();
  }

 private:
  Batch Sample(int64_t step) {
    if (step >= end_) return {};
    const Stopwatch watch;
    const BatchPlan::Step plan = plan_.At(steps_.begin + step);
    Seeds seeds = training_.Take(plan);
    Batch batch{.dropout_key = plan.dropout_key};
    batch.pass = sampler_.Sample(sampling_lanes_.For(step), seeds.nodes,
                                 {plan.sampling_key, plan.epoch_key, seeds.hidden});
    if (seeds.count > 0) batch.pass->examples.push_back(BatchOf(seeds, {}));
    batch.pass->step = step;
    batch.sample_seconds = watch.seconds();
    return batch;
  }

  void Load(Batch& batch) const {
    if (!batch.pass) return;
    const Stopwatch watch;
    loader_.Load(loading_lanes_.For(batch.pass->step), batch);
    batch.gather_seconds = watch.seconds();
  }

  bool OnAnyRank(bool here) const {
    return std::ranges::max(GatherValues<char>(job_.comm, here)) != 0;
  }

  // A collective. A rank loads only its own nodes, so no two caches overlap, and none is shared.
  void FillCache(const TrainOptions& options) {
    const bool on_device = loader_.ExchangesLater();
    const auto remote = [&](const NodeId node) { return !job_.graph.IsMapped(node); };
    const Array<NodeId> own = owners_.NodesOf(job_.comm.rank());
    const bool wanted = on_device ? options.device_cache != 0
                                  : options.cache != 0 && std::ranges::any_of(own, remote);
    if (!OnAnyRank(wanted)) return;

    const std::shared_ptr<PassPlan> first = Sample(0).pass;
    first->exchanges_inputs = on_device;
    const Footprint step = FootprintOf(loader_.model, *first);
    CacheOptions cache{.steps = steps_.size(),
                       .sharers = {job_.comm.rank()},
                       .inputs_per_step = std::max(first->input_nodes.size(), kLeastInputs),
                       .memory = job_.resources.memory,
                       .mapped_too = on_device,
                       .together = true};
    const StepInputs inputs = [&](int64_t at) { return std::move(Sample(at).pass->input_nodes); };
    if (!on_device) {
      if (wanted) cache.rows = HostCacheRows(job_, options, step.OnHost(loader_.depth));
      job_.graph.set_cache(CacheHotRows(job_.comm, job_.graph, inputs, cache));
      job_.resources.memory -= job_.graph.cache().own_bytes();
      return;
    }
    // A quarter of what the steps leave stays free for their misses, and for larger batches.
    const int64_t spare = std::max<int64_t>(0, device_->memory - step.OnDevice(loader_.depth));
    const int64_t bytes =
        std::min(options.device_cache.value_or(spare / 4 * 3), own.size() * CachedRowBytes(job_));
    RequireDeviceCacheFits(bytes, device_->memory);
    cache.rows = bytes / CachedRowBytes(job_);
    const bool all_fit = cache.rows == own.size();
    const std::vector<NodeId> hot = OnAnyRank(!all_fit)
                                        ? ChooseHotRows(job_.comm, job_.graph, inputs, cache)
                                        : std::vector<NodeId>();
    device_->cache = DeviceCache(stream_, job_.graph, all_fit ? own.span() : std::span(hot));
    device_->memory -= device_->cache.own_bytes();
    LogInfo("the device cache has {} of the {} that rank 0 owns",
            FormatCount(device_->cache.size()), FormatCount(own.size(), "row"));
  }

  Job& job_;
  Stream& stream_;
  Range steps_;
  Owners owners_;
  std::optional<Labelled> moved_;
  const Examples& training_;
  BatchPlan plan_;
  std::unique_ptr<Sampler> draws_;
  SplitSampler sampler_;
  std::unique_ptr<DeviceFeed> device_;
  SplitLoader loader_;
  Lanes sampling_lanes_;
  Lanes loading_lanes_;
  PassRunner runner_;
  int64_t taken_ = 0;  // This and the next count from the first of `steps_`.
  std::atomic<int64_t> end_ = INT64_MAX;
  std::optional<Pipeline> pipeline_;
};

}  // namespace

std::unique_ptr<Strategy> MakeSplitParallel(Job& job, const Model& model, const Examples& training,
                                            const TrainOptions& options, Range steps) {
  return std::make_unique<SplitParallel>(job, model, training, options, steps);
}

}  // namespace mqgnn
