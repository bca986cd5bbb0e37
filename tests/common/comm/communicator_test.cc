#include "common/comm/thread_communicator.h"
#include "tests/support/gpus.h"
#include "tests/support/ranks.h"
#include "tests/support/test_graph.h"
#include "trainer/doctor/collective_checks.h"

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
