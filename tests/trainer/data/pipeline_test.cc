#include "trainer/data/queues/pipeline.h"

#include <latch>
#include <numeric>
#include <set>

#include "tests/support/test_graph.h"
#include "trainer/data/batch_plan.h"
#include "trainer/job/shares.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

struct Item {
  int64_t step = 0;
  int64_t gathered = 0;
};
using ItemPipeline = PipelineOf<Item>;

void Jitter(int64_t key) {
  std::this_thread::sleep_for(std::chrono::microseconds(MixBits(key) % 900));
}

TEST(Pipeline, BatchesComeInStepOrderAndNoMoreThanTheQueuesHoldArePrepared) {
  for (const int64_t depth : {0, 1, 8}) {
    std::atomic<int64_t> asked = 0;
    const auto sample = [&](int64_t step) {
      EXPECT_LT(step, std::min<int64_t>(asked + 2 * depth, 100));
      Jitter(step);
      return Item{.step = step};
    };
    const auto gather = [](Item& batch) {
      Jitter(-batch.step);
      batch.gathered = 2 * batch.step;
    };
    ItemPipeline pipeline({.steps = 100, .depth = depth, .workers = 4}, sample, gather);
    for (int64_t step = 0; step < 100; ++step) {
      ++asked;
      EXPECT_EQ(pipeline.Next().gathered, 2 * step);
      Jitter(step + 1000);
    }
  }
}

TEST(Pipeline, BothQueuesFillWhileNobodyConsumes) {
  std::latch sampled(6);
  std::latch gathered(3);
  const auto sample = [&](int64_t) {
    sampled.count_down();
    return Item();
  };
  const ItemPipeline pipeline({.steps = 100, .depth = 3, .workers = 2}, sample,
                              [&](Item&) { gathered.count_down(); });
  sampled.wait();
  gathered.wait();
  EXPECT_TRUE(sampled.try_wait());
}

TEST(Pipeline, ANewDepthTakesEffectWhileBatchesAreUnderWay) {
  std::latch together(6);  // Only six samplers at once get past it.
  std::atomic<int64_t> allowed = 12;
  const auto sample = [&](int64_t step) {
    EXPECT_LT(step, allowed);
    if (step < 6) together.arrive_and_wait();
    Jitter(step);
    return Item{.step = step};
  };
  ItemPipeline pipeline({.steps = 200, .depth = 1, .workers = 8, .most_depth = 8}, sample,
                        [](Item&) {});
  pipeline.SetDepth(6);
  for (int64_t step = 0; step < 200; ++step) {
    const int64_t depth = step < 6 ? 6 : 1 + step / 20 * 7 % 8;
    allowed = std::max<int64_t>(allowed, step + 1 + 2 * depth);
    pipeline.SetDepth(depth);
    EXPECT_EQ(pipeline.Next().step, step);
  }
}

TEST(Pipeline, AnErrorInEitherStageReachesTheCaller) {
  for (const bool in_sampling : {true, false}) {
    const auto sample = [&](int64_t step) {
      if (in_sampling && step == 5) throw Error("broken step");
      return Item{.step = step};
    };
    const auto gather = [](const Item& batch) {
      if (batch.step == 5) throw Error("broken step");
    };
    ItemPipeline pipeline({.steps = 100, .depth = 2, .workers = 2}, sample, gather);
    const auto consume = [&] {
      for (int step = 0; step <= 5; ++step) pipeline.Next();
    };
    EXPECT_THAT(consume, FailsWith("broken step"));
  }
}

// The global indices in each of the first steps, when `ranks` hold the items in turn.
std::vector<std::multiset<int64_t>> GlobalBatches(int64_t total, int64_t batch, int ranks,
                                                  int steps) {
  std::vector<std::multiset<int64_t>> batches(steps);
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<int64_t> indices;
    for (int64_t i = rank; i < total; i += ranks) indices.push_back(i);
    BatchPlan plan({indices, total, batch}, 3);
    for (int step = steps - 1; step >= 0; --step) {
      for (const int64_t item : plan.At(step).items) batches[step].insert(indices[item]);
    }
  }
  return batches;
}

TEST(BatchPlan, EverySeedIsUsedOncePerEpochInTheBatchesOfOneRank) {
  for (const auto& [total, batch, ranks] : {std::tuple(9, 8, 2), std::tuple(4097, 4096, 4)}) {
    const auto batches = GlobalBatches(total, batch, ranks, 6);
    EXPECT_EQ(batches, GlobalBatches(total, batch, 1, 6));
    for (const int first : {0, 2, 4}) {
      EXPECT_EQ(batches[first].size(), batch / 2 + 1);
      EXPECT_EQ(batches[first + 1].size(), batch / 2);
      std::set<int64_t> epoch(batches[first].begin(), batches[first].end());
      epoch.insert(batches[first + 1].begin(), batches[first + 1].end());
      EXPECT_EQ(epoch.size(), total);
    }
  }
}

TEST(BatchPlan, NoBatchHasLessThanHalfTheSizeUnlessTheEpochHas) {
  const auto sizes = [](int64_t total, int steps) {
    std::vector<size_t> found;
    for (const auto& batch : GlobalBatches(total, 8, 3, steps)) found.push_back(batch.size());
    return found;
  };
  EXPECT_THAT(sizes(3, 2), ElementsAre(3, 3));
  EXPECT_THAT(sizes(16, 3), ElementsAre(8, 8, 8));
  EXPECT_THAT(sizes(17, 4), ElementsAre(8, 5, 4, 8));
  EXPECT_THAT(sizes(19, 3), ElementsAre(8, 6, 5));
  EXPECT_THAT(sizes(20, 3), ElementsAre(8, 8, 4));
}

TEST(BatchPlan, EachEpochIsShuffledAnew) {
  const auto batches = GlobalBatches(100, 50, 1, 3);
  EXPECT_NE(batches[0], batches[2]);
}

TEST(Shares, APartIsAtHomeOnItsOwnHostWherePossible) {
  const std::array<int64_t, 4> loads = {10, 10, 10, 5};
  EXPECT_THAT(AssignHomes(loads, {{false, true, true, false}, {true, false, false, false}}),
              ElementsAre(1, 0, 0, 1));
}

TEST(Shares, RanksGetEqualSharesAndHomePartsFirst) {
  for (int trial = 0; trial < 200; ++trial) {
    const RandomKey key = RandomKey{6}.With(trial);
    const int ranks = 1 + static_cast<int>(key.Below(6, -2));
    std::vector<int64_t> counts(1 + key.Below(7, -3));
    for (int64_t part = 0; part < std::ssize(counts); ++part) counts[part] = key.Below(12, part);
    const int64_t total = std::reduce(counts.begin(), counts.end());
    const auto homes = AssignHomes(counts, std::vector(ranks, std::vector(counts.size(), true)));
    std::set<std::pair<int, int64_t>> seen;
    for (int rank = 0; const std::vector<Slice>& share : DivideItems(counts, homes, ranks)) {
      int64_t size = 0;
      int64_t from_home = 0;
      int64_t at_home = 0;
      for (const auto& [part, range] : share) {
        EXPECT_LE(range.end, counts[part]);
        for (int64_t i = range.begin; i < range.end; ++i) EXPECT_TRUE(seen.emplace(part, i).second);
        size += range.size();
        from_home += homes[part] == rank ? range.size() : 0;
      }
      for (size_t part = 0; part < counts.size(); ++part)
        at_home += homes[part] == rank ? counts[part] : 0;
      EXPECT_THAT(size, testing::AnyOf(total / ranks, total / ranks + 1));
      EXPECT_EQ(from_home, std::min(size, at_home));
      ++rank;
    }
    EXPECT_EQ(std::ssize(seen), total);
  }
}

}  // namespace
}  // namespace mqgnn
