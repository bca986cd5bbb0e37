#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/inference/ranking.h"
#include "trainer/run/outcome.h"
#include "trainer/table/parameter_server.h"

namespace mqgnn {

// A run's results, as in summary.json. docs/embeddings.md defines each figure.
struct EmbedSummary {
  RankMetric metric;
  Outcome outcome;
  std::optional<RankScores> test;
  int64_t steps = 0;
  int64_t epochs = 0;
  int64_t best_step = 0;
  bool stopped_early = false;
  int ranks = 1;
  int threads = 1;
  std::string device;
  bool sampled_on_device = false;

  // The rest counts only this job's steps.
  int64_t timed_steps = 0;
  double pairs = 0;
  double seconds = 0;
  double waiting_seconds = 0;
  TableLayout table;
  int64_t passes = 0;
  int64_t pass_limit = 0;  // 0 if the table stayed in place.
  int64_t pass_keys = 0;   // Of all together.
  int64_t largest_pass = 0;
  int64_t disk_rows = 0;
  std::vector<LinkLoad> links;
  int64_t remote_bytes = 0;
  int64_t peak_rss_mib = 0;

  std::string ToJson(bool indented) const;
};

}  // namespace mqgnn
