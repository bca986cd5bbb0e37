#include "trainer/models/convolutions.h"

#include <ATen/ops/mm.h>
#include <c10/core/GradMode.h>

#include "trainer/models/forward.h"

namespace mqgnn {

struct Convolutions::Record {
  struct Layer {
    Place place;
    Edges edges;
    Weights leaves;  // The parameters, and then the input.
    at::Tensor output;
  };

  Blueprint blueprint;
  const float* weights;
  float* gradient;
  std::vector<Layer> layers;
};

Convolutions::Convolutions(Blueprint blueprint, Stream& stream, const float* weights,
                           float* gradient)
    : stream_(stream), record_(std::make_shared<Record>(std::move(blueprint), weights, gradient)) {
  record_->layers.resize(record_->blueprint.layers.size());
}

void Convolutions::Forward(int layer, const Edges& edges, MatrixView<const float> input,
                           float* output) {
  RunOn(stream_, [=, record = record_](const Place& given) {
    const bool training = record->gradient != nullptr;
    const c10::AutoGradMode recording(training);
    Record::Layer& saved = record->layers[layer] = {given, edges};
    const Place& place = saved.place;
    saved.leaves = ViewWeights(place, record->blueprint, record->weights);
    saved.leaves.push_back(place.View(input.data, {input.rows, input.columns}));
    for (const at::Tensor& leaf : saved.leaves) leaf.requires_grad_(training);
    saved.output = LayerRun(place, record->blueprint.layers[layer], saved.leaves,
                            {.ordinals = edges.destinations,
                             .edges = edges.by_relation,
                             .input = {.floats = saved.leaves.back()}})
                       .Output();
    const c10::NoGradGuard copying;
    place.View(output, saved.output.sizes()).copy_(saved.output);
    if (!training) saved = {};
  });
}

void Convolutions::Backward(int layer, const float* upstream, float* input_gradient) {
  RunOn(stream_, [=, record = record_](const Place& place) {
    Record::Layer& saved = record->layers[layer];
    const std::vector<at::Tensor> gradients =
        Gradients(saved.output, saved.leaves, place.View(upstream, saved.output.sizes()));
    const c10::NoGradGuard copying;
    Weights results = ViewWeights(place, record->blueprint, record->gradient);
    results.push_back(place.View(input_gradient, saved.leaves.back().sizes()));
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) results[i].copy_(gradients[i]);
    }
    saved = {};
  });
}

void MultiplyByTranspose(MatrixView<const float> left, MatrixView<const float> right, float* out) {
  const Place host;
  at::Tensor product = host.View(out, {left.rows, right.rows});
  at::mm_out(product, host.View(left.data, {left.rows, left.columns}),
             host.View(right.data, {right.rows, right.columns}).t());
}

}  // namespace mqgnn
