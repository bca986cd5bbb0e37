#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/network.h"

namespace mqgnn {

// What `mqgnn agent` finds on a host, before a launch starts anything else there.
struct HostReport {
  std::string version;
  std::string failure;  // Why the job cannot run there.
  bool users_fault = false;
  std::string hostname;
  std::string folder;  // The working folder.
  int64_t cores = 1;
  std::vector<NetworkInterface> interfaces;
  std::vector<int> taken_ports;
  std::string key;  // The public half of the host's key for this job.

  std::string graph;  // As the job names it.
  bool no_verify = false;
  std::string no_dataset;  // Why there is none at that path.
  std::string fingerprint;
  int num_parts = 0;
  std::vector<int> parts;  // Those whose folders are there.

  std::string ToLine() const;

  // Finds a whole line among whatever else a login shell prints.
  static std::optional<HostReport> FindIn(const std::string& output);
};

}  // namespace mqgnn
