#include <thread>

#include "common/comm/lists.h"
#include "tests/support/gpus.h"
#include "tests/support/ranks.h"
#include "tests/support/test_graph.h"
#include "tests/support/thread_communicator.h"
#include "trainer/commands/checks/check.h"

namespace mqgnn {
namespace {

using testing::Each;

void ExpectContract(Communicator& comm) {
  for (const Check& check : CollectiveChecks(comm, "")) EXPECT_NO_THROW(check.run()) << check.name;
}

TEST(Communicator, KeepsItsContractOnTheHost) { RunOnRanks(ExpectContract); }

TEST(Communicator, KeepsItsContractOverEmulatedNccl) {
  RunOnGpus(Collectives::kNccl, ExpectContract);
}

TEST(Communicator, KeepsItsContractThroughPinnedMemory) {
  RunOnGpus(Collectives::kStaged, ExpectContract);
}

TEST(Communicator, AnAllToAllWhosePiecesDoNotCoverItsBuffersIsRefused) {
  RunOnRanks([](Communicator& comm) {
    const std::array<std::byte, 2> bytes{};
    const std::vector<int64_t> nothing(comm.size() + 1);
    EXPECT_THAT([&] { comm.AllToAll({bytes, nothing, {}, nothing}); },
                FailsWith("cuts 2 bytes at 0,0"));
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

// Rank 0's reduction cannot end until the lane's operation, which it starts later, has.
TEST(Communicator, ALaneIsNotHeldUpByAnOpenOperationOfAnother) {
  RunOnRanks([](Communicator& comm) {
    const std::unique_ptr<Communicator> lane = comm.NewLane();
    const std::vector<float> one = {1};
    std::vector<float> sum(1);
    std::future<void> open;
    if (comm.rank() == 0) open = comm.AllReduce(one, sum);
    std::jthread([&] {
      EXPECT_EQ(GatherValues(*lane, comm.rank()).back(), comm.size() - 1);
    }).join();
    if (comm.rank() != 0) open = comm.AllReduce(one, sum);
    open.get();
    EXPECT_EQ(sum[0], comm.size());
  });
}

TEST(Communicator, ListsOfSeveralMessagesArriveWholeAndInRankOrder) {
  RunOnRanks([](Communicator& comm) {
    const auto add = [](Lists<int>& lists, int from, int to) {
      for (int i = 0; i < (from + to) % 3 * 300'001; ++i)
        lists.values.push_back(i * 16 + from * 4 + to);
      lists.starts.push_back(std::ssize(lists.values));
    };
    Lists<int> sent;
    Lists<int> expected;
    for (int peer = 0; peer < comm.size(); ++peer) {
      add(sent, comm.rank(), peer);
      add(expected, peer, comm.rank());
    }
    const Lists<int> received = SwapLists(comm, sent);
    EXPECT_EQ(received.starts, expected.starts);
    EXPECT_TRUE(received.values == expected.values);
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
