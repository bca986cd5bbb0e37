#include "tests/support/gpus.h"
#include "tests/support/slow_link.h"
#include "tests/support/test_graph.h"
#include "trainer/parallel/racom/racom.h"

namespace mqgnn {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr int64_t kDeviceWeights = 301;
constexpr int kSteps = 14;

struct Outcome {
  std::vector<float> losses;
  std::vector<float> weights;
  int64_t repairs = 0;
};

// Each rank pulls the weights towards its own target, on the stream of the communicator. At
// `stray_at`, rank 1's weights are damaged.
Outcome Descend(Communicator& comm, const RacomOptions& options, int stray_at = -1) {
  Stream& stream = comm.stream();
  const auto queue = [&](const std::function<void()>& work) {
    stream.on_gpu() ? emulation::Enqueue(stream.Use(), work) : work();
  };
  Outcome outcome;
  const GradientDescent adam({0.05, 0.01});
  Racom racom(comm, adam, RandomValues(kDeviceWeights, 100 + comm.rank()), options,
              [&](int64_t step, float loss) {
                outcome.losses.push_back(loss);
                EXPECT_EQ(step, outcome.losses.size());
              });
  const float share = 1 / static_cast<float>(comm.size());
  for (int step = 0; step < kSteps; ++step) {
    if (step == stray_at && comm.rank() == 1) {
      queue([weights = const_cast<float*>(racom.state().weights.data())] { weights[7] += 1; });
    }
    queue([share, target = RandomValues(kDeviceWeights, comm.rank()),
           weights = racom.ScratchWeights(), gradient = racom.GradientBuffer(),
           loss = racom.LossBuffer()] {
      *loss = 0;
      for (int64_t i = 0; i < kDeviceWeights; ++i) {
        gradient[i] = share * (weights[i] - target[i]);
        *loss += gradient[i] * gradient[i];
      }
    });
    racom.Submit(share);
  }
  racom.Drain();
  outcome.weights = Download<float>(stream, racom.state().weights);
  outcome.repairs = racom.repairs();
  return outcome;
}

class RacomOnGpus : public testing::TestWithParam<Collectives> {
 protected:
  static void ExpectTheHostsOutcome(const RacomOptions& options, int stray_at, int64_t repairs) {
    std::array<Outcome, 8> expected;
    RunOnRanks(
        [&](Communicator& host) { expected[host.rank()] = Descend(host, options, stray_at); });
    RunOnGpus(GetParam(), [&](Communicator& comm) {
      const Outcome found = Descend(comm, options, stray_at);
      EXPECT_EQ(found.losses.size(), kSteps);
      EXPECT_THAT(found.losses, Pointwise(FloatNear(1e-3), expected[comm.rank()].losses));
      EXPECT_THAT(found.weights, Pointwise(FloatNear(1e-4), expected[comm.rank()].weights));
      EXPECT_EQ(found.repairs, repairs);
    });
  }
};

TEST_P(RacomOnGpus, GivesTheLossesAndWeightsThatItGivesOnTheHost) {
  for (const RacomOptions options :
       {RacomOptions{1, 4, 2}, RacomOptions{3, 7, 0}, RacomOptions{0, 1}}) {
    ExpectTheHostsOutcome(options, -1, 0);
  }
}

TEST_P(RacomOnGpus, RepairsAReplicaThatStrays) { ExpectTheHostsOutcome({0, 100}, 3, 1); }

TEST(RacomOnASlowLink, GpusThatLearnTheirTimingsLateAdaptAtTheSameSteps) {
  const emulation::Scope scope({.gpus = 8, .delay = Seconds(0)});
  RunOnRanks([](Communicator& host) {
    const EmulatedGpu gpu(host.rank());
    SlowLink link(host);
    const std::unique_ptr<Communicator> comm = MakeStagedCommunicator(link, *gpu.stream);
    const GradientDescent adam({0.05, 0});
    Racom racom(*comm, adam, RandomValues(kDeviceWeights, 1),
                {.adapt_staleness = true, .adapt_period = true}, [](int64_t, float) {});
    std::string history;
    for (int step = 0; step < 90; ++step) {
      racom.ScratchWeights();
      gpu.stream->Zero(racom.GradientBuffer());
      gpu.stream->Zero({racom.LossBuffer(), 1});
      racom.Submit(0);
      history += Format("{} ", racom.pending());
    }
    racom.Drain();
    EXPECT_THAT(GatherStrings(host, history), testing::Each(history));
    EXPECT_GT(racom.max_staleness(), 1);
    EXPECT_GT(racom.controller().period(), 4);
  });
}

INSTANTIATE_TEST_SUITE_P(All, RacomOnGpus,
                         testing::Values(Collectives::kNccl, Collectives::kStaged),
                         [](const auto& test) {
                           return test.param == Collectives::kNccl ? "Nccl" : "Staged";
                         });

}  // namespace
}  // namespace mqgnn
