#include "common/base/ordered_queue.h"

#include <gtest/gtest.h>

#include <thread>

namespace mqgnn {
namespace {

TEST(OrderedQueue, ManyProducersAndConsumersEachGetTheirTicketsItem) {
  constexpr int64_t kItems = 20'000;
  for (const int capacity : {1, 3, 64}) {
    OrderedQueue<int64_t> queue(capacity);
    std::atomic<int64_t> pushed = 0;
    std::atomic<int64_t> popped = 0;
    std::vector<std::jthread> threads;
    for (int i = 0; i < 3; ++i) {
      threads.emplace_back([&] {
        for (int64_t t = pushed++; t < kItems; t = pushed++) EXPECT_TRUE(queue.Push(t, 7 * t));
      });
      threads.emplace_back([&] {
        for (int64_t t = popped++; t < kItems; t = popped++) EXPECT_EQ(queue.Pop(t), 7 * t);
      });
    }
  }
}

TEST(OrderedQueue, APushPastTheCapacityWaitsForAPop) {
  OrderedQueue<int> queue(2);
  queue.Push(1, 11);
  queue.Push(0, 10);
  const std::jthread producer([&] { queue.Push(2, 12); });
  EXPECT_EQ(queue.Pop(2, Seconds(0.05)), std::nullopt);
  EXPECT_EQ(queue.Pop(0), 10);
  EXPECT_EQ(queue.Pop(2), 12);
}

TEST(OrderedQueue, ClosingEndsWaitsOnBothSides) {
  OrderedQueue<int> queue(1);
  const std::jthread producer([&] { EXPECT_FALSE(queue.Push(5, 0)); });
  const std::jthread consumer([&] { EXPECT_EQ(queue.Pop(3), std::nullopt); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  queue.Close();
}

}  // namespace
}  // namespace mqgnn
