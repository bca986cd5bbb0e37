#pragma once

#include <map>

#include "trainer/job/job_options.h"
#include "trainer/job/table_settings.h"
#include "trainer/strategies/embedding/spec.h"

namespace mqgnn {

// docs/embeddings.md has the defaults that depend on the method and the model.
struct EmbedOptions {
  JobOptions job;
  TableSettings table;
  std::string output;
  bool overwrite = false;
  bool resume = false;
  std::string init_from;
  int64_t checkpoint_every = 0;
  double checkpoint_seconds = 600;
  bool trace = false;

  std::string method = "deepwalk";
  std::string metapath;
  int64_t walks = 10;
  int64_t length = 24;
  int64_t window = 3;
  double p = 1;
  double q = 1;
  bool ignore_weights = false;
  std::string sample_on = "auto";

  std::string model = "skipgram";
  int64_t dim = 64;
  std::string context = "shared";
  std::string similarity = "dot";
  std::string slots = "all";
  std::optional<int64_t> slot_device_memory;
  std::vector<int> fanout;
  int64_t heads = 1;
  double alpha = 0.5;

  std::string loss = "softmax";
  int64_t negatives = 5;
  double temperature = 1;
  double margin = 0.5;
  double popularity = 0;

  std::string optimizer = "adagrad";
  double learning_rate = 0.05;
  double tower_rate = 0.001;
  double weight_decay = 0;
  int64_t batch_size = 256;
  int64_t epochs = 1;
  int64_t steps = 0;  // 0 for no limit but the epochs.
  int64_t seed = 0;
  std::optional<int64_t> pass_steps;

  std::string metric = "recall@20";
  int64_t eval_every = 1;
  std::optional<int64_t> eval_users;
  std::vector<int> eval_fanout;
  bool no_eval = false;
  int64_t patience = 5;

  void Declare(Options& options);

  // Fills in the defaults that depend on other options, and throws InputError for options that
  // contradict each other.
  void Resolve(const Options& options);

  EmbeddingSpec Spec(const GraphInfo& graph) const;
  int64_t group() const { return std::max<int64_t>(negatives + 1, 16); }  // As in PairLayout.

  // By option: those that a run cannot change as it goes on, and those that ranks must also share.
  using Settings = std::map<std::string, std::string>;
  Settings FixedSettings() const;
  Settings SharedSettings() const;
};

}  // namespace mqgnn
