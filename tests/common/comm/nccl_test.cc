#include <thread>

#include "common/base/watchdog.h"
#include "tests/support/gpus.h"
#include "tests/support/test_graph.h"
#include "tests/support/thread_communicator.h"

namespace mqgnn {
namespace {

// One of two ranks.
struct Rank {
  Rank(std::unique_ptr<Communicator> on_host, Seconds timeout)
      : host(std::move(on_host)),
        gpu(host->rank()),
        nccl(MakeNcclCommunicator(*host, *gpu.stream, timeout)) {}

  float Reduce() {
    nccl->AllReduce(value, sum).get();
    const float result = Download<float>(*gpu.stream, sum)[0];
    nccl->Check();
    return result;
  }

  std::unique_ptr<Communicator> host;
  EmulatedGpu gpu;
  Array<float> value = Upload<float>(*gpu.stream, std::vector<float>{1});
  Array<float> sum = gpu.device->Allocate<float>(1);
  std::unique_ptr<Communicator> nccl;
};

class Nccl : public testing::Test {
 protected:
  static void OnTwoRanks(Seconds timeout, const std::function<void(Rank&)>& body) {
    std::vector<std::jthread> threads;
    for (std::unique_ptr<Communicator>& host : MakeThreadCommunicators(2)) {
      threads.emplace_back([&, host = std::move(host)]() mutable {
        Rank rank(std::move(host), timeout);
        body(rank);
      });
    }
  }

  // The first rank to give up may take the other with it, so only one must name the cause.
  static void ExpectFailureOfLink(emulation::Link link, const std::string& cause) {
    std::array<std::string, 2> messages;
    OnTwoRanks(Seconds(0.5), [&](Rank& rank) {
      EXPECT_EQ(rank.Reduce(), 2);
      Barrier(*rank.host);
      emulation::SetSettings({.gpus = 2, .link = link});
      try {
        rank.Reduce();
        ADD_FAILURE() << "a sum came over a failed link";
      } catch (const Error& error) {
        messages[rank.host->rank()] = error.what();
      }
      EXPECT_THROW(rank.Reduce(), Error);
    });
    EXPECT_THAT(messages, testing::Contains(testing::HasSubstr(cause)));
  }

  emulation::Scope scope_{{.gpus = 2}};
};

TEST_F(Nccl, AnOperationThatNeverEndsIsAbortedAtItsDeadline) {
  ExpectFailureOfLink(emulation::Link::kSilent, "all-reduce did not end within 1 s");
}

TEST_F(Nccl, AnErrorInTheBackgroundReachesTheRank) {
  ExpectFailureOfLink(emulation::Link::kBroken, "network error");
}

TEST_F(Nccl, ARankThatLeavesIsNamedLongBeforeTheDeadline) {
  OnTwoRanks(Seconds(1000), [](Rank& rank) {
    EXPECT_EQ(rank.Reduce(), 2);
    Barrier(*rank.host);
    if (rank.host->rank() == 0) {
      EXPECT_THAT([&] { rank.Reduce(); }, FailsWith("rank 1 has left"));
    }
  });
}

TEST_F(Nccl, ARankThatIsOnlySlowIsNoFault) {
  OnTwoRanks(Seconds(0.5), [](Rank& rank) {
    EXPECT_EQ(rank.Reduce(), 2);
    if (rank.host->rank() == 1) std::this_thread::sleep_for(Seconds(1.5));
    EXPECT_EQ(rank.Reduce(), 2);
    rank.nccl->Finish();
  });
}

TEST(WatchdogDeathTest, EndsTheProcessOnlyOnceItIsNoLongerFed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto starve = [] {
    Watchdog watchdog(Seconds(1), "stuck");
    for (const Stopwatch watch; watch.seconds() < 1.5; std::this_thread::sleep_for(Seconds(0.01)))
      watchdog.Feed();
    LogWarning("fed so far");
    std::this_thread::sleep_for(Seconds(60));
  };
  EXPECT_EXIT(starve(), testing::ExitedWithCode(1), "fed so far\nerror: stuck");
}

}  // namespace
}  // namespace mqgnn
