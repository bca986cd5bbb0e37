#pragma once

#include "common/base/options.h"

namespace mqgnn {

// What a command that holds an embedding table is told about it.
struct TableSettings {
  std::optional<int64_t> memory;
  std::optional<int64_t> device_memory;
  std::optional<int64_t> pass_keys;
  std::string tmp_dir;
  std::string links;
  std::string relay = "auto";

  void DeclareHost(Options& options);
  void DeclareTraining(Options& options);  // With the former.
};

}  // namespace mqgnn
