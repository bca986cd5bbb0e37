#pragma once

#include <string>

#include "graph_server/server_status.h"

namespace mqgnn {

// The status, and this process's use of memory and descriptors, in Prometheus's text format.
std::string MetricsText(const ServerStatus& status, bool healthy);

}  // namespace mqgnn
