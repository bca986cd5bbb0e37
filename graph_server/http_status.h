#pragma once

#include <memory>
#include <string>

#include "graph_server/server_status.h"

namespace mqgnn {

// Serves /healthz and Prometheus's /metrics, on threads of its own. The server counts as starting
// until the first Update, and as stuck if they stop coming.
class HttpStatus {
 public:
  // `address` is HOST:PORT, where port 0 picks a free one.
  explicit HttpStatus(const std::string& address);
  ~HttpStatus();

  const std::string& address() const;
  void Update(const ServerStatus& status);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mqgnn
