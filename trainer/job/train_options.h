#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/bfloat16.h"
#include "trainer/job/job_options.h"
#include "trainer/job/table_settings.h"
#include "trainer/racom/racom.h"

namespace mqgnn {

inline Precision PrecisionNamed(const std::string& name) {
  return name == "bf16" ? Precision::kBfloat16 : Precision::kFloat32;
}

struct TrainOptions {
  static constexpr int64_t kMostSplitDepth = 8;  // Each place in its queues takes a lane of MPI.
  JobOptions job;
  std::string output;
  bool overwrite = false;
  bool resume = false;
  std::string init_from;
  int64_t checkpoint_every = 0;
  double checkpoint_seconds = 600;
  bool trace = false;

  std::string model = "sage";
  int64_t hidden = 128;
  double dropout = 0.5;
  std::vector<int> fanout = {15, 10};
  std::string precision = "fp32";
  std::optional<int64_t> layers;
  std::optional<int64_t> heads;
  bool residual = false;
  bool layer_norm = false;
  bool binary = false;

  std::string task = "node";
  std::string target_type;
  std::string metric = "auto";
  std::string class_weights;
  std::string decoder = "dot";
  int64_t negatives = 1;
  std::optional<int64_t> eval_negatives;
  std::string pooling = "mean";

  std::string sampler = "neighbor";
  std::map<std::string, std::vector<int>> edge_fanout;  // By edge type.
  bool by_weight = false;
  double gns_share = 0.01;
  int64_t layer_size = 512;
  bool flat = false;
  bool debias = false;
  int64_t reuse_epochs = 1;
  std::optional<int64_t> reuse_memory;

  int64_t batch_size = 1024;
  std::optional<int64_t> epochs;
  int64_t steps = 0;  // 0 for no limit but the epochs.
  double learning_rate = 0.005;
  double weight_decay = 0.0005;
  double embedding_decay = 0;
  int64_t seed = 0;
  std::string optimizer = "adam";
  double momentum = 0.9;
  double clip = 0;
  std::string schedule = "constant";
  int64_t warmup = 0;

  int64_t eval_every = 1;
  std::vector<int> eval_fanout;
  bool no_eval = false;
  int64_t patience = 20;

  std::string strategy = "data";
  std::optional<int64_t> pieces;
  std::string mapping = "measured";
  std::string sync = "racom";
  std::optional<int64_t> staleness;
  std::optional<int64_t> sync_period;
  int64_t lockstep_start = RacomOptions().lockstep_start;
  std::optional<int64_t> queue_depth;
  std::optional<int64_t> cache;
  std::string server_sums = "auto";
  std::string wire = "fp32";
  std::string embeddings = "auto";
  TableSettings table;

  std::optional<int64_t> device_cache;
  std::string shard_cache = "auto";
  std::string sample_on = "auto";
  std::string gpu_product = "blas";

  void Declare(Options& options);

  // Fills in the defaults that depend on other options, and throws InputError for options that
  // contradict each other.
  void Resolve(const Options& options);

  bool full_batch() const { return strategy == "full"; }
  int64_t ExamplesPerStep() const { return full_batch() ? int64_t{1} << 50 : batch_size; }
  int64_t TotalSteps(int64_t steps_per_epoch) const;
  RacomOptions Synchronisation() const;
  OptimizerOptions Optimization(int64_t total_steps) const;

  // The settings that decide the result, or which collectives a rank joins, and so must agree
  // across ranks. By option.
  std::map<std::string, std::string> SharedSettings() const;

 private:
  void RequireCoherent() const;
};

}  // namespace mqgnn
