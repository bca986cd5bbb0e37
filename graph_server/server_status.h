#pragma once

#include <map>
#include <utility>

#include "common/daemon/metrics_page.h"
#include "common/rpc/codec.h"

namespace mqgnn {

// What a server reports of itself. Counts are since it started.
struct ServerStatus {
  ServerLoad load;
  bool stuck = false;
  std::map<std::pair<Call, Status>, int64_t> requests;
  Latencies latencies;
  double worked_seconds = 0;
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
  int64_t cut_connections = 0;
  int64_t refused_keys = 0;
};

}  // namespace mqgnn
