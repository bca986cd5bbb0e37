#pragma once

#include "trainer/embed/encoder.h"
#include "trainer/embed/passes.h"
#include "trainer/parallel/racom/optimizer.h"

namespace mqgnn {

// Of one step, over all its pairs.
struct PairSums {
  float loss = 0;
  float pairs = 0;
};

// Takes the steps of a pass. In each, a key's gradients from all ranks are added up before its one
// update, and the tower's weights move in lockstep. So any number of ranks gives the same model.
class Learner {
 public:
  // `tower` is as in EmbeddingState. The references must outlive it.
  Learner(const Job& job, Embedding& embedding, const EmbedOptions& options,
          std::span<const float> tower, int64_t steps_done);

  // A collective, for a pass that has begun. Only the result, this rank's own terms, is copied to
  // the host, after the last step.
  std::vector<PairSums> Train(const WalkPass& pass);

  std::vector<float> Tower() const;

 private:
  void Step(Executor& executor, const std::shared_ptr<WalkBatch>& batch, float* sums);
  Array<float> VectorGradient(Executor& executor, const WalkBatch& batch, const float* vectors,
                              float* sums) const;

  const EmbedOptions& options_;
  const EmbeddingSpec& spec_;
  Communicator& comm_;
  Stream& stream_;
  EmbeddingTable& table_;
  GradientDescent optimizer_;
  TrainingState tower_;
  Array<float> gradients_;  // The tower's: this rank's, and then the sum of all.
  Encoder encoder_;
  Executor for_sums_;
  Executor for_step_;
};

}  // namespace mqgnn
