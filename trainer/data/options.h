#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/bfloat16.h"
#include "common/base/options.h"

namespace mqgnn {

// Which examples and neighbours a step has.
struct SamplingOptions {
  std::vector<int> fanout = {15, 10};
  std::optional<int64_t> layers;
  int64_t batch_size = 1024;
  int64_t seed = 0;
  std::string sampler = "neighbor";
  std::map<std::string, std::vector<int>> edge_fanout;  // By edge type.
  bool by_weight = false;
  double gns_share = 0.01;
  int64_t layer_size = 512;
  bool flat = false;
  bool debias = false;
  int64_t reuse_epochs = 1;
  std::optional<int64_t> reuse_memory;
  bool uniform_history = false;
  std::string window;

  void Declare(Options& options);
  // Fills in the fan-out, and throws InputError for options that contradict each other.
  void Resolve(const Options& options, bool full_batch);
  bool layer_wise() const;
};

enum class SampleOn : uint8_t { kAuto, kHost, kDevice };

void DeclareSampleOn(Options& options, SampleOn& place);

// How their rows get to the model.
struct LoadingOptions {
  std::optional<int64_t> queue_depth;
  std::optional<int64_t> cache;
  bool server_sums = true;
  Precision wire = Precision::kFloat32;
  std::optional<int64_t> device_cache;
  bool shard_cache = true;
  SampleOn sample_on = SampleOn::kAuto;

  void Declare(Options& options);
};

}  // namespace mqgnn
