#include "common/daemon/worker_pool.h"

#include <utility>

#include "common/base/error.h"

namespace mqgnn {

WorkerPool::WorkerPool(int64_t most) : most_(most) {
  threads_.reserve(most);
  if (!Grow()) throw Error("cannot start a thread; raise `ulimit -u` or `ulimit -v`");
}

WorkerPool::~WorkerPool() {
  std::unique_lock lock(mutex_);
  ending_ = true;
  lock.unlock();
  changed_.notify_all();
  for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
}

bool WorkerPool::Grow() {
  constexpr size_t kStackBytes = size_t{1} << 20;
  pthread_attr_t settings;
  pthread_attr_init(&settings);
  pthread_attr_setstacksize(&settings, kStackBytes);
  const auto work = [](void* pool) -> void* {
    static_cast<WorkerPool*>(pool)->Work();
    return nullptr;
  };
  pthread_t thread{};
  const bool started = pthread_create(&thread, &settings, work, this) == 0;
  pthread_attr_destroy(&settings);
  if (started) threads_.push_back(thread);
  return started;
}

void WorkerPool::Run(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (std::min(++open_, most_) > std::ssize(threads_)) Grow();
  lock.unlock();
  changed_.notify_one();
}

void WorkerPool::Work() {
  for (std::unique_lock lock(mutex_);; --open_) {
    changed_.wait(lock, [this] { return ending_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
  }
}

}  // namespace mqgnn
