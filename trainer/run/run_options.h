#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/options.h"

namespace mqgnn {

// What `train`, `embed` and Python's Trainer are told about a run's folder, length and pauses.
struct RunOptions {
  std::string output;
  bool overwrite = false;
  bool resume = false;
  std::string init_from;
  std::optional<int64_t> epochs;
  int64_t usual_epochs = 100;         // Where neither they nor the steps are given.
  int64_t steps = 0;                  // 0 for no limit but the epochs.
  std::optional<int64_t> eval_every;  // Only `train` makes more of it than 1.
  std::vector<int> eval_fanout;
  std::optional<int64_t> eval_users;
  bool no_eval = false;
  bool eval_early = false;  // Before the first of those, also after epochs 1, 2, 4 and so on.
  int64_t patience = 20;
  int64_t checkpoint_every = 0;
  double checkpoint_seconds = 600;
  bool trace = false;

  // `usual` says what `auto` epochs are.
  void Declare(Options& options, const std::string& usual);
  int64_t TotalSteps(int64_t steps_per_epoch) const;
};

}  // namespace mqgnn
