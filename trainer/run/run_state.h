#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "trainer/model/metrics.h"

namespace mqgnn {

// Follows validation scores. The metric picks the best, and the loss breaks ties, which are common
// on a small validation set. A run that has converged still finds a new best now and then by
// chance, so only a *clear* one makes it go on: by a thousandth of the metric, or a hundredth of
// the loss.
struct EarlyStopping {
  std::optional<Score> best;
  int64_t since_best = 0;      // The last clear one,
  std::optional<Score> clear;  // which this is.

  bool Observe(const Score& score);  // Returns whether it is the best so far.
};

// How far a run has come, as every kind of checkpoint of the commands has it.
struct RunState {
  std::string dataset;                          // Its identity.
  std::map<std::string, std::string> settings;  // Those that its ranks shared, by option.
  int64_t step = 0;
  int64_t best_step = 0;
  EarlyStopping stopping;
  int64_t metrics_bytes = 0;  // How much of metrics.jsonl leads up to it.

  nlohmann::json ToJson() const;
  static RunState FromJson(const nlohmann::json& fields);  // Which may have others too.
};

}  // namespace mqgnn
