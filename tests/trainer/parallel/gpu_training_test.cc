#include "common/base/log.h"
#include "tests/support/gpus.h"
#include "tests/support/test_graph.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/commands/training_checks.h"
#include "trainer/model/runner/runtime.h"
#include "trainer/run/step_meter.h"

namespace mqgnn {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class GpuTraining : public testing::Test {
 protected:
  GpuTraining() { SetLogLevel(LogLevel::kError); }

  // On four ranks, against the CPU. Returns each rank's traffic on the GPU.
  static std::vector<Traffic> ExpectTheCpusLosses(const TrainOptions& options,
                                                  const std::string& collectives) {
    std::vector<Traffic> traffic(4);
    RunOnRanks([&](Communicator& comm) {
      const Resources gpu = ShareHost(comm, {.device = JobOptions::Processor::kCuda});
      EXPECT_EQ(gpu.gpu->collectives, collectives);
      const BriefRun found = TrainBriefly(comm, gpu, MakeMemoryGraph({}), options);
      gpu.gpu->comm->Finish();
      const BriefRun expected =
          TrainBriefly(comm, ShareHost(comm, {.device = JobOptions::Processor::kCpu}),
                       MakeMemoryGraph({}), options);
      EXPECT_THAT(found.losses, Pointwise(FloatNear(1e-5), expected.losses));
      traffic[comm.rank()] = found.traffic;
    });
    return traffic;
  }

  emulation::Scope scope_{{.gpus = 4, .delay = kLongDelay}};
  std::unique_ptr<Communicator> alone_ = MakeLoneCommunicator();
};

TEST_F(GpuTraining, EveryVariantGivesTheLossesOfTheCpu) {
  const Resources resources = ShareHost(*alone_, {.device = JobOptions::Processor::kCuda});
  for (const Check& check : TrainingChecks(*alone_, resources))
    EXPECT_NO_THROW(check.run()) << check.name;
}

TEST_F(GpuTraining, OneLayerAndStagesInTurnWorkToo) {
  TrainOptions options = BriefOptions();
  options.sampling.fanout = {-1};
  options.loading.queue_depth = 0;
  ExpectTheCpusLosses(options, "nccl");
}

TEST_F(GpuTraining, RanksWithoutSeedsStillJoinOverNccl) {
  TrainOptions options = BriefOptions();
  options.sampling.batch_size = 2;
  ExpectTheCpusLosses(options, "nccl");
}

TEST_F(GpuTraining, RanksThatShareGpusReduceThroughTheHost) {
  const emulation::Scope scope({.gpus = 3, .delay = kLongDelay});
  ExpectTheCpusLosses(BriefOptions(), "mpi");
}

TEST_F(GpuTraining, AShardedCacheHasMoreHitsThanSeparateOnes) {
  TrainOptions options = BriefOptions();
  options.loading.device_cache = 1500;
  const Traffic sharded = ExpectTheCpusLosses(options, "nccl")[3];
  options.loading.shard_cache = false;
  const Traffic separate = ExpectTheCpusLosses(options, "nccl")[3];
  EXPECT_GT(separate.device_hits, 0);
  EXPECT_GT(sharded.device_hits, separate.device_hits);
  EXPECT_LT(sharded.bus_bytes, separate.bus_bytes);
}

// The device does nothing here unless something waits for it. So a step that is still undone when
// the next has been queued was not waited for.
TEST_F(GpuTraining, TheHostNeverWaitsForTheStepThatItQueuesNorTheOneBefore) {
  const emulation::Scope scope({.gpus = 4, .delay = Seconds(1000)});
  for (const int64_t staleness : {0, 2}) {
    RunOnRanks([&](Communicator& comm) {
      TrainOptions options = BriefOptions();
      options.sync.staleness = staleness;
      options.run.steps = 14;
      options.sampling.batch_size = 8;  // Within a buffer's first memory, whose growth would wait.
      if (staleness == 0) {             // The other run has the defaults.
        options.loading.queue_depth = 2;
        options.loading.sample_on = SampleOn::kHost;
        options.loading.device_cache = 1500;
      }
      const Resources resources = ShareHost(comm, {.device = JobOptions::Processor::kCuda});
      Event before;
      TrainBriefly(comm, resources, MakeMemoryGraph({.nodes = 100}), options,
                   [&](const StepWork& work) {
                     EXPECT_FALSE(work.compute.end->Reached());
                     EXPECT_FALSE(before && before->Reached());
                     before = work.compute.end;
                   });
      resources.gpu->comm->Finish();
    });
  }
}

TEST_F(GpuTraining, SteadyStepsAllocateNothingAndCopyOnlyPinnedMemory) {
  const emulation::Scope scope({.delay = Seconds(1000)});
  TrainOptions options = BriefOptions();
  options.run.steps = 40;
  options.loading.queue_depth = 0;  // So the number of buffers does not depend on timing.
  options.sampling.batch_size = 100;
  options.loading.device_cache = 1500;
  std::vector<emulation::Stalls> stalls;
  TrainBriefly(*alone_, ShareHost(*alone_, {.device = JobOptions::Processor::kCuda}),
               MakeMemoryGraph({}), options,
               [&](const StepWork&) { stalls.push_back(emulation::CountStalls()); });
  EXPECT_EQ(stalls[10], stalls.back());
}

TEST_F(GpuTraining, TheClocksAreComparedOnceTheGpuHasCaughtUp) {
  const emulation::Scope scope({.delay = Seconds(1000)});
  const EmulatedGpu gpu;
  const Event earlier = gpu.stream->Record();
  const StepMeter meter(1, *gpu.stream, nullptr, true);
  EXPECT_TRUE(earlier->Reached());
}

TEST_F(GpuTraining, ATensorThatViewsPageableMemoryIsRefused) {
  const EmulatedGpu gpu;
  const std::vector<float> pageable = {2};
  const Array<float> there = Upload<float>(*gpu.stream, pageable);
  Array<float> out = gpu.device->Allocate<float>(1);
  MultiplyByTranspose(*gpu.stream, {there.data(), 1, 1}, {there.data(), 1, 1}, out.data());
  EXPECT_THAT(Download<float>(*gpu.stream, out), testing::ElementsAre(4));
  MultiplyByTranspose(*gpu.stream, {there.data(), 1, 1}, {pageable.data(), 1, 1}, out.data());
  EXPECT_THAT([&] { gpu.stream->Finish(); }, FailsWith("run queued work"));
}

}  // namespace
}  // namespace mqgnn
