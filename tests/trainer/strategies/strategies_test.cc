#include <numeric>

#include "common/base/log.h"
#include "common/comm/thread_communicator.h"
#include "tests/support/gpus.h"
#include "tests/support/test_graph.h"
#include "trainer/doctor/memory_graph.h"
#include "trainer/doctor/training_checks.h"

namespace mqgnn {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class Strategies : public testing::Test {
 protected:
  Strategies() {
    SetLogLevel(LogLevel::kError);
    options_.staleness = 0;
    options_.steps = 4;
  }

  static BriefRun Run(Communicator& comm, const TrainOptions& options, const char* device) {
    const Resources resources = ShareHost(comm, {.device = device, .threads = 1});
    BriefRun run = TrainBriefly(comm, resources, MakeMemoryGraph({.nodes = 120}), options);
    if (resources.gpu) resources.gpu->comm->Finish();
    return run;
  }

  // On four ranks, against the same examples and neighbours under data parallelism on one. Returns
  // the traffic of all ranks.
  Traffic ExpectTheLossesOfOneRank(const char* strategy, const char* device = "cpu") const {
    TrainOptions alone = options_;
    TrainOptions shared = options_;
    shared.strategy = strategy;
    if (shared.full_batch()) {
      alone.batch_size = INT32_MAX;
      std::ranges::fill(alone.fanout, kAllNeighbors);
      shared.pieces = 3;
    }
    const BriefRun expected = Run(*MakeThreadCommunicators(1)[0], alone, "cpu");
    std::vector<Traffic> traffic(4);
    RunOnRanks([&](Communicator& comm) {
      const BriefRun found = Run(comm, shared, device);
      EXPECT_THAT(found.losses, Pointwise(FloatNear(1e-4), expected.losses))
          << strategy << " of " << shared.model;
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
    options_.model = kind.name;
    for (const bool wrapped : {false, true}) {
      options_.residual = options_.layer_norm = wrapped;
      ExpectTheLossesOfOneRank("split");
      ExpectTheLossesOfOneRank("full");
    }
  }
}

TEST_F(Strategies, OneLayerAndAHiddenWidthBelowTheClassesWorkToo) {
  options_.hidden = 2;
  ExpectTheLossesOfOneRank("full");
  options_.fanout = {3};
  ExpectTheLossesOfOneRank("split");
  ExpectTheLossesOfOneRank("full");
}

TEST_F(Strategies, SplitDrawsWhatEachNodeWiseSamplerDraws) {
  options_.gns_share = 0.2;
  for (const char* sampler : {"gns", "labor"}) {
    options_.sampler = sampler;
    ExpectTheLossesOfOneRank("split");
  }
}

TEST_F(Strategies, SplitWithLayersThatHoldEveryCandidateIsExact) {
  options_.model = "gcn";
  options_.sampler = "ladies";
  options_.debias = true;
  options_.fanout = {kAllNeighbors, kAllNeighbors};
  ExpectTheLossesOfOneRank("split");
}

TEST_F(Strategies, GpusGiveThemOverNcclAndThroughTheHost) {
  for (const int gpus : {4, 3}) {
    const emulation::Scope scope({.gpus = gpus, .delay = kLongDelay});
    for (const char* model : {"sage", "gat"}) {
      options_.model = model;
      ExpectTheLossesOfOneRank("split", "cuda");
      ExpectTheLossesOfOneRank("full", "cuda");
    }
  }
}

TEST_F(Strategies, UnderSplitARowCrossesTheBusOnceAndNotAtAllIfItsOwnerCachesIt) {
  const Traffic all = ExpectTheLossesOfOneRank("split", "cuda");
  EXPECT_EQ(all.device_hits, all.loaded_rows);
  EXPECT_EQ(all.bus_bytes, 0);
  options_.device_cache = 300;
  const Traffic some = ExpectTheLossesOfOneRank("split", "cuda");
  EXPECT_GT(some.device_hits, 0);
  EXPECT_GT(some.bus_bytes, 0);
  EXPECT_EQ(some.bus_bytes,
            (some.loaded_rows - some.device_hits) * 4 * MemoryGraphShape().features);
}

}  // namespace
}  // namespace mqgnn
