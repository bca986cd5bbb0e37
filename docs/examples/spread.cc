// A model: GraphSAGE that sees how far the largest of its neighbours' values lie from their mean.

#include "trainer/model/layer.h"

namespace mqgnn {
namespace {

Layer::Value Spread(Layer& layer) {
  const Layer::Value rows = layer.input();
  const Layer::Value own = layer.Linear("own.", layer.Own(rows), Layer::Start::kFanIn);
  const Layer::Value both = layer.Join(layer.Aggregate(rows), layer.Maximum(rows));
  return layer.Add(own, layer.Linear("neighbors.", both, Layer::Start::kFanIn, false));
}

}  // namespace

ModelKind SpreadKind() { return {"spread", AggregationRule::kMean, Spread}; }

}  // namespace mqgnn
