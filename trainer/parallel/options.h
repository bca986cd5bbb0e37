#pragma once

#include <optional>

#include "common/base/options.h"
#include "trainer/parallel/racom/optimizer.h"
#include "trainer/parallel/racom/sync_controller.h"

namespace mqgnn {

// How a step is divided among the ranks.
struct StrategyOptions {
  enum class Kind : uint8_t { kData, kSplit, kFull };
  static constexpr int64_t kMostSplitDepth = 8;  // Each place in its queues takes a lane of MPI.

  Kind kind = Kind::kData;
  std::optional<int64_t> pieces;
  bool measures = true;  // Whether parts go to ranks by their times.

  void Declare(Options& options);
  bool full_batch() const { return kind == Kind::kFull; }
};

// How their gradients are shared.
struct SyncOptions {
  bool lockstep = false;
  std::optional<int64_t> staleness;
  std::optional<int64_t> period;
  int64_t lockstep_start = RacomOptions().lockstep_start;

  void Declare(Options& options);
  RacomOptions racom() const;
};

// All but the number of updates, and where the embeddings are.
void DeclareUpdates(Options& options, OptimizerOptions& update);

}  // namespace mqgnn
