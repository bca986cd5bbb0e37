#include "trainer/explain/explanation.h"

#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "common/store/description.h"
#include "trainer/explain/effects.h"
#include "trainer/infer/results/prediction.h"

namespace mqgnn {
namespace {

using Json = nlohmann::ordered_json;

class Wording {
 public:
  Wording(const ExplanationRequest& request, const std::vector<NodeId>& nodes)
      : graph_(request.graph), info_(graph_.info()) {
    for (size_t at = 0; std::string& id : request.ids_of(nodes)) ids_[nodes[at++]] = std::move(id);
  }

  // Sets `key` to its id, and `type_key` to its type if there are several.
  void Name(NodeId node, const char* key, const char* type_key, Json& out) const {
    const std::string& id = ids_.at(node);
    const std::optional<int64_t> number = ParseInteger(id);
    out[key] = number && !info_.GetColumn(kIdColumn).ragged ? Json(*number) : Json(id);
    if (info_.node_types.size() > 1) out[type_key] = info_.node_types[graph_.TypeOf(node)];
  }

  Json Of(const EdgeEffect& edge) const {
    Json out;
    Name(edge.source, "source", "source_type", out);
    Name(edge.target, "target", "target_type", out);
    if (!info_.edge_types.empty()) out["relation"] = info_.edge_types[edge.type].name;
    if (edge.time != kAlways) out["time"] = DescribeTime(edge.time, Clock::Of(info_));
    return Weighed(std::move(out), edge.effect);
  }

  Json Of(const FeatureEffect& feature) const {
    Json out;
    Name(feature.node, "id", "type", out);
    if (!feature.name.empty()) out["name"] = feature.name;
    if (!feature.category.empty()) out["value"] = feature.category;
    if (feature.number) out["value"] = ParseNumber(Format("{:.6g}", *feature.number)).value_or(0);
    return Weighed(std::move(out), feature.effect);
  }

 private:
  static Json Weighed(Json out, double effect) {
    out["importance"] = std::abs(effect);
    out["effect"] = effect;
    return out;
  }

  const DistGraph& graph_;
  const GraphInfo& info_;
  std::map<NodeId, std::string> ids_;
};

void AddPrediction(const ExplanationRequest& request, Json& out) {
  const TrainedModel& trained = request.trained;
  const Prediction said(trained, request.outputs, false);
  const auto best = std::ranges::max_element(request.outputs) - request.outputs.begin();
  if (trained.label_names.empty()) {
    out["prediction"] = said.value;
    out["effects_on"] = trained.spec.scores_links() ? "the link's logit" : "the prediction";
    return;
  }
  out["prediction"] =
      trained.spec.label_kind == LabelKind::kClass ? Json(said.labels[0]) : Json(said.labels);
  out["score"] = said.value;
  out["effects_on"] = "the log-odds of " + trained.label_names[best];
}

}  // namespace

void RequireExplainable(const ModelSpec& spec) {
  const auto has_features = [](const NodeInput& input) { return input.features > 0; };
  if (spec.kind().reads_edges ||
      (!spec.timed && (spec.features > 0 || std::ranges::any_of(spec.inputs, has_features))))
    return;
  throw InputError(
      "--model {} scores a pair by two learned rows, so no edge or column can explain it; train "
      "with --model sage",
      spec.name);
}

Json Explain(const ExplanationRequest& request) {
  const auto& [graph, trained, model, example, outputs, most, memory, ids_of] = request;
  if (!AllFinite(outputs))
    throw Error("the model's output is not finite; check the scale of the features");
  Effects effects =
      EffectsOn(graph, model, trained.weights, PickExamples(example, std::array<int64_t, 1>{0}),
                DirectionOf(model, outputs),
                {.most_edges = EdgesThatFit(model, EffectOptions().most_edges, memory),
                 .most_features = most});
  effects.edges.resize(std::min<int64_t>(most, std::ssize(effects.edges)));
  const std::vector<FeatureEffect> features = effects.features.Strongest();
  FeatureEffects by_node(graph, most);
  for (const auto& [node, effect] : effects.features.by_node)
    by_node.Add({.node = node, .effect = effect});
  const std::vector<FeatureEffect> neighbors = by_node.Strongest();
  std::vector<NodeId> nodes(example.nodes.begin(), example.nodes.end());
  for (const EdgeEffect& edge : effects.edges)
    nodes.insert(nodes.end(), {edge.source, edge.target});
  for (const auto* some : {&features, &neighbors})
    std::ranges::transform(*some, std::back_inserter(nodes), &FeatureEffect::node);
  const Wording wording(request, nodes);
  Json out = Json::object();
  if (trained.spec.takes_pairs()) {
    const auto end = [&](int at) {
      return example.nodes[Index(example.readout.entries[at].column)];
    };
    wording.Name(end(0), "source", "source_type", out);
    wording.Name(end(1), "target", "target_type", out);
    if (const std::vector<std::string>& names = trained.spec.link_relations; !names.empty())
      out["relation"] = names[Index(example.relations.entries[0].column)];
  } else if (trained.spec.pools()) {
    out["graph"] = graph.UserIds(example.nodes.span().first(1), kGraphColumn)[0];
  } else {
    wording.Name(example.nodes[0], "id", "type", out);
  }
  if (trained.spec.timed) out["time"] = DescribeTime(example.times[0], Clock::Of(graph.info()));
  AddPrediction(request, out);
  out["sampled"] = effects.sampled;
  for (const char* list : {"edges", "features", "nodes"}) out[list] = Json::array();
  for (const EdgeEffect& edge : effects.edges) out["edges"].push_back(wording.Of(edge));
  for (const FeatureEffect& feature : features) out["features"].push_back(wording.Of(feature));
  for (const FeatureEffect& node : neighbors) out["nodes"].push_back(wording.Of(node));
  return out;
}

}  // namespace mqgnn
