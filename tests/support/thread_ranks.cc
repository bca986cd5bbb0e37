#include <gtest/gtest.h>

#include <thread>

#include "tests/support/ranks.h"
#include "tests/support/thread_communicator.h"

namespace mqgnn {

void RunOnRanks(const std::function<void(Communicator&)>& body) {
  std::vector<std::jthread> threads;
  for (std::unique_ptr<Communicator>& rank : MakeThreadCommunicators(4)) {
    threads.emplace_back([&body, comm = std::move(rank)] {
      EXPECT_NO_THROW({
        body(*comm);
        Barrier(*comm);
      });
    });
  }
}

}  // namespace mqgnn
