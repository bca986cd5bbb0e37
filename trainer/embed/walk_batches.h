#pragma once

#include "trainer/embed/embed_options.h"
#include "trainer/embed/embedding.h"
#include "trainer/embed/walk_plan.h"

namespace mqgnn {

// One rank's share of one step. Its arrays are on the device that computes.
struct WalkBatch {
  PairLayout layout{};
  NodeInputs inputs;     // Of the places in its walks.
  SparseMatrix merging;  // Adds up the gradients of each vector's places.
  Array<float> offsets;  // As in ScorePairs.
  KeyPlan plan;          // This and the next are filled in as it joins a pass.
  Array<Row> table_rows;

  int64_t bytes() const {
    return inputs.bytes() + merging.bytes() + offsets.bytes() + plan.bytes() + table_rows.bytes();
  }
};

// Walks, and samples for the tower, without a word to any other rank. A rank takes whole groups of
// walks, so the pairs and negatives of a step are the same on any number. Safe to call from many
// threads.
class WalkBatches {
 public:
  // The references must outlive it. A step may take `memory` on its device.
  WalkBatches(const Job& job, const Embedding& embedding, const EmbedOptions& options,
              int64_t memory);

  const WalkPlan& plan() const { return plan_; }

  WalkBatch Sample(Executor& executor, int64_t step) const;

 private:
  Range OwnWalks(int64_t walks) const;

  const EmbedOptions& options_;
  const WalkGraph& graph_;
  int rank_;
  int ranks_;
  WalkPlan plan_;
  WalkRules rules_;
  InputSampler sampler_;
};

}  // namespace mqgnn
