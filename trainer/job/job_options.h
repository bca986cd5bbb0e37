#pragma once

#include <optional>
#include <string>

#include "common/base/options.h"

namespace mqgnn {

// What every command that runs on ranks is told about the graph and the machine.
struct JobOptions {
  enum class Map : uint8_t { kHost, kOwn, kNone };
  enum class Processor : uint8_t { kAuto, kCpu, kCuda };

  std::string graph;
  Map map = Map::kHost;
  Processor device = Processor::kAuto;
  bool nccl = true;  // Whether GPUs may use it.
  std::optional<int64_t> device_memory;
  std::optional<int64_t> threads;
  std::optional<int64_t> memory;
  double timeout = 60;
  bool no_verify = false;
  std::string interface;
  std::string key;
  std::string server_key;

  // Set by `mqgnn launch`.
  bool print_graph = false;       // Only check the options, and name GRAPH.
  bool other_rank = false;        // Check them as a rank that writes nothing.
  bool launched_servers = false;  // Take MQGNN_SERVERS and its keys in place of GRAPH.
  std::string launch_id;          // Shared by all attempts at one job.

  void DeclareGraph(Options& options);
  void DeclareResources(Options& options);  // With the next four.
  void DeclareAccess(Options& options);     // What a process that is no rank has too.
  void DeclareInterface(Options& options);
  void DeclareTimeout(Options& options);
  void DeclareDevice(Options& options);
  void DeclareGpuUse(Options& options);
  void DeclareDeviceMemory(Options& options);
};

}  // namespace mqgnn
