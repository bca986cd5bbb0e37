#include "trainer/explain/effects.h"

#include "common/kernels/softmax.h"

namespace mqgnn {
namespace {

void KeepStrongest(std::vector<FeatureEffect>& all, int64_t most) {
  std::ranges::stable_sort(all, std::greater(),
                           [](const FeatureEffect& each) { return std::abs(each.effect); });
  all.resize(std::min<int64_t>(most, std::ssize(all)));
}

}  // namespace

std::vector<float> DirectionOf(const Model& model, std::span<const float> outputs) {
  const auto best = std::ranges::max_element(outputs) - outputs.begin();
  std::vector<float> direction(outputs.size());
  if (model.spec().label_kind == LabelKind::kClass && outputs.size() > 1) {
    std::vector<float> others(outputs.begin(), outputs.end());
    others[best] = std::ranges::min(outputs) - 100;
    const Softmax softmax(others, direction.data());
    for (float& share : direction) share /= -static_cast<float>(softmax.total);
  }
  direction[best] = static_cast<float>(model.calibration().label_scale);
  return direction;
}

int64_t EdgesThatFit(const Model& model, int64_t preferred, int64_t memory) {
  int64_t floats = 0;
  for (const LayerShape& shape : model.shapes())
    floats += 8 * shape.input_width + 2 * shape.Floats(1, 1, 1);
  return std::clamp<int64_t>(memory / (4 * floats + 256), 1, preferred);
}

void FeatureEffects::Add(FeatureEffect feature) {
  if (auto other = of_edges.extract({feature.node, feature.name})) feature.effect += other.mapped();
  if (feature.effect == 0) return;
  by_node[feature.node] += feature.effect;
  by_column[{graph_->TypeOf(feature.node), feature.name}] += std::abs(feature.effect);
  const bool full = std::ssize(kept_) > 2 * most_ + 1024;
  if (most_ > 0) kept_.push_back(std::move(feature));
  if (full) KeepStrongest(kept_, most_);
}

std::vector<FeatureEffect> FeatureEffects::Strongest() const {
  std::vector<FeatureEffect> all = kept_;
  KeepStrongest(all, most_);
  return all;
}

Effects EffectsOn(const DistGraph& graph, const Model& model, std::span<const float> weights,
                  Seeds seeds, std::span<const float> direction, const EffectOptions& options) {
  const Surroundings around(graph, model, std::move(seeds), options.most_edges);
  const auto [start, end] = InputEnds(graph, model, weights, around);
  const Slopes slopes = SlopesAlong({model, weights, around.batch, around.picks, start, end,
                                     around.usual_summaries, direction, options.steps});
  Effects effects{.features = {graph, options.most_features}, .sampled = around.sampled};
  for (const Block& block : around.batch.blocks) effects.drawn += block.num_sources();
  AddEdgeEffects(graph, model, around, slopes, effects);
  AddNodeEffects(graph, model, weights, around, end, slopes.inputs, effects.features);
  for (const auto& [key, effect] : std::exchange(effects.features.of_edges, {}))
    effects.features.Add({.node = key.first, .name = key.second, .effect = effect});
  return effects;
}

}  // namespace mqgnn
