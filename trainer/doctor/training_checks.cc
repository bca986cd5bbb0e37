#include "trainer/doctor/training_checks.h"

#include "trainer/doctor/memory_graph.h"
#include "trainer/ops/runtime.h"
#include "trainer/racom/racom.h"
#include "trainer/strategies/strategies.h"
#include "trainer/tasks/task.h"

namespace mqgnn {
namespace {

constexpr int64_t kSomeRows = 2000;  // Bytes of a cache that holds a seventh of the graph.

struct Variant {
  const char* name;
  void (*adjust)(TrainOptions&);
  double tolerance = 2e-4;
};

constexpr std::array<Variant, 14> kVariants = {{
    {"GraphSAGE, all on the GPU", [](TrainOptions&) {}},
    {"GCN, sampled on the CPU, no cache",
     [](TrainOptions& train) {
       train.model = "gcn";
       train.sample_on = "host";
       train.device_cache = 0;
       train.staleness = 0;
     }},
    {"GCN, sampled on the GPU, hot rows cached",
     [](TrainOptions& train) {
       train.model = "gcn";
       train.device_cache = kSomeRows;
     }},
    {"the fused layer, sampled on the CPU, hot rows cached",
     [](TrainOptions& train) {
       train.gpu_product = "fused";
       train.sample_on = "host";
       train.device_cache = kSomeRows;
     }},
    {"GAT, with clipping",
     [](TrainOptions& train) {
       train.model = "gat";
       train.clip = 0.1;
     }},
    {"GATv2 under GNS, with only its rows cached",
     [](TrainOptions& train) {
       train.model = "gatv2";
       train.sampler = "gns";
       train.gns_share = 0.2;
       train.device_cache = 0;
     }},
    {"the transformer, with residuals and layer normalisation",
     [](TrainOptions& train) {
       train.model = "transformer";
       train.residual = train.layer_norm = true;
     }},
    {"GraphSAGE with the maximum", [](TrainOptions& train) { train.model = "sage-max"; }},
    {"split parallel, hot rows cached",
     [](TrainOptions& train) {
       train.strategy = "split";
       train.device_cache = kSomeRows;
     }},
    {"a full batch of GCN",
     [](TrainOptions& train) {
       train.strategy = "full";
       train.model = "gcn";
       train.pieces = 3;
     }},
    {"a full batch of GAT",
     [](TrainOptions& train) {
       train.strategy = "full";
       train.model = "gat";
       train.pieces = 2;
     }},
    // A value near 0 may round to the other sign.
    {"binary GCN",
     [](TrainOptions& train) {
       train.model = "gcn";
       train.binary = true;
     },
     1e-2},
    {"tf32", [](TrainOptions& train) { train.precision = "tf32"; }, 1e-2},
    {"bf16", [](TrainOptions& train) { train.precision = "bf16"; }, 1e-2},
}};

void CheckTraining(Communicator& comm, const Resources& resources, const Variant& variant) {
  TrainOptions options = BriefOptions();
  variant.adjust(options);
  Resources on_cpu = resources;
  on_cpu.gpu = nullptr;
  const BriefRun expected = TrainBriefly(comm, on_cpu, MakeMemoryGraph({}), options);
  const BriefRun found = TrainBriefly(comm, resources, MakeMemoryGraph({}), options);
  const BriefRun again = TrainBriefly(comm, resources, MakeMemoryGraph({}), options);
  RequireClose("the losses", found.losses, expected.losses, variant.tolerance);
  RequireEqual("the losses of a second run", again.losses, found.losses);
}

}  // namespace

BriefRun TrainBriefly(Communicator& comm, const Resources& resources, DistGraph graph,
                      const TrainOptions& options,
                      const std::function<void(const StepWork&)>& after_step) {
  const std::vector<int> homes(graph.info().parts.size());
  Job job{comm, resources, std::move(graph), homes};
  const Task task(job, options);
  const Model model(task.spec(), task.calibration());
  if (resources.gpu) AllowTf32(options.precision != "fp32");
  const std::unique_ptr<Strategy> strategy =
      MakeStrategy(job, model, task.training(), options, {0, options.steps});
  BriefRun run;
  const GradientDescent adam({.learning_rate = options.learning_rate,
                              .weight_decay = options.weight_decay,
                              .clip = options.clip});
  Racom racom(job.gradients(), adam, model.spec().InitialWeights({1}),
              {.staleness = options.staleness.value_or(1), .lockstep_start = 2},
              [&](int64_t, float loss) { run.losses.push_back(loss); });
  for (int64_t step = 0; step < options.steps; ++step) {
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
  return {.hidden = 12, .fanout = {4, 3, 3}, .batch_size = 24, .steps = 10, .learning_rate = 0.02};
}

Checks TrainingChecks(Communicator& comm, const Resources& resources) {
  Checks checks;
  for (const Variant& variant : kVariants) {
    checks.push_back(
        {Format("training: {}", variant.name), [&] { CheckTraining(comm, resources, variant); }});
  }
  return checks;
}

}  // namespace mqgnn
