#pragma once

#include <future>
#include <memory>
#include <thread>

#include "common/base/clock.h"

// No wait holds the GIL, and Ctrl-C ends each one at once.
namespace mqgnn {

inline constexpr Seconds kBetweenSignalChecks{0.05};

// Runs Python's signal handlers, and throws what they raise. Call it without the GIL.
void CheckSignals();

// Runs `work` on a thread of its own, and waits without the GIL. If a signal handler raises, the
// thread is left to finish alone, so `work` must own all that it uses.
void RunAside(std::packaged_task<void()> work);

template <class Work>
auto Interruptibly(Work work) {
  const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  auto result = task->get_future();
  RunAside(std::packaged_task<void()>([task] { (*task)(); }));
  return result.get();
}

// For an object whose destructor may wait for a server: its last owner waits only briefly.
template <class T>
std::shared_ptr<T> ShareWithoutWaiting(std::unique_ptr<T> object) {
  return {object.release(), [](T* last) {
            std::packaged_task<void()> end([last] { delete last; });
            const std::future<void> ended = end.get_future();
            std::thread(std::move(end)).detach();
            ended.wait_for(Seconds(0.5));
          }};
}

}  // namespace mqgnn
