#pragma once

#include <memory>
#include <span>
#include <vector>

#include "trainer/data/device_feed.h"
#include "trainer/data/step_work.h"
#include "trainer/job/job.h"
#include "trainer/model/runner/runner.h"
#include "trainer/parallel/options.h"

namespace mqgnn {

// A way to divide a step among the ranks.
class Strategy {
 public:
  virtual ~Strategy() = default;

  // Queues this rank's terms of the next step's gradient at `weights`. Their sum over the ranks is
  // the gradient of the mean loss of the global batch.
  virtual StepWork Step(std::span<const float> weights, StepOutput output) = 0;

  // A collective, for a strategy that evaluates by itself: the last layer's exact rows for some
  // nodes. The weights and the rows are on the host.
  virtual std::vector<float> LastRows(std::span<const float> /*weights*/,
                                      std::span<const NodeId> /*nodes*/) {
    return {};
  }

  // What it keeps on a GPU and evaluation may use too, if anything.
  virtual const DeviceFeed* device() const { return nullptr; }

  // A collective, after the last step.
  virtual void Finish() = 0;
};

// What the references refer to must outlive the strategy.
struct StrategySetup {
  Job& job;
  const Model& model;
  const Examples& training;
  const StrategyOptions& strategy;
  const SamplingOptions& sampling;
  const LoadingOptions& loading;
  TrainingMode mode;
  Range steps;  // Those still to take, at least one, counted from 0.
};

// All of these are collectives. A strategy takes what it keeps off the job's memory, and may start
// preparing batches.

// Each rank samples, gathers and computes its own seeds of every global batch, with no exchange
// between layers.
std::unique_ptr<Strategy> MakeDataParallel(const StrategySetup& setup);

// All ranks share one batch, as in GSplit (Polisetty et al.). A node is sampled, loaded and
// computed by the one rank that owns it, and rows cross between the layers.
std::unique_ptr<Strategy> MakeSplitParallel(const StrategySetup& setup);

// Every step computes every node from all its neighbours, as in ParGNN (Gu et al.). Each rank keeps
// some subgraphs, and computes a layer in pieces while boundary rows travel. It evaluates in the
// same way, so no rank ever holds the whole graph.
std::unique_ptr<Strategy> MakeFullBatch(const StrategySetup& setup);

inline std::unique_ptr<Strategy> MakeStrategy(const StrategySetup& setup) {
  if (setup.strategy.kind == StrategyOptions::Kind::kData) return MakeDataParallel(setup);
  return setup.strategy.full_batch() ? MakeFullBatch(setup) : MakeSplitParallel(setup);
}

}  // namespace mqgnn
