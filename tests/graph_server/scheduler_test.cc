#include "graph_server/scheduler.h"

#include <gmock/gmock.h>

#include <thread>

namespace mqgnn {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// 64 MiB for waiting requests; 192 MiB for work, of which a client's share is 48.
class Scheduling : public testing::Test {
 protected:
  bool Offer(const std::string& client, uint64_t job, int64_t mebibytes = 0) {
    return scheduler_.Offer(
        {client, {.id = ++last_id_, .job = job}, FramesOf(Array<char>(mebibytes * kMebibyte))});
  }

  // Takes the next task, and keeps its reply unsent. Returns its client, or nothing without room.
  std::string Answer(int64_t mebibytes) {
    Scheduler::Task& task = *scheduler_.Take();
    std::string client = task.request.client;
    if (!task.cost && !scheduler_.Reserve(task, mebibytes * kMebibyte)) return "";
    unsent_.push_back(scheduler_.Finish(task, *task.cost));
    return client;
  }

  void TearDown() override { scheduler_.Close(); }

  Scheduler scheduler_{256 * kMebibyte};
  std::vector<std::shared_ptr<void>> unsent_;
  uint64_t last_id_ = 0;
};

TEST_F(Scheduling, JobsGetEqualTimeWhateverTheirClientsAndRequests) {
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(Offer(Format("many{}", i % 8), 1) && Offer("one", 2));
  }
  // A request of the first job takes four times as long.
  std::array<double, 2> worked{};
  double longest = 0;
  for (int i = 0; i < 100; ++i) {
    Scheduler::Task& task = *scheduler_.Take();
    const uint64_t job = task.request.header.job;
    std::this_thread::sleep_for(Seconds(job == 1 ? 0.002 : 0.0005));
    const double before = scheduler_.load().worked_seconds;
    scheduler_.Finish(task, 0);
    const double spent = scheduler_.load().worked_seconds - before;
    worked[job - 1] += spent;
    longest = std::max(longest, spent);
    ASSERT_LE(std::abs(worked[0] - worked[1]), 1.001 * longest);
  }
}

TEST_F(Scheduling, TheClientsOfAJobTakeTurns) {
  for (const char* client : {"a", "a", "a", "b", "b"}) Offer(client, 1);
  std::string order;
  for (int i = 0; i < 5; ++i) order += Answer(0);
  EXPECT_EQ(order, "babaa");
}

TEST_F(Scheduling, AClientThatDoesNotReadHoldsUpOnlyItself) {
  for (int i = 0; i < 3; ++i) Offer("deaf", 1);
  EXPECT_EQ(Answer(20) + Answer(20) + Answer(20), "deafdeaf");
  for (int i = 0; i < 3; ++i) Offer("other", 1);
  EXPECT_EQ(Answer(1) + Answer(1) + Answer(1), "otherotherother");
  EXPECT_EQ(scheduler_.UnsentBytes("deaf"), 40 * kMebibyte);
  EXPECT_FALSE(scheduler_.load().starved);
  unsent_.clear();
  EXPECT_EQ(Answer(20), "deaf");
  unsent_.clear();
  EXPECT_EQ(scheduler_.load().memory_used, 0);
}

TEST_F(Scheduling, ALargeRequestWaitsForMemoryAndIsNotOvertaken) {
  Offer("first", 1);
  EXPECT_EQ(Answer(100), "first");
  Offer("small", 1);
  Offer("large", 1);
  EXPECT_EQ(Answer(100), "");
  EXPECT_TRUE(scheduler_.load().starved);
  unsent_.clear();
  EXPECT_EQ(Answer(100), "large");
}

TEST_F(Scheduling, AJobThatFloodsLeavesRoomForAnother) {
  int accepted = 0;
  while (Offer(Format("flood{}", accepted), 1, 4)) ++accepted;
  EXPECT_EQ(accepted, 8);
  EXPECT_TRUE(Offer("late", 2, 4));
  for (uint64_t job = 3; Offer(Format("job{}", job), job, 4); ++job) ASSERT_LT(job, 20U);
  EXPECT_LE(scheduler_.load().memory_used, 68 * kMebibyte);
}

TEST_F(Scheduling, AClientThatFloodsLeavesRoomForAnotherOfItsJob) {
  while (Offer("flood", 1, 1)) continue;
  EXPECT_TRUE(Offer("sibling", 1, 1));
  EXPECT_FALSE(scheduler_.load().starved);
}

TEST_F(Scheduling, AClientThatIsShutOutCountsAsStarved) {
  for (int client = 0; Offer(Format("flood{}", client), 1, 4); ++client) continue;
  EXPECT_TRUE(scheduler_.load().starved);
}

TEST_F(Scheduling, ARepeatIsWorkedOnOnceAndAClientThatLeftIsForgotten) {
  EXPECT_TRUE(scheduler_.Offer({"a", {.id = 7}}) && scheduler_.Offer({"a", {.id = 7}}));
  EXPECT_EQ(scheduler_.load().open_requests, 1);
  EXPECT_TRUE(scheduler_.IsOpen("a", 7));
  scheduler_.Drop("a");
  EXPECT_FALSE(scheduler_.IsOpen("a", 7));
  EXPECT_EQ(scheduler_.load().memory_used, 0);
}

}  // namespace
}  // namespace mqgnn
