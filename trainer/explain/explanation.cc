#include "trainer/explain/explanation.h"

#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "common/kernels/softmax.h"
#include "common/store/description.h"
#include "trainer/explain/effects.h"
#include "trainer/infer/results/prediction.h"

namespace mqgnn {
namespace {

using Json = nlohmann::ordered_json;

// The gradient of what is explained: a number, or the log-odds of the likeliest class or label.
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

int64_t MostEdges(const Model& model, int64_t preferred, int64_t memory) {
  int64_t floats = 0;
  for (const LayerShape& shape : model.shapes())
    floats += 8 * shape.input_width + 2 * shape.Floats(1, 1, 1);
  return std::clamp<int64_t>(memory / (4 * floats + 256), 1, preferred);
}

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

Json SharesOf(const std::map<std::string, double>& sums) {
  constexpr size_t kMost = 20;
  std::vector<std::pair<double, std::string>> sorted;
  double total = 0;
  for (const auto& [name, sum] : sums) {
    sorted.emplace_back(-sum, name);
    total += sum;
  }
  std::ranges::sort(sorted);
  Json all = Json::array();
  for (const auto& [sum, name] : std::span(sorted).first(std::min(kMost, sorted.size())))
    all.push_back({{"name", name}, {"share", -sum / total}});
  return all;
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
  Effects effects = EffectsOn(
      graph, model, trained.weights, PickExamples(example, std::array<int64_t, 1>{0}),
      DirectionOf(model, outputs),
      {.most_edges = MostEdges(model, EffectOptions().most_edges, memory), .most_features = most});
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

Json WhatMatters(const Job& job, const Model& model, std::span<const float> weights,
                 const Seeds& examples, std::span<const float> outputs) {
  const GraphInfo& info = job.graph.info();
  if (!model.spec().kind().reads_edges ||
      (FeatureNamesOf(info).empty() && info.edge_types.size() < 2 && model.spec().summary == 0 &&
       model.spec().edge_features == 0))
    return nullptr;
  std::vector<float> direction;
  for (const Range row : Chunks(std::ssize(outputs), model.spec().classes)) {
    // Of two classes it is always the second, or examples would cancel in the rows that they share.
    const bool two = model.spec().label_kind == LabelKind::kClass && row.size() == 2;
    std::ranges::copy(two ? std::vector<float>{-1, 1} : DirectionOf(model, Within(outputs, row)),
                      std::back_inserter(direction));
  }
  std::map<std::string, double> columns;
  std::map<std::string, double> relations;
  // With times nothing is sampled, so the first example shows how many fit at once.
  const int64_t most =
      MostEdges(model, model.spec().timed ? 30'000 : 10'000, job.memory.Of(kResultShare));
  for (Range some{0, model.spec().timed ? 1 : examples.count}; some.begin < examples.count;) {
    const int64_t width = model.spec().classes;
    const Effects effects = EffectsOn(job.graph, model, weights, PickExamples(examples, some),
                                      Within(direction, {some.begin * width, some.end * width}),
                                      {.steps = 3, .most_edges = most});
    const int64_t next =
        std::clamp<int64_t>(most * some.size() / effects.drawn, 1, 8 * some.size());
    some = {some.end, std::min(examples.count, some.end + next)};
    for (const auto& [key, sum] : effects.features.by_column)
      columns[(info.node_types.size() > 1 ? info.node_types[key.first] + "." : "") + key.second] +=
          sum;
    for (const EdgeEffect& edge :
         info.edge_types.size() > 1 ? effects.edges : std::vector<EdgeEffect>()) {
      const int type = std::min(edge.type, ReverseOf(info, edge.type).value_or(edge.type));
      relations[info.edge_types[type].name] += std::abs(edge.effect);
    }
  }
  std::array<std::map<std::string, double>, 2> all;
  for (const std::string& text :
       GatherStrings(job.comm, nlohmann::json::array({columns, relations}).dump())) {
    const auto own =
        nlohmann::json::parse(text).get<std::array<std::map<std::string, double>, 2>>();
    for (const size_t list : {0, 1}) {
      for (const auto& [name, sum] : own[list]) all[list][name] += sum;
    }
  }
  return {{"examples", SumOverRanks(job.comm, std::vector{examples.count})[0]},
          {"columns", SharesOf(all[0])},
          {"relations", SharesOf(all[1])}};
}

}  // namespace mqgnn
