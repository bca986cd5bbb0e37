#include "trainer/models/model.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>

#include "trainer/ops/ops.h"

namespace mqgnn {
namespace {

at::Tensor View(const float* data, at::IntArrayRef shape) {
  return at::from_blob(const_cast<float*>(data), shape, at::kFloat);
}

Array<float> ToArray(const at::Tensor& tensor) {
  return {std::make_shared<at::Tensor>(tensor),
          {tensor.data_ptr<float>(), static_cast<size_t>(tensor.numel())}};
}

// One layer's parameters, as views of the flat buffer. It maps a block and its source rows to
// destination rows, and knows nothing of where they come from.
class Layer {
 public:
  Layer(const LayerShape& shape, std::span<const Parameter> parameters, int index,
        std::span<const float> weights)
      : shape_(shape), last_(2 * (index + size_t{1}) == parameters.size()) {
    for (const Parameter& parameter : parameters.subspan(2 * static_cast<size_t>(index), 2)) {
      tensors_.push_back(View(&weights[parameter.values.begin], parameter.shape));
    }
  }

  const std::vector<at::Tensor>& parameters() const { return tensors_; }

  // From fixed rows, which are read in place.
  at::Tensor Forward(const Aggregation& aggregation, RowsView input, const Dropout& dropout) const {
    return FromSums(AggregateFixed(aggregation.forward, input), dropout);
  }

  at::Tensor Forward(const Aggregation& aggregation, const at::Tensor& input,
                     const Dropout& dropout) const {
    if (aggregation.order == Order::kAggregateFirst) {
      return FromSums(Aggregate(aggregation, input), dropout);
    }
    const at::Tensor by_term = weight()
                                   .view({shape_.output_width, -1, shape_.input_width})
                                   .transpose(0, 1)
                                   .reshape({-1, shape_.input_width});
    const at::Tensor products = input.mm(by_term.t()).view({-1, shape_.output_width});
    return Finish(Aggregate(aggregation, products), dropout);
  }

  at::Tensor FromSums(const at::Tensor& sums, const Dropout& dropout) const {
    return Finish(sums.view({-1, shape_.aggregated_width()}).mm(weight().t()), dropout);
  }

 private:
  const at::Tensor& weight() const { return tensors_[0]; }
  const at::Tensor& bias() const { return tensors_[1]; }

  at::Tensor Finish(const at::Tensor& values, const Dropout& dropout) const {
    return last_ ? values.add(bias()) : ActivateInPlace(values, bias(), dropout);
  }

  LayerShape shape_;
  bool last_;
  std::vector<at::Tensor> tensors_;
};

}  // namespace

float Model::LossAndGradient(const Batch& batch, float dropout, std::span<const float> weights,
                             std::span<float> gradient) const {
  if (batch.labels.empty()) {
    std::ranges::fill(gradient, 0.0F);
    return 0;
  }
  const c10::AutoGradMode recording(true);
  std::vector<at::Tensor> parameters;
  at::Tensor rows;
  for (int index = 0; index < spec_.layers; ++index) {
    const Layer layer(shapes_[index], parameters_, index, weights);
    for (const at::Tensor& tensor : layer.parameters()) {
      parameters.push_back(tensor.requires_grad_());
    }
    const Dropout mask{.rate = dropout,
                       .key = batch.dropout_key.With(index),
                       .ordinals = batch.blocks[index].ordinals};
    const RowsView features{.addresses = batch.features.addresses.data(), .width = spec_.features};
    rows = index == 0 ? layer.Forward(batch.aggregations[0], features, mask)
                      : layer.Forward(batch.aggregations[index], rows, mask);
  }
  const at::Tensor labels =
      at::from_blob(const_cast<int64_t*>(batch.labels.data()), {batch.labels.size()}, at::kLong);
  const at::Tensor loss =
      at::cross_entropy_loss(rows, labels, {}, at::Reduction::Sum).div(batch.global_seeds);

  const std::vector<at::Tensor> gradients = Gradients(loss, parameters);
  const c10::NoGradGuard copying;
  for (size_t i = 0; i < gradients.size(); ++i) {
    View(&gradient[parameters_[i].values.begin], parameters_[i].shape).copy_(gradients[i]);
  }
  return loss.item<float>();
}

Array<float> Model::ApplyLayerToSums(int layer, MatrixView<const float> sums,
                                     std::span<const float> weights) const {
  const Layer bound(shapes_[layer], parameters_, layer, weights);
  return ToArray(bound.FromSums(View(sums.data, {sums.rows, sums.columns}), {}));
}

}  // namespace mqgnn
