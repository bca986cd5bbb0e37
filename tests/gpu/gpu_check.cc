// What `scripts/gpu-check` runs: the doctor's checks on one GPU, and then timings. It writes those,
// and the batch that was timed, into a folder for benchmarks/peers/gpu_peers.py.

#include <filesystem>
#include <fstream>

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/comm/nccl_communicator.h"
#include "common/comm/staged_communicator.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/commands/checks/check.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/commands/training_checks.h"
#include "trainer/data/device_feed.h"
#include "trainer/model/runner/runtime.h"

namespace mqgnn {
namespace {

using Folder = std::filesystem::path;

constexpr int64_t kLeastTimedNodes = 10'000;  // A smaller graph only tries this program out.
constexpr std::array kModels = {"sage", "gcn", "gin", "sage-max", "gat", "gatv2", "transformer"};

// Goes on after a failure, so that one hides no other.
class Tally {
 public:
  void Try(const std::string& name, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      PrintLine(Format("FAILED  {}: {}", name, error.what()));
      ++failed_;
    }
  }

  void Run(const Checks& checks) {
    for (const Check& check : checks) {
      Try(check.name, [&] {
        check.run();
        PrintLine(Format("ok      {}", check.name));
      });
    }
  }

  int failed() const { return failed_; }

 private:
  int failed_ = 0;
};

// Steps whose kernels have thousands of blocks, and whose transposes have hubs.
Checks LargeChecks(Communicator& comm, const Resources& resources, int64_t nodes) {
  const auto graph = MemoryGraph({.nodes = nodes, .mean_degree = 20, .features = 16, .classes = 5});
  Checks checks;
  for (const char* model : kModels) {
    const TrainOptions options{.model = {.name = model, .hidden = 32},
                               .sampling = {.fanout = {10, 10}, .batch_size = CeilDiv(nodes, 200)},
                               .run = {.steps = 3}};
    checks.push_back({Format("training: {} on {}", model, FormatCount(nodes, "node")),
                      [&, graph, options] { CompareWithCpu(comm, resources, graph, options); }});
  }
  return checks;
}

void RunChecks(Communicator& comm, const Resources& resources, int64_t nodes, Tally& tally) {
  Stream& stream = *resources.gpu->stream;
  tally.Run(GpuKernelChecks(stream));
  tally.Run(CollectiveChecks(*MakeStagedCommunicator(comm, stream), "staged"));
  tally.Run(TrainingChecks(comm, resources));
  tally.Run(LargeChecks(comm, resources, std::min<int64_t>(nodes, 100'000)));
  tally.Run(EmbeddingChecks(stream));
  tally.Try("NCCL", [&] {
    const auto nccl = MakeNcclCommunicator(comm, stream, Seconds(60));
    tally.Run(CollectiveChecks(*nccl, "NCCL"));
    nccl->Finish();
  });
}

// Models on a graph with the widths and the mean degree of ogbn-products.
class Timings {
 public:
  Timings(Communicator& comm, const Resources& resources, Folder folder, int64_t nodes)
      : comm_(comm),
        resources_(resources),
        stream_(*resources.gpu->stream),
        folder_(std::move(folder)),
        repeats_(nodes >= kLeastTimedNodes ? 100 : 1),
        shape_{.nodes = nodes, .mean_degree = 50, .features = 100, .classes = 47},
        options_{.model = {.hidden = 256},
                 .sampling = {.fanout = {15, 10, 5},
                              .batch_size = std::clamp<int64_t>(nodes / 100, 1, 1024)},
                 .run = {.steps = 2 * repeats_}},
        made_(shape_),
        graph_(made_.Open()),
        results_(folder_ / "timings.tsv") {}

  void TimeKernels() {
    std::vector<NodeId> seeds(options_.sampling.batch_size);
    for (int64_t i = 0; i < std::ssize(seeds); ++i) seeds[i] = NodeId{shape_.nodes - 1 - i};
    SaveBatch(NeighborSampler(graph_, {.fanouts = options_.sampling.fanout})
                  .Sample(seeds, {.step = {1}}));
    const Model model({"sage", 3, shape_.features, options_.model.hidden, shape_.classes});
    const DeviceCache cache(stream_, graph_);
    const DeviceSampler sampler(stream_, graph_, {options_.sampling.fanout});
    BatchBuffer buffer(stream_);
    std::vector<Block> blocks;
    std::vector<LayerEdges> plans;
    Time("sampling", [&] {
      stream_.Finish();
      buffer.Reset();
      blocks = sampler.Sample(buffer, seeds, {.step = {1}});
      plans = PlanAggregations(buffer.gpu(), blocks, model.shapes());
    });

    const Array<const float*> addresses =
        RowAddresses(buffer.gpu(), blocks[0].nodes, *cache.table());
    const RowsView features{.addresses = addresses.data(), .width = shape_.features};
    const int64_t rows = blocks[0].num_destinations();
    const int64_t hidden = options_.model.hidden;
    float* sums = buffer.gpu().Take<float>(2 * rows * shape_.features).data();
    float* output = buffer.gpu().Take<float>(rows * hidden).data();
    const Array<float> above =
        Upload<float>(stream_, NoiseValues(plans[1].forward.rows() * hidden, 1));
    TimeKernel("gathering product",
               [&](Gpu& gpu) { SparseProduct(gpu, plans[0].forward, features, sums); });
    TimeKernel("transposed product", [&](Gpu& gpu) {
      SparseProduct(gpu, plans[1].backward, {.data = above.data(), .width = hidden}, output);
    });
  }

  // The second half of a run, with sampling.
  void TimeStep(const std::string& name, const std::function<void(TrainOptions&)>& adjust) {
    TrainOptions options = options_;
    adjust(options);
    std::vector<Event> ends;
    TrainBriefly(comm_, resources_, made_.Open(), options,
                 [&](const StepWork&) { ends.push_back(stream_.Record()); });
    Report(name, {ends[repeats_ - 1], ends.back()});
  }

 private:
  void Report(const std::string& name, const Interval& taken) {
    const double milliseconds = 1000 * taken.seconds() / static_cast<double>(repeats_);
    PrintLine(Format("{:9.3f} ms  {}", milliseconds, name));
    results_ << name << '\t' << milliseconds << '\n' << std::flush;
  }

  void Time(const std::string& name, const std::function<void()>& work) {
    for (int warm_up = 0; warm_up < 2; ++warm_up) work();
    const Event begin = stream_.Record();
    for (int64_t i = 0; i < repeats_; ++i) work();
    const Event end = stream_.Record();
    end->Await();
    Report(name, {begin, end});
  }

  void TimeKernel(const std::string& name, const std::function<void(Gpu&)>& kernel) {
    ArenaGpu scratch(stream_);
    Time(name, [&] {
      scratch.arena().Reset();  // Safe without a wait: one stream makes every use of it.
      kernel(scratch);
    });
  }

  void SaveBatch(const std::vector<Block>& blocks) const {
    const auto save = [&](const std::string& name, const auto& values) {
      std::ofstream(folder_ / name, std::ios::binary)
          .write(reinterpret_cast<const char*>(values.data()), values.bytes());
    };
    save("nodes.i64", blocks[0].nodes);
    for (size_t layer = 0; layer < blocks.size(); ++layer) {
      save(Format("offsets-{}.i64", layer), blocks[layer].offsets);
      save(Format("sources-{}.i32", layer), blocks[layer].sources);
    }
    std::ofstream(folder_ / "shape.txt") << Format("{} {} {} {}\n", shape_.nodes, shape_.features,
                                                   options_.model.hidden, shape_.classes);
  }

  Communicator& comm_;
  const Resources& resources_;
  Stream& stream_;
  Folder folder_;
  int64_t repeats_;
  MemoryGraphShape shape_;
  TrainOptions options_;
  MemoryGraph made_;
  DistGraph graph_;
  std::ofstream results_;
};

int Run(const Arguments& words) {
  if (words.size() != 2) throw InputError("usage: gpu_check FOLDER NODES");
  SetLogLevel(LogLevel::kWarning);
  const std::unique_ptr<Communicator> comm = MakeLoneCommunicator();
  const Resources resources = ShareHost(*comm, {.device = JobOptions::Processor::kCuda});
  ConfigureCompute(resources.threads);
  PrintLine(Format("{}; CUDA {}; NCCL {}; LibTorch {}; {} threads", resources.gpu->info.name,
                   CudaVersions(), NcclVersion(), TorchVersion(), resources.threads));
  const int64_t nodes = std::stoll(words[1]);
  Tally tally;
  RunChecks(*comm, resources, nodes, tally);

  std::filesystem::create_directories(words[0]);
  Timings timings(*comm, resources, words[0], nodes);
  tally.Try("the kernels' timings", [&] { timings.TimeKernels(); });
  const auto time = [&](const std::string& name, const std::function<void(TrainOptions&)>& adjust) {
    tally.Try(name, [&] { timings.TimeStep(name, adjust); });
  };
  using enum ModelOptions::Factors;
  for (const char* model :
       std::span(kModels).first(nodes >= kLeastTimedNodes ? kModels.size() : 1)) {
    for (const auto& [name, precision] : {std::pair{"fp32", kFloat32}, {"tf32", kTf32}}) {
      time(Format("{}, {}", model, name), [&](TrainOptions& train) {
        train.model.name = model;
        train.model.precision = precision;
      });
    }
  }
  time("sage, bf16", [](TrainOptions& train) { train.model.precision = kBfloat16; });
  time("sage, sampled on the CPU",
       [](TrainOptions& train) { train.loading.sample_on = SampleOn::kHost; });
  time("sage, a fifth of the rows cached",
       [&](TrainOptions& train) { train.loading.device_cache = nodes / 5 * 400; });
  if (tally.failed() > 0) throw Error("{} failed", FormatCount(tally.failed(), "check"));
  return 0;
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::Run); }
