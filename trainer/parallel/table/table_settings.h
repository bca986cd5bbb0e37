#pragma once

#include "common/base/files.h"
#include "common/base/options.h"

namespace mqgnn {

// What a command that holds an embedding table is told about it.
struct TableSettings {
  enum class Embeddings : uint8_t { kAuto, kDense, kTable };

  Embeddings embeddings = Embeddings::kAuto;  // Where `train` keeps its own.
  std::optional<int64_t> memory;
  std::optional<int64_t> device_memory;
  std::optional<int64_t> pass_keys;
  std::string tmp_dir;
  std::string links;
  bool relays = true;

  // For what does not fit in memory. Throws InputError unless this host has it.
  Path ScratchFolder(const Path& output) const;

  void DeclareHost(Options& options);
  void DeclareTraining(Options& options);  // With the former.
};

}  // namespace mqgnn
