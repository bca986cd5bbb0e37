#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

#include "common/base/clock.h"
#include "common/base/log.h"

namespace mqgnn {

// Ends the process if it is not fed for `limit`. The last resort against a thread that is stuck
// inside a driver, where nothing can be thrown, and the one place but `main` that exits.
class Watchdog {
 public:
  Watchdog(Seconds limit, std::string message)
      : thread_([this, limit, message = std::move(message)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any stopped;
          for (SilenceTimer hunger; !stop.stop_requested();) {
            if (fed_.exchange(false)) hunger.Heard();
            if (hunger.Tick() > limit.count()) {
              WriteLog(LogLevel::kError, message);
              std::_Exit(1);
            }
            stopped.wait_for(lock, stop, Seconds(0.1), [] { return false; });
          }
        }) {}

  void Feed() { fed_ = true; }

 private:
  std::atomic<bool> fed_ = false;
  std::jthread thread_;
};

}  // namespace mqgnn
