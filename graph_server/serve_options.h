#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/options.h"
#include "graph_server/server.h"

namespace mqgnn {

// The options of `mqgnn serve`.
struct ServeOptions {
  std::string dataset;
  std::vector<int> parts;
  std::optional<int64_t> workers;
  std::optional<int64_t> memory;
  std::string key;
  std::string allow;
  std::string http;
  std::string log_format = "text";
  bool insecure = false;
  bool no_verify = false;
  ServerOptions server;

  void Declare(Options& options);

  // Completes `server`. Throws InputError for an address that the keys do not protect.
  void Resolve();
};

}  // namespace mqgnn
