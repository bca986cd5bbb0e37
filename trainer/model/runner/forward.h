#pragma once

#include <functional>

#include "trainer/model/runner/ops.h"
#include "trainer/model/runner/runner.h"

// A blueprint's pieces, as the runner has LibTorch compute them.
namespace mqgnn {

// Runs `work` on the host, or queues it on a GPU's stream as QueueTorchWork does.
void RunOn(Stream& stream, const std::function<void(const Place&)>& work);

Weights ViewWeights(const Place& place, const Blueprint& blueprint, const float* weights);

// As one matrix, which only views rows that are consecutive already.
at::Tensor DenseRows(const Place& place, const LayerRows& input);

// Turns typed inputs into a row for each node: by its type's linear map, or as a learned row. The
// gradient is by hand, since autograd would make one for every row of a table.
class InputEncoder {
 public:
  // The model and the inputs must outlive it.
  InputEncoder(const Model& model, const Inputs& inputs, RowLender::Loan loan)
      : model_(&model), inputs_(&inputs), loan_(loan) {}

  at::Tensor Forward(const Place& place, const Weights& weights);
  // Adds to `gradients`, and overwrites the loan's.
  void Backward(const Place& place, const at::Tensor& upstream, const Weights& gradients) const;

 private:
  const Model* model_;
  const Inputs* inputs_;
  RowLender::Loan loan_;
  std::vector<at::Tensor> features_;  // By type.
};

// The outputs, from the last layer's rows. `readout` gives a link two rows, and a graph one.
at::Tensor ApplyHead(const Place& place, const Model& model, const Weights& weights,
                     const Aggregation& readout, const at::Tensor& rows);

// The examples' terms of the global mean loss, from the last layer's rows.
at::Tensor LossOf(const Place& place, const Model& model, const Weights& weights,
                  const at::Tensor& rows, const Targets& targets);

// Works out a layer's operations on demand, each once.
class LayerRun {
 public:
  struct Context {
    int64_t destinations;  // They are the first input rows.
    const LayerEdges* edges;
    Dropout dropout;  // Of the output.
    // The input. Unless it is packed it is in `floats`, whatever the layer.
    BinaryInput input;
    const Weights& gradients;
    Precision precision;
  };

  // The references must outlive the backward pass.
  LayerRun(const Place& place, const std::vector<Operation>& layer, const Weights& weights,
           Context context)
      : place_(place),
        layer_(layer),
        weights_(weights),
        context_(std::move(context)),
        values_(layer.size()) {}

  void Give(int operation, const at::Tensor& value) { values_[operation] = value; }
  const at::Tensor& Value(int operation);
  const at::Tensor& Output() { return Value(static_cast<int>(layer_.size()) - 1); }

 private:
  at::Tensor Compute(const Operation& step);
  at::Tensor ByGroup(const Operation& step, const Aggregation* summed = nullptr);
  const RowGroups& GroupsOf(const Operation& step) const;

  const Place& place_;
  const std::vector<Operation>& layer_;
  const Weights& weights_;
  Context context_;
  std::vector<at::Tensor> values_;
};

}  // namespace mqgnn
