#pragma once

#include <optional>
#include <string>

#include "common/base/options.h"

namespace mqgnn {

// What every command that runs on ranks is told about the graph and the machine.
struct JobOptions {
  std::string graph;
  std::string map = "host";
  std::string device = "auto";
  std::string collectives = "auto";
  std::optional<int64_t> device_memory;
  std::optional<int64_t> threads;
  std::optional<int64_t> memory;
  double timeout = 60;
  bool no_verify = false;

  // For `mqgnn launch`: only name GRAPH; and take MQGNN_SERVERS in its place.
  bool print_graph = false;
  bool launched_servers = false;

  void DeclareGraph(Options& options);
  void DeclareResources(Options& options);  // With the next two.
  void DeclareTimeout(Options& options);
  void DeclareDevice(Options& options);
  void DeclareGpuUse(Options& options);
};

}  // namespace mqgnn
