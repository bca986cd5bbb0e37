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

// Where a step's results go, on the device that computes it.
struct StepOutput {
  std::span<float> gradient;
  float* loss = nullptr;
};

// A stack of layers, with ReLU and dropout between them and a softmax loss on top. It runs on
// LibTorch, which this header hides. It keeps no weights: each call takes them as a flat buffer, so
// the true, scratch and best weights all go through the same code.
class Model {
 public:
  explicit Model(ModelSpec spec)
      : spec_(std::move(spec)), shapes_(spec_.Shapes()), parameters_(spec_.Parameters()) {}

  const ModelSpec& spec() const { return spec_; }
  const std::vector<LayerShape>& shapes() const { return shapes_; }

  // Stage 5. Queues the batch's terms of the global mean loss, and their gradient. Both are zero
  // for a batch without seeds. The batch and the weights are on the stream's device.
  void LossAndGradient(Stream& stream, const std::shared_ptr<const Batch>& batch,
                       const TrainingMode& mode, std::span<const float> weights,
                       StepOutput output) const;

  // For inference, on the host: `rows` rows of one layer's output, activated unless it is the last.
  Array<float> ApplyLayer(int layer, SummedRows input, int64_t rows,
                          std::span<const float> weights) const;

 private:
  ModelSpec spec_;
  std::vector<LayerShape> shapes_;
  std::vector<Parameter> parameters_;
};

}  // namespace mqgnn
