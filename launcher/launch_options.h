#pragma once

#include <optional>
#include <string>

#include "common/base/options.h"

namespace mqgnn {

// The options of `mqgnn launch`.
struct LaunchOptions {
  std::optional<int64_t> servers;
  std::optional<int64_t> trainers;
  std::string dataset;
  std::string hosts;
  std::string hostfile;
  std::string interface;
  std::string send_parts;
  std::string starter = "auto";
  std::string mpirun = "mpirun";
  std::string remote_shell;
  int64_t port = 0;
  int64_t max_restarts = 0;
  double start_timeout = 120;
  bool insecure = false;
  bool dry_run = false;
  bool json = false;
  Arguments job;  // One of our commands with its options, or `--` and any program.

  void Declare(Options& options);
  void Validate() const;

  bool trains() const { return job[0] == "train" || job[0] == "embed"; }
  bool foreign() const { return job[0] == "--"; }
  bool serves() const { return servers != 0; }
};

}  // namespace mqgnn
