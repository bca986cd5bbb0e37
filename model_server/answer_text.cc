#include "model_server/answer_text.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "common/graph/node_types.h"
#include "model_server/extension.h"
#include "trainer/infer/results/prediction.h"

namespace mqgnn {
namespace {

void AppendNumber(auto number, std::string& text) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void CloseList(char bracket, std::string& text) {
  if (text.back() == ',') text.pop_back();
  text += bracket;
}

void AppendPrediction(const TrainedModel& model, std::span<const float> outputs, bool probabilities,
                      std::string& text) {
  const Prediction said(model, outputs, probabilities);
  text += R"(,"prediction":)";
  if (model.spec.label_kind == LabelKind::kNumber) return AppendNumber(said.value, text);
  if (model.spec.label_kind == LabelKind::kClass) {
    text += JsonString(said.labels[0]);
  } else {
    text += '[';
    for (const std::string_view label : said.labels) text += JsonString(label) + ',';
    CloseList(']', text);
  }
  AppendNumber(static_cast<float>(said.value), text += R"(,"score":)");
  if (!probabilities) return;
  text += R"(,"probabilities":{)";
  for (size_t i = 0; const double probability : said.probabilities) {
    AppendNumber(static_cast<float>(probability), text += JsonString(model.label_names[i++]) + ':');
    text += ',';
  }
  CloseList('}', text);
}

std::string RecommendationText(const Question& question, const GraphInfo& graph) {
  const Recommendations& found = *question.recommendations;
  const bool numbers = !graph.GetColumn(kIdColumn).ragged;
  std::string text = R"({"recommendations":[)";
  auto id = found.ids.begin();
  for (size_t source = 0; source < found.best.size(); ++source) {
    text += Format(R"({{"id":{},"targets":[)", question.ids[source]);
    for (const Match& match : found.best[source]) {
      text += Format(R"({{"id":{},"score":)", numbers ? *id : JsonString(*id));
      AppendNumber(match.score, text);
      text += "},";
      ++id;
    }
    CloseList(']', text);
    text += "},";
  }
  CloseList(']', text);
  if (found.index_recall) text += Format(R"(,"index_recall":{:.4f})", *found.index_recall);
  return text + "}";
}

}  // namespace

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string AnswerText(const Question& question, const Deployment& deployment,
                       std::span<const float> rows) {
  if (question.recommendations) return RecommendationText(question, deployment.graph().info());
  if (question.reasons) return question.reasons->text;
  constexpr std::array kKeys = {"predictions", "embeddings", "links"};
  const size_t ends = question.pairs ? 2 : 1;
  const size_t count = question.ids.size() / ends;
  const TrainedModel* trained = deployment.trained();
  std::string text = Format(R"({{"{}":[)", kKeys[Index(question.asked)]);
  for (size_t i = 0; i < count; ++i) {
    const std::span<const float> row = rows.subspan(i * (rows.size() / count), rows.size() / count);
    const std::string& id = question.ids[i * ends];
    if (!AllFinite(row))
      throw Error("the model's output for {} is not finite; check the scale of the features", id);
    text += (ends == 2 ? R"({"source":)" : R"({"id":)") + id;
    if (ends == 2) text += R"(,"target":)" + question.ids[i * ends + 1];
    if (!question.relations.empty()) text += R"(,"relation":)" + question.relations[i];
    if (question.asked == Asked::kPredictions ||
        (ends == 2 && trained != nullptr && trained->spec.labels_edges)) {
      AppendPrediction(*trained, row, question.probabilities, text);
    } else if (question.asked == Asked::kLinks) {
      text += R"(,"score":)";
      trained != nullptr ? AppendNumber(Prediction(*trained, row, false).value, text)
                         : AppendNumber(row[0], text);
    } else {
      text += R"(,"embedding":[)";
      for (const float value : row) {
        AppendNumber(value, text);
        text += ',';
      }
      CloseList(']', text);
    }
    text += "},";
  }
  CloseList(']', text);
  return text + "}";
}

std::string DescriptionOf(const Deployment& deployment) {
  using Json = nlohmann::ordered_json;
  const GraphInfo& graph = deployment.graph().info();
  const TrainedModel* trained = deployment.trained();
  const char* task = trained == nullptr             ? "embed"
                     : trained->spec.scores_links() ? "link"
                     : trained->spec.labels_edges   ? "edge"
                     : trained->spec.pools()        ? "graph"
                                                    : "node";
  Json features = Json::array();
  for (int type = 0; type < CountNodeTypes(graph); ++type) {
    std::vector<std::string> names = FeatureNamesOfType(graph, type);
    const size_t count = names.size();
    std::erase(names, "");
    features.push_back({{"count", count}, {"names", names}});
  }
  Json edge_types = Json::array();
  for (const EdgeType& type : graph.edge_types) {
    edge_types.push_back({{"name", type.name},
                          {"source", graph.node_types[type.source]},
                          {"target", graph.node_types[type.target]}});
  }
  return Json{
      {"model", deployment.version()},
      {"task", task},
      {"layers", deployment.layers()},
      {"dim", trained != nullptr ? trained->spec.vector_width() : deployment.embedding()->dim},
      {"labels", trained != nullptr ? trained->label_names : std::vector<std::string>()},
      {"features", features},
      {"dataset", graph.fingerprint},
      {"nodes", graph.nodes()},
      {"node_types", graph.node_types},
      {"edge_types", edge_types},
      {"relations", trained != nullptr ? trained->spec.link_relations : std::vector<std::string>()},
      {"timed", graph.timed()}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace mqgnn
