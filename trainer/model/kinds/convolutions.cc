// Layers whose edges have fixed weights. Each computes what PyTorch Geometric's of its name does.

#include "trainer/model/layer.h"

namespace mqgnn {
namespace {

using Value = Layer::Value;
using enum Layer::Start;

Value Sage(Layer& layer) { return layer.Linear("", layer.Aggregate(layer.input()), kFanIn); }

Value SageMax(Layer& layer) {
  const Value own = layer.Own(layer.input());
  return layer.Linear("", layer.Join(own, layer.Maximum(layer.input())), kFanIn);
}

// The binary form is Bi-GCN (Wang et al., 2021).
Value Gcn(Layer& layer) {
  if (layer.binary()) return layer.Aggregate(layer.BinaryLinear());
  return layer.Linear("", layer.Aggregate(layer.input()), kGlorot);
}

Value Gin(Layer& layer) {
  const Value first = layer.HiddenLinear("mlp.0.", layer.Aggregate(layer.input()), kFanIn);
  return layer.Linear("mlp.1.", layer.Relu(first), kFanIn);
}

Value Rgcn(Layer& layer) {
  const Value root = layer.Linear("root.", layer.Own(layer.input()), kGlorot);
  return layer.Add(root, layer.SumOverRelations([&] {
    return layer.Linear("neighbors.", layer.Aggregate(layer.input()), kGlorot, false);
  }));
}

}  // namespace

ModelKind SageKind() { return {"sage", AggregationRule::kSelfAndMean, Sage}; }
ModelKind SageMaxKind() { return {"sage-max", AggregationRule::kMean, SageMax}; }
ModelKind GinKind() { return {"gin", AggregationRule::kSelfPlusSum, Gin}; }
ModelKind GcnKind() {
  return {
      .name = "gcn", .rule = AggregationRule::kSymmetric, .build = Gcn, .has_binary_form = true};
}
ModelKind RgcnKind() {
  return {.name = "rgcn", .rule = AggregationRule::kMean, .build = Rgcn, .relational = true};
}

}  // namespace mqgnn
