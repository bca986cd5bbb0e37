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

// GINE (Hu et al., 2020). The sum has a message on the node's own loop, in the place of its row.
Value SumWithEdges(Layer& layer, Value edges) {
  const Value product = layer.LinearTo(layer.inputs(), "edge.", edges, kFanIn, true);
  const Value messages = layer.Relu(layer.Add(layer.input(), product));
  const Value others = layer.Subtract(layer.Aggregate(messages), layer.Own(messages));
  return layer.Add(others, layer.Own(layer.input()));
}

Value Gin(Layer& layer) {
  const std::optional<Value> edges = layer.edge_features();
  const Value sum = edges ? SumWithEdges(layer, *edges) : layer.Aggregate(layer.input());
  const Value first = layer.HiddenLinear("mlp.0.", sum, kFanIn);
  return layer.Linear("mlp.1.", layer.Relu(first), kFanIn);
}

Value Rgcn(Layer& layer) {
  const Value root = layer.Linear("root.", layer.Own(layer.input()), kGlorot);
  return layer.Add(root, layer.SumOverRelations([&] {
    return layer.Linear("neighbors.", layer.Aggregate(layer.input()), kGlorot, false);
  }));
}

}  // namespace

ModelKind SageKind() {
  return {
      .name = "sage", .rule = AggregationRule::kSelfAndMean, .build = Sage, .takes_weights = true};
}
ModelKind SageMaxKind() { return {"sage-max", AggregationRule::kMean, SageMax}; }
ModelKind GinKind() {
  return {.name = "gin", .rule = AggregationRule::kSelfPlusSum, .build = Gin, .takes_edges = true};
}
ModelKind GcnKind() {
  return {.name = "gcn",
          .rule = AggregationRule::kSymmetric,
          .build = Gcn,
          .has_binary_form = true,
          .takes_weights = true};
}
ModelKind RgcnKind() {
  return {.name = "rgcn",
          .rule = AggregationRule::kMean,
          .build = Rgcn,
          .relational = true,
          .takes_weights = true};
}

}  // namespace mqgnn
