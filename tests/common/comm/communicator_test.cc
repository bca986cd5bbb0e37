#include "common/comm/thread_communicator.h"
#include "tests/support/ranks.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::Each;

TEST(Communicator, ManyOpenReductionsEachGetTheirOwnSum) {
  RunOnRanks([](Communicator& comm) {
    constexpr int kOpen = 100;
    std::vector<std::vector<float>> values;
    std::vector<std::vector<float>> sums;
    std::vector<std::future<void>> done;
    for (int i = 0; i < kOpen; ++i) {
      const int length = i % 10 == 0 ? 100'000 : i;
      values.emplace_back(length, static_cast<float>(i * (comm.rank() + 1)));
      sums.emplace_back(length);
      done.push_back(comm.AllReduce(values[i], sums[i]));
    }
    const int triangle = comm.size() * (comm.size() + 1) / 2;
    for (int i = kOpen - 1; i >= 0; --i) {
      done[i].get();
      EXPECT_THAT(sums[i], Each(i * triangle));
    }
  });
}

TEST(Communicator, BroadcastDeliversTheRootsBytes) {
  RunOnRanks([](Communicator& comm) {
    std::vector<int> values(1000, comm.rank());
    comm.Broadcast(std::as_writable_bytes(std::span(values)), 1).get();
    EXPECT_THAT(values, Each(1));
  });
}

TEST(Communicator, StringsOfAnyLengthAreGatheredInRankOrder) {
  RunOnRanks([](Communicator& comm) {
    const auto text = [](int rank) {
      return std::string(rank * 3UL, static_cast<char>('a' + rank));
    };
    const std::vector<std::string> all = GatherStrings(comm, text(comm.rank()));
    for (int rank = 0; rank < comm.size(); ++rank) EXPECT_EQ(all.at(rank), text(rank));
    EXPECT_THAT(GatherStrings(comm, ""), Each(""));
  });
}

TEST(ThreadCommunicator, ARankThatLeavesIsNamedInsteadOfAwaited) {
  auto ranks = MakeThreadCommunicators(2);
  std::vector<float> values(3);
  std::vector<float> sums(3);
  std::future<void> open = ranks[0]->AllReduce(values, sums);
  ranks[1].reset();
  EXPECT_THAT([&] { std::exchange(open, {}).get(); }, FailsWith("rank 1 has left"));
  EXPECT_THAT([&] { Barrier(*ranks[0]); }, FailsWith("rank 1 has left"));
}

}  // namespace
}  // namespace mqgnn
