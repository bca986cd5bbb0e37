#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"

namespace mqgnn {

// Tells systemd how the server is doing. Does nothing unless NOTIFY_SOCKET is set.
class ServiceManager {
 public:
  ServiceManager();

  // Sends lines such as READY=1.
  void Notify(std::string_view state) const;

  // Call often while all is well; it feeds the watchdog when that is due.
  void ShowLife();

 private:
  std::string socket_;
  std::optional<double> watchdog_seconds_;
  Stopwatch since_fed_;
};

}  // namespace mqgnn
