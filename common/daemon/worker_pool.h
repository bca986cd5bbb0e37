#pragma once

#include <pthread.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

namespace mqgnn {

// Threads for tasks that mostly wait. They start as they are needed, with small stacks, and if the
// system grants no more, tasks wait for those that there are.
class WorkerPool {
 public:
  explicit WorkerPool(int64_t most);  // Throws unless one can start.
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();  // Finishes all tasks.

  void Run(std::function<void()> task);

 private:
  bool Grow();
  void Work();

  const int64_t most_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::vector<pthread_t> threads_;
  int64_t open_ = 0;  // Tasks that wait or run.
  bool ending_ = false;
};

}  // namespace mqgnn
