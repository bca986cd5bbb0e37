#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/graph/part.h"
#include "common/rpc/codec.h"

namespace mqgnn {

// Graph servers of one dataset.
struct Cluster {
  struct Server {
    std::string address;
    ServerDescription description;
    std::shared_ptr<Part> part;
  };

  GraphInfo info;
  std::vector<Server> servers;  // By address, whatever order they were listed in.

  const Server* ServerOf(int part) const;  // Null if none holds it.
  std::vector<int> MissingParts() const;
};

// Greets a comma-separated list of servers, waiting up to `timeout` for those that are not up yet.
// Throws if they hold different datasets.
Cluster ConnectCluster(const std::string& addresses, Seconds timeout);

// "part 2" or "parts 0,1".
std::string NameParts(const std::vector<int>& parts);

}  // namespace mqgnn
