#include "trainer/commands/training_checks.h"

#include "trainer/model/task.h"
#include "trainer/parallel/racom/racom.h"

namespace mqgnn {
namespace {

constexpr int64_t kSomeRows = 2000;  // Bytes of a cache that holds a seventh of the graph.

struct Variant {
  const char* name;
  void (*adjust)(TrainOptions&);
  double tolerance = kLossTolerance;
};

constexpr std::array<Variant, 14> kVariants = {{
    {"GraphSAGE, all on the GPU", [](TrainOptions&) {}},
    {"GCN, sampled on the CPU, no cache",
     [](TrainOptions& train) {
       train.model.name = "gcn";
       train.loading.sample_on = SampleOn::kHost;
       train.loading.device_cache = 0;
       train.sync.staleness = 0;
     }},
    {"GCN, sampled on the GPU, hot rows cached",
     [](TrainOptions& train) {
       train.model.name = "gcn";
       train.loading.device_cache = kSomeRows;
     }},
    {"GraphSAGE, sampled on the CPU, hot rows cached",
     [](TrainOptions& train) {
       train.loading.sample_on = SampleOn::kHost;
       train.loading.device_cache = kSomeRows;
     }},
    {"GAT, with clipping",
     [](TrainOptions& train) {
       train.model.name = "gat";
       train.update.clip = 0.1;
     }},
    {"GATv2 under GNS, with only its rows cached",
     [](TrainOptions& train) {
       train.model.name = "gatv2";
       train.sampling.sampler = "gns";
       train.sampling.gns_share = 0.2;
       train.loading.device_cache = 0;
     }},
    {"the transformer, with residuals and layer normalisation",
     [](TrainOptions& train) {
       train.model.name = "transformer";
       train.model.residual = train.model.layer_norm = true;
     }},
    {"GraphSAGE with the maximum", [](TrainOptions& train) { train.model.name = "sage-max"; }},
    {"split parallel, hot rows cached",
     [](TrainOptions& train) {
       train.strategy.kind = StrategyOptions::Kind::kSplit;
       train.loading.device_cache = kSomeRows;
     }},
    {"a full batch of GCN",
     [](TrainOptions& train) {
       train.strategy.kind = StrategyOptions::Kind::kFull;
       train.model.name = "gcn";
       train.strategy.pieces = 3;
     }},
    {"a full batch of GAT",
     [](TrainOptions& train) {
       train.strategy.kind = StrategyOptions::Kind::kFull;
       train.model.name = "gat";
       train.strategy.pieces = 2;
     }},
    // A value near 0 may round to the other sign.
    {"binary GCN",
     [](TrainOptions& train) {
       train.model.name = "gcn";
       train.model.binary = true;
     },
     1e-2},
    {"tf32", [](TrainOptions& train) { train.model.precision = ModelOptions::Factors::kTf32; },
     1e-2},
    {"bf16", [](TrainOptions& train) { train.model.precision = ModelOptions::Factors::kBfloat16; },
     1e-2},
}};

}  // namespace

void CompareWithCpu(Communicator& comm, const Resources& resources, const MemoryGraph& graph,
                    const TrainOptions& options, double tolerance) {
  Resources on_cpu = resources;
  on_cpu.gpu = nullptr;
  const BriefRun expected = TrainBriefly(comm, on_cpu, graph.Open(), options);
  const BriefRun found = TrainBriefly(comm, resources, graph.Open(), options);
  const BriefRun again = TrainBriefly(comm, resources, graph.Open(), options);
  RequireClose("the losses", found.losses, expected.losses, tolerance);
  RequireEqual("the losses of a second run", again.losses, found.losses);
}

BriefRun TrainBriefly(Communicator& comm, const Resources& resources, DistGraph graph,
                      const TrainOptions& options,
                      const std::function<void(const StepWork&)>& after_step) {
  const std::vector<int> homes(graph.info().parts.size());
  Job job{comm, resources, std::move(graph), homes};
  const Task task(job, options.ForTask());
  const Model model(task.spec(), task.calibration());
  const std::unique_ptr<Strategy> strategy = MakeStrategy({job,
                                                           model,
                                                           task.training(),
                                                           options.strategy,
                                                           options.sampling,
                                                           options.loading,
                                                           options.model.mode(),
                                                           {0, options.run.steps}});
  BriefRun run;
  const GradientDescent adam(options.update);
  Racom racom(job.gradients(), adam, model.spec().InitialWeights({1}),
              {.staleness = options.sync.staleness.value_or(1), .lockstep_start = 2},
              [&](int64_t, float loss) { run.losses.push_back(loss); });
  for (int64_t step = 0; step < options.run.steps; ++step) {
    const StepWork work =
        strategy->Step(racom.ScratchWeights(), {racom.GradientBuffer(), racom.LossBuffer()});
    racom.Submit(work.own_share);
    run.traffic = run.traffic + work.traffic;
    run.queue_depth = work.queue_depth;
    if (after_step) after_step(work);
  }
  racom.Drain();
  strategy->Finish();
  if (racom.repairs() > 0) throw Mismatch("the ranks' weights differed");
  return run;
}

TrainOptions BriefOptions() {
  return {.model = {.hidden = 12},
          .sampling = {.fanout = {4, 3, 3}, .batch_size = 24},
          .update = {.learning_rate = 0.02, .weight_decay = 0.0005},
          .run = {.steps = 10}};
}

Checks TrainingChecks(Communicator& comm, const Resources& resources) {
  Checks checks;
  for (const Variant& variant : kVariants) {
    checks.push_back({Format("training: {}", variant.name), [&] {
                        TrainOptions options = BriefOptions();
                        variant.adjust(options);
                        CompareWithCpu(comm, resources, MemoryGraph({}), options,
                                       variant.tolerance);
                      }});
  }
  return checks;
}

}  // namespace mqgnn
