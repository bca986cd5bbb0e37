#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/daemon/http_server.h"
#include "graph_server/server_status.h"

namespace mqgnn {

// Serves /healthz and Prometheus's /metrics, on a thread of its own. The server counts as starting
// until the first Update, and as stuck if they stop coming.
class HttpStatus {
 public:
  explicit HttpStatus(const std::string& address);

  const std::string& address() const { return http_.address(); }
  void Update(const ServerStatus& status);

 private:
  HttpReply Answer(const HttpRequest& request);

  std::mutex mutex_;  // Guards the next two.
  std::optional<ServerStatus> status_;
  Stopwatch since_update_;
  HttpServer http_;
};

}  // namespace mqgnn
