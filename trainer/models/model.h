#pragma once

#include <span>
#include <vector>

#include "common/kernels/hidden_layer.h"
#include "trainer/models/model_spec.h"
#include "trainer/pipeline/batch.h"

namespace mqgnn {

struct TrainingMode {
  float dropout = 0;
  Precision precision = Precision::kFloat32;
  bool fused = false;  // Whether a GPU computes the first layer in one kernel, without cuBLAS.
};

// Keeps a model's learned embeddings apart from its weights. Every rank calls both in every step.
class RowLender {
 public:
  // A row for each of the batch's `numbers`, type by type, and room for their gradient.
  struct Loan {
    const float* rows = nullptr;
    float* gradient = nullptr;
  };

  virtual ~RowLender() = default;

  virtual Loan Lend(const Batch& batch) = 0;
  virtual void TakeBack() = 0;
};

// Where a step's results go, on the device that computes it.
struct StepOutput {
  std::span<float> gradient;
  float* loss = nullptr;
  RowLender* lender = nullptr;  // For a model WithoutEmbeddings.
};

// Rows of a layer's input, for inference. The destinations, if any, are the first of them.
struct LayerInput {
  RowsView rows;
  int64_t count = 0;
  std::span<const Ordinal> destinations;
};

// A stack of layers, a head and a loss. It runs on LibTorch, which this header hides. It keeps no
// weights: each call takes them as a flat buffer, so the true, scratch and best weights all go
// through the same code.
class Model {
 public:
  explicit Model(ModelSpec spec, Calibration calibration = {})
      : spec_(std::move(spec)), calibration_(std::move(calibration)), blueprint_(spec_.LayOut()) {}

  // For training with a RowLender: the same model, whose weights lack those rows.
  Model WithoutEmbeddings() const;

  const ModelSpec& spec() const { return spec_; }
  const Calibration& calibration() const { return calibration_; }
  const Blueprint& blueprint() const { return blueprint_; }
  const std::vector<LayerShape>& shapes() const { return blueprint_.shapes; }
  InputPlan input_plan() const;

  // Stage 5. Queues the batch's terms of the global mean loss, and their gradient. Both are zero
  // for a batch without seeds. The batch and the weights are on the stream's device.
  void LossAndGradient(Stream& stream, const std::shared_ptr<const Batch>& batch,
                       const TrainingMode& mode, std::span<const float> weights,
                       StepOutput output) const;

  // The rest is for inference, on the host.

  // `rows` rows of a fused layer's output, activated unless it is the last.
  Array<float> ApplyLayer(int layer, SummedRows input, int64_t rows,
                          std::span<const float> weights) const;

  // The values of some operations of any other layer. Those that cross the edges must be `given`,
  // which is by operation, if they are needed.
  std::vector<Array<float>> Compute(int layer, std::span<const int> operations,
                                    const LayerInput& input, std::span<const float* const> given,
                                    std::span<const float> weights) const;

  Array<float> Encode(std::span<const TypedRows> typed, std::span<const float> weights) const;

  // The outputs of the links or graphs that `readout` picks from the last layer's `rows`.
  Array<float> ApplyHead(const Aggregation& readout, const float* rows,
                         std::span<const float> weights) const;

 private:
  ModelSpec spec_;
  Calibration calibration_;
  Blueprint blueprint_;
};

}  // namespace mqgnn
