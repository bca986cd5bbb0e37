#pragma once

#include <array>
#include <map>
#include <utility>

#include "common/rpc/codec.h"

namespace mqgnn {

// What a server reports of itself. Counts are since it started.
struct ServerStatus {
  static constexpr std::array kLatencyBounds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                                0.01,   0.025,   0.05,   0.1,   0.25,   0.5,
                                                1.0,    2.5,     5.0,    10.0};

  ServerLoad load;
  bool stuck = false;
  std::map<std::pair<Call, Status>, int64_t> requests;
  // Requests by the seconds from their arrival to their answer; the last are over all bounds.
  std::array<int64_t, kLatencyBounds.size() + 1> latencies{};
  double latency_sum = 0;
  double worked_seconds = 0;
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
  int64_t cut_connections = 0;
  int64_t refused_keys = 0;
};

}  // namespace mqgnn
