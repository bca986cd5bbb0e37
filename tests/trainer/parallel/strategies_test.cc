#include <numeric>

#include "common/base/log.h"
#include "tests/support/gpus.h"
#include "tests/support/test_graph.h"
#include "tests/support/thread_communicator.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/commands/training_checks.h"

namespace mqgnn {
namespace {

using testing::FloatNear;
using testing::Pointwise;

using enum JobOptions::Processor;
using enum StrategyOptions::Kind;

class Strategies : public testing::Test {
 protected:
  Strategies() {
    SetLogLevel(LogLevel::kError);
    options_.sync.staleness = 0;
    options_.run.steps = 4;
  }

  static BriefRun Run(Communicator& comm, const TrainOptions& options,
                      JobOptions::Processor device) {
    const Resources resources = ShareHost(comm, {.device = device, .threads = 1});
    BriefRun run = TrainBriefly(comm, resources, MakeMemoryGraph({.nodes = 120}), options);
    if (resources.gpu) resources.gpu->comm->Finish();
    return run;
  }

  // On four ranks, against the same examples and neighbours under data parallelism on one. Returns
  // the traffic of all ranks.
  Traffic ExpectTheLossesOfOneRank(StrategyOptions::Kind strategy,
                                   JobOptions::Processor device = kCpu) const {
    TrainOptions alone = options_;
    TrainOptions shared = options_;
    shared.strategy.kind = strategy;
    if (shared.strategy.full_batch()) {
      alone.sampling.batch_size = INT32_MAX;
      std::ranges::fill(alone.sampling.fanout, kAllNeighbors);
      shared.strategy.pieces = 3;
    }
    const BriefRun expected = Run(*MakeThreadCommunicators(1)[0], alone, kCpu);
    std::vector<Traffic> traffic(4);
    RunOnRanks([&](Communicator& comm) {
      const BriefRun found = Run(comm, shared, device);
      EXPECT_THAT(found.losses, Pointwise(FloatNear(1e-4), expected.losses))
          << Index(strategy) << " of " << shared.model.name;
      traffic[comm.rank()] = found.traffic;
    });
    return std::reduce(traffic.begin(), traffic.end());
  }

  emulation::Scope scope_{{.gpus = 4, .delay = kLongDelay}};
  TrainOptions options_ = BriefOptions();
};

TEST_F(Strategies, EveryModelGivesTheLossesOfOneRank) {
  for (const ModelKind& kind : ModelKinds()) {
    if (kind.relational) continue;
    options_.model.name = kind.name;
    for (const bool wrapped : {false, true}) {
      options_.model.residual = options_.model.layer_norm = wrapped;
      ExpectTheLossesOfOneRank(kSplit);
      ExpectTheLossesOfOneRank(kFull);
    }
  }
}

TEST_F(Strategies, OneLayerAndAHiddenWidthBelowTheClassesWorkToo) {
  options_.model.hidden = 2;
  ExpectTheLossesOfOneRank(kFull);
  options_.sampling.fanout = {3};
  ExpectTheLossesOfOneRank(kSplit);
  ExpectTheLossesOfOneRank(kFull);
}

TEST_F(Strategies, SplitDrawsWhatEachNodeWiseSamplerDraws) {
  options_.sampling.gns_share = 0.2;
  for (const char* sampler : {"gns", "labor"}) {
    options_.sampling.sampler = sampler;
    ExpectTheLossesOfOneRank(kSplit);
  }
}

TEST_F(Strategies, SplitWithLayersThatHoldEveryCandidateIsExact) {
  options_.model.name = "gcn";
  options_.sampling.sampler = "ladies";
  options_.sampling.debias = true;
  options_.sampling.fanout = {kAllNeighbors, kAllNeighbors};
  ExpectTheLossesOfOneRank(kSplit);
}

TEST_F(Strategies, GpusGiveThemOverNcclAndThroughTheHost) {
  for (const int gpus : {4, 3}) {
    const emulation::Scope scope({.gpus = gpus, .delay = kLongDelay});
    for (const char* model : {"sage", "gat"}) {
      options_.model.name = model;
      ExpectTheLossesOfOneRank(kSplit, kCuda);
      ExpectTheLossesOfOneRank(kFull, kCuda);
    }
  }
}

TEST_F(Strategies, UnderSplitARowCrossesTheBusOnceAndNotAtAllIfItsOwnerCachesIt) {
  const Traffic all = ExpectTheLossesOfOneRank(kSplit, kCuda);
  EXPECT_EQ(all.device_hits, all.loaded_rows);
  EXPECT_EQ(all.bus_bytes, 0);
  options_.loading.device_cache = 300;
  const Traffic some = ExpectTheLossesOfOneRank(kSplit, kCuda);
  EXPECT_GT(some.device_hits, 0);
  EXPECT_GT(some.bus_bytes, 0);
  EXPECT_EQ(some.bus_bytes,
            (some.loaded_rows - some.device_hits) * 4 * MemoryGraphShape().features);
}

}  // namespace
}  // namespace mqgnn
