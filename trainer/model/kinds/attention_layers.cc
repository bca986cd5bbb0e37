// PyTorch Geometric's GATConv, GATv2Conv and TransformerConv. The softmax weighs a drawn edge by
// the neighbours that it stands for, so a node's own term has the share that it has in inference.

#include "trainer/model/layer.h"

namespace mqgnn {
namespace {

using Value = Layer::Value;
using enum Layer::Start;

Value Gat(Layer& layer) {
  const Value values = layer.Linear("", layer.input(), kGlorot, false);
  Value keys = layer.HeadScores("attention.source", values);
  const Value queries = layer.Own(layer.HeadScores("attention.target", values));
  if (const std::optional<Value> edges = layer.edge_features()) {
    const Value product = layer.Linear("edge.", *edges, kGlorot, false);
    keys = layer.Add(keys, layer.HeadScores("attention.edge", product));
  }
  return layer.Bias(layer.Attend(Scoring::kAdditive, queries, keys, values));
}

Value Gatv2(Layer& layer) {
  const Value sources = layer.Linear("source.", layer.input(), kGlorot);
  const Value targets = layer.Linear("target.", layer.Own(layer.input()), kGlorot);
  Value keys = sources;
  if (const std::optional<Value> edges = layer.edge_features())
    keys = layer.Add(keys, layer.Linear("edge.", *edges, kGlorot, false));
  return layer.Bias(layer.Attend(Scoring::kDynamic, targets, keys, sources));
}

Value Transformer(Layer& layer) {
  const Value own = layer.Own(layer.input());
  const Value queries = layer.Linear("query.", own, kFanIn);
  // A bias of the keys would add the same to all of a node's scores.
  Value keys = layer.Linear("key.", layer.input(), kFanIn, false);
  Value values = layer.Linear("value.", layer.input(), kFanIn);
  if (const std::optional<Value> edges = layer.edge_features()) {
    const Value product = layer.Linear("edge.", *edges, kFanIn, false);
    keys = layer.Add(keys, product);
    values = layer.Add(values, product);
  }
  const Value attended = layer.Attend(Scoring::kDotProduct, queries, keys, values);
  return layer.Add(attended, layer.Linear("skip.", own, kFanIn));
}

}  // namespace

ModelKind GatKind() {
  return {.name = "gat",
          .rule = AggregationRule::kSelfPlusSum,
          .build = Gat,
          .has_heads = true,
          .takes_edges = true};
}
ModelKind Gatv2Kind() {
  return {.name = "gatv2",
          .rule = AggregationRule::kSelfPlusSum,
          .build = Gatv2,
          .has_heads = true,
          .takes_edges = true};
}
ModelKind TransformerKind() {
  return {.name = "transformer",
          .rule = AggregationRule::kMean,
          .build = Transformer,
          .has_heads = true,
          .takes_edges = true};
}

}  // namespace mqgnn
