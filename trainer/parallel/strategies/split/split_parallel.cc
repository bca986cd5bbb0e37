#include "trainer/data/caches/caches.h"
#include "trainer/data/queues/pipeline.h"
#include "trainer/model/drawing.h"
#include "trainer/parallel/strategies/split/split_loader.h"
#include "trainer/parallel/strategies/step_runner.h"
#include "trainer/parallel/strategies/strategy.h"

namespace mqgnn {
namespace {

// A batch is prepared with about twice as many exchanges as it is computed with, and mostly waits.
constexpr int64_t kUsualDepth = 4;

// A collective. The ranks prepare each batch together, so their queues are equally deep.
int64_t AgreeOnDepth(Communicator& comm, const LoadingOptions& options) {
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
  SplitParallel(const StrategySetup& setup, Job& job, const Model& model)
      : job_(job),
        stream_(job.gradients().stream()),
        steps_(setup.steps),
        owners_(ShareParts(job.graph.info(), job.homes, job.comm.size()), job.comm.size()),
        moved_(model.spec().head == Head::kNone
                   ? std::optional(MoveToOwners(job.comm, owners_, setup.training))
                   : std::nullopt),
        training_(moved_ ? *moved_ : setup.training),
        plan_(training_.items(), setup.sampling.seed, setup.sampling.reuse_epochs),
        draws_(SamplerFor(job, model, setup.sampling)),
        device_(stream_.on_gpu() ? std::make_unique<DeviceFeed>(stream_) : nullptr),
        rows_(job.graph, model.input_plan(),
              {setup.loading.wire, CachingDevice(model), owners_.IdsOf(job.comm.rank())}),
        loader_{.graph = job.graph,
                .owners = owners_,
                .sampler = *draws_,
                .rows = rows_,
                .model = model,
                .depth = AgreeOnDepth(job.comm, setup.loading),
                .device = device_.get()},
        sampling_lanes_(job.comm, loader_.depth),
        loading_lanes_(job.comm, loader_.depth),
        runner_(model, job.gradients(), setup.mode) {
    if (device_) device_->memory = job.device_memory.left();
    FillCaches(model, setup.loading);
    loader_.memory = job.memory.left();
    pipeline_.emplace(PipelineOptions{steps_.size(), loader_.depth, loader_.depth},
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
    const SplitBatch batch = pipeline_->Next();
    ++taken_;
    if (device_) device_->BeginUse(batch.shipment);
    StepWork work = runner_.Train(batch.plan, batch.dropout_key, weights, output);
    if (device_) device_->EndUse(batch.shipment);
    if (device_) job_.resources.gpu->KeepForSteps(batch.shipment.size.OnDevice(loader_.depth));
    work.batch_wait.begin = asked;
    work.stages = pipeline_->times();
    work.queue_depth = loader_.depth;
    work.traffic = work.traffic + batch.plan->traffic;
    return work;
  }

  const DeviceFeed* device() const override { return device_.get(); }

  // After an early stop, some rank may have begun any batch that the queues have room for. So all
  // ranks finish those, and begin no other.
  void Finish() override {
    end_ = std::min(steps_.size(), taken_ + 2 * loader_.depth);
    for (; taken_ < end_; ++taken_) {
      const SplitBatch unused = pipeline_->Next();
      if (device_) device_->BeginUse(unused.shipment);
      if (device_) device_->EndUse(unused.shipment);
    }
    pipeline_.reset();
  }

 private:
  SplitBatch Sample(int64_t step) {
    if (step >= end_) return {};
    const BatchPlan::Step plan = plan_.At(steps_.begin + step);
    Seeds seeds = training_.Take(plan);
    SplitBatch batch{.step = step,
                     .dropout_key = plan.dropout_key,
                     .favourites = draws_->Favourites(plan.epoch_key),
                     .plan = loader_.Sample(sampling_lanes_.For(step), seeds.nodes,
                                            {plan.sampling_key, plan.epoch_key, seeds.hidden})};
    if (seeds.count > 0) batch.plan->examples.push_back(Targets::TakeFrom(seeds));
    return batch;
  }

  void Load(SplitBatch& batch) const {
    if (batch.plan) loader_.Load(loading_lanes_.For(batch.step), batch);
  }

  // Null where rows go by the host.
  DeviceFeed* CachingDevice(const Model& model) const {
    return SplitLoader::ExchangesLater(model, device_.get()) ? device_.get() : nullptr;
  }

  // A collective.
  void FillCaches(const Model& model, const LoadingOptions& options) {
    const auto measure = [&] {
      const std::shared_ptr<StepPlan> first = Sample(0).plan;
      first->exchanges_inputs = SplitLoader::ExchangesLater(model, device_.get());
      return StepSize{first->input_nodes.size(), FootprintOf(model, *first, stream_.on_gpu())};
    };
    const Rehearsal rehearsal{
        .steps = steps_.size(),
        .inputs = [&](int64_t step) { return std::move(Sample(step).plan->input_nodes); },
        .measure = measure,
        .depth = loader_.depth,
        .own = owners_.IdsOf(job_.comm.rank())};
    DeviceFeed* device = CachingDevice(model);
    if (device != nullptr) FillDevice(job_, options, rehearsal, {}, *device);
    if (device_) device_->memory = job_.device_memory.left();
    job_.graph.set_cache(MakeHostCache(job_, options, rehearsal, device));
  }

  Job& job_;
  Stream& stream_;
  Range steps_;
  Owners owners_;
  std::optional<Labelled> moved_;
  const Examples& training_;
  BatchPlan plan_;
  std::unique_ptr<Sampler> draws_;
  std::unique_ptr<DeviceFeed> device_;
  RowSource rows_;
  SplitLoader loader_;
  Lanes sampling_lanes_;
  Lanes loading_lanes_;
  StepRunner runner_;
  int64_t taken_ = 0;  // This and the next count from the first of `steps_`.
  std::atomic<int64_t> end_ = INT64_MAX;
  std::optional<PipelineOf<SplitBatch>> pipeline_;
};

}  // namespace

std::unique_ptr<Strategy> MakeSplitParallel(const StrategySetup& setup) {
  return std::make_unique<SplitParallel>(setup, setup.job, setup.model);
}

}  // namespace mqgnn
