#include "trainer/engine/evaluation.h"

namespace mqgnn {
namespace {

struct Tally {
  double nodes = 0;
  double correct = 0;
  double loss = 0;
};

}  // namespace

Score Evaluate(const Job& job, const Model& model, std::span<const float> weights,
               const LabelledItems& own, const InferenceOptions& options) {
  Tally mine;
  const auto count = [&](Range positions, MatrixView<const float> logits) {
    for (int64_t i = 0; i < logits.rows; ++i) {
      const int32_t label = own.labels[positions.begin + i];
      const Softmax softmax(std::span(logits.row(i), logits.columns));
      mine.nodes += 1;
      mine.correct += softmax.best == label ? 1 : 0;
      mine.loss -= softmax.LogProbability(logits.row(i)[label]);
    }
  };
  Infer(job.graph, model, weights, own.items.nodes, options, count);
  Tally all;
  for (const Tally& tally : GatherValues(job.comm, mine)) {
    all = {all.nodes + tally.nodes, all.correct + tally.correct, all.loss + tally.loss};
  }
  return {.metric = all.correct / all.nodes, .loss = all.loss / all.nodes};
}

}  // namespace mqgnn
