#include "trainer/parallel/racom/racom.h"

#include <cmath>
#include <fstream>
#include <thread>

#include "common/base/clock.h"
#include "tests/support/ranks.h"
#include "tests/support/slow_link.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;

constexpr int64_t kWeights = 300;

// Plain gradient descent at rate 1, so that expected weights can be worked out by hand.
class Descent : public Optimizer {
 public:
  TrainingState Start(Stream& stream, std::span<const float> weights) const override {
    return {Upload(stream, weights)};
  }
  void Update(Stream& /*stream*/, TrainingState& state, std::span<const float> gradient,
              float scale) const override {
    for (int64_t i = 0; i < state.weights.size(); ++i) state.weights[i] -= scale * gradient[i];
    ++state.updates;
  }
};

void Ignore(int64_t /*step*/, float /*loss*/) {}

// Each rank pulls the weights towards its own target, so their gradients disagree.
void QuadraticStep(Communicator& comm, Racom& racom) {
  const std::vector<float> target = RandomValues(kWeights, comm.rank());
  const std::span<const float> weights = racom.ScratchWeights();
  const float share = 1 / static_cast<float>(comm.size());
  for (int64_t i = 0; i < kWeights; ++i)
    racom.GradientBuffer()[i] = share * (weights[i] - target[i]);
  *racom.LossBuffer() = 0;
  racom.Submit(share);
}

void ExpectIdenticalReplicas(Communicator& comm, const TrainingState& state) {
  std::string bytes;
  for (const std::span<const float> values : {state.weights.span(), state.moments.span()}) {
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  EXPECT_EQ(std::ranges::count(GatherStrings(comm, bytes), bytes), comm.size());
}

TEST(Adam, MatchesItsFormulasWorkedByHand) {
  const GradientDescent adam({0.1, 0.5});
  TrainingState state = adam.Start(HostStream(), std::vector<float>{2});
  adam.Update(HostStream(), state, std::vector<float>{1.5},
              2);  // g = 3 + 0.5 * 2; a first step is lr long.
  EXPECT_NEAR(state.weights[0], 1.9, 1e-6);
  adam.Update(HostStream(), state, std::vector<float>{-1.95}, 1);  // g = -1
  const double mean = (0.9 * 0.4 - 0.1) / (1 - 0.81);
  const double square = (0.999 * 0.016 + 0.001) / (1 - 0.998001);
  EXPECT_NEAR(state.weights[0], 1.9 - 0.1 * mean / std::sqrt(square), 1e-6);
}

TEST(Racom, ReplicasAreIdenticalAfterEveryDrain) {
  RunOnRanks([](Communicator& comm) {
    const GradientDescent adam({0.05, 0.01});
    for (const RacomOptions options :
         {RacomOptions{1, 4}, RacomOptions{3, 7, 0}, RacomOptions{0, 1}}) {
      Racom racom(comm, adam, RandomValues(kWeights, 100 + comm.rank()), options, Ignore);
      for (int step = 1; step <= 30; ++step) {
        QuadraticStep(comm, racom);
        std::this_thread::sleep_for(std::chrono::microseconds(step * comm.rank() * 37 % 500));
        if (step % 11 == 0 || step == 30) {
          racom.Drain();
        } else if (step % options.period != 0) {
          continue;
        }
        EXPECT_EQ(racom.state().updates, step);
        ExpectIdenticalReplicas(comm, racom.state());
      }
      EXPECT_EQ(racom.repairs(), 0);
    }
  });
}

TEST(Racom, StalenessReachesItsBoundAndNeverPassesIt) {
  RunOnRanks([](Communicator& comm) {
    const Descent descent;
    for (const int64_t bound : {0, 1, 3}) {
      int64_t applied = 0;
      int64_t most = 0;
      Racom racom(comm, descent, std::vector<float>(kWeights), {bound, 10, 5},
                  [&](int64_t step, float) { EXPECT_EQ(step, ++applied); });
      for (int64_t taken = 0; taken < 25; ++taken) {
        most = std::max(most, taken - applied);  // Earlier steps that the true weights lack.
        EXPECT_TRUE(taken >= 5 || most == 0) << "stale within the lockstep start";
        if (comm.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        QuadraticStep(comm, racom);
      }
      racom.Drain();
      EXPECT_EQ(most, bound);
      EXPECT_EQ(racom.max_staleness(), bound);
      EXPECT_EQ(applied, 25);
    }
  });
}

// Whether rank 0 gets to take its third gradient while rank 1 withholds its first, without which
// the first reduction cannot end. They signal through a file, outside the communicator.
bool RunsAheadOfAnOpenReduction(Communicator& comm, int64_t staleness, double patience) {
  const TemporaryFolder folder;
  const Path signal = Path(GatherStrings(comm, folder.path())[0]) / "third-gradient";
  const Descent descent;
  Racom racom(comm, descent, std::vector<float>(kWeights), {staleness, 10, 0}, Ignore);
  const Stopwatch watch;
  while (comm.rank() == 1 && !std::filesystem::exists(signal) && watch.seconds() < patience) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const bool seen = std::filesystem::exists(signal);
  for (int step = 1; step <= 3; ++step) {
    if (step == 3 && comm.rank() == 0) std::ofstream(signal).put('x');
    QuadraticStep(comm, racom);
  }
  racom.Drain();
  return GatherValues(comm, seen ? 1 : 0)[1] == 1;
}

TEST(Racom, LaterStepsOverlapAnOpenReductionUpToTheBound) {
  RunOnRanks([](Communicator& comm) {
    EXPECT_TRUE(RunsAheadOfAnOpenReduction(comm, 2, 30));
    EXPECT_FALSE(RunsAheadOfAnOpenReduction(comm, 1, 0.3));
  });
}

TEST(Racom, AReductionEndsWhileTheRankMakesNoCall) {
  RunOnRanks([](Communicator& comm) {
    GradientQueue queue(comm, 1'000'000);
    std::ranges::fill(queue.next(), 1.0F);
    queue.Push(1);
    // Waiting on a future does not enter the communicator, so the progress is not this thread's.
    EXPECT_EQ(queue.pending(0).reduced.wait_for(std::chrono::seconds(30)),
              std::future_status::ready);
    EXPECT_EQ(queue.Pop().back(), comm.size());
  });
}

TEST(Racom, RanksWithOtherTimingsAdaptAtTheSameSteps) {
  RunOnRanks([](Communicator& comm) {
    SlowLink link(comm);
    const GradientDescent adam({0.05, 0});
    Racom racom(link, adam, RandomValues(kWeights, 1),
                {.adapt_staleness = true, .adapt_period = true}, Ignore);
    std::string history;
    for (int step = 0; step < 90; ++step) {
      QuadraticStep(link, racom);
      history += Format("{} ", racom.pending());
    }
    racom.Drain();
    EXPECT_THAT(GatherStrings(comm, history), Each(history));
    EXPECT_GT(racom.max_staleness(), 1);
    EXPECT_GT(racom.controller().period(), 4);
    ExpectIdenticalReplicas(comm, racom.state());
    EXPECT_EQ(racom.repairs(), 0);
  });
}

TEST(Racom, ScratchWeightsTakeOwnMeanGradientsAndTrueWeightsOnlySums) {
  RunOnRanks([](Communicator& comm) {
    const Descent descent;
    std::vector<float> losses;
    Racom racom(comm, descent, std::vector<float>{10}, {1, 100, 0},
                [&](int64_t, float loss) { losses.push_back(loss); });
    // Rank 0 has a quarter of the seeds, with mean gradient 4; rank 1 the rest, with 8.
    const std::array<float, 3> shares = {0.25, 0.75, 0};
    const std::array<float, 3> means = {4, 8, 0};
    const int role = std::min(comm.rank(), 2);
    racom.GradientBuffer()[0] = shares[role] * means[role];
    *racom.LossBuffer() = shares[role] * 2;
    racom.Submit(shares[role]);
    EXPECT_THAT(racom.ScratchWeights(), ElementsAre(10 - means[role]));
    EXPECT_THAT(racom.state().weights.span(), ElementsAre(10));
    racom.Drain();
    EXPECT_THAT(racom.ScratchWeights(), ElementsAre(10 - 7));
    EXPECT_THAT(losses, ElementsAre(FloatNear(2, 1e-6)));
  });
}

TEST(Racom, OneRanksRequestReachesAllAtTheSameStep) {
  RunOnRanks([](Communicator& comm) {
    const Descent descent;
    Racom racom(comm, descent, std::vector<float>{0}, {2, 100, 0}, Ignore);
    for (int step = 1; step <= 9; ++step) {
      racom.GradientBuffer()[0] = *racom.LossBuffer() = 0;
      racom.Submit(
          0, {.checkpoint = step == 3 && comm.rank() == 1, .stop = step == 5 && comm.rank() == 0});
      const Racom::Requests asked = racom.TakeRequests();
      EXPECT_EQ(asked.checkpoint, step == 5);
      EXPECT_EQ(asked.stop, step == 7);
    }
    racom.Drain();
  });
}

TEST(Racom, AReplicaThatStraysIsNoticedAndRepaired) {
  class Faulty : public Descent {
   public:
    explicit Faulty(bool faulty) : faulty_(faulty) {}
    void Update(Stream& stream, TrainingState& state, std::span<const float> gradient,
                float scale) const override {
      Descent::Update(stream, state, gradient, scale);
      if (faulty_ && state.updates == 2) state.weights[7] += 1e-3F;
    }

   private:
    bool faulty_;
  };
  RunOnRanks([](Communicator& comm) {
    const Faulty optimizer(comm.rank() == 1);
    Racom racom(comm, optimizer, std::vector<float>(kWeights), {0, 100}, Ignore);
    for (int step = 0; step < 2; ++step) QuadraticStep(comm, racom);
    racom.Drain();
    EXPECT_THAT(GatherValues(comm, racom.repairs()), Each(1));
    ExpectIdenticalReplicas(comm, racom.state());
  });
}

}  // namespace
}  // namespace mqgnn
