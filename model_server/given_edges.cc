#include "model_server/given_edges.h"

#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "common/tables/cells.h"
#include "common/tables/times.h"
#include "model_server/refusal.h"

namespace mqgnn {
namespace {

using nlohmann::json;

constexpr std::array kEndKeys = {"source", "target"};

std::array<int, 2> EndTypesOf(const GraphInfo& graph, int type) {
  if (graph.edge_types.empty()) return {0, 0};
  return {graph.edge_types[type].source, graph.edge_types[type].target};
}

std::string EndOf(const json& edge, int end) {
  if (!edge.is_object() || !edge.contains(kEndKeys[end]))
    throw InputError(R"(it must be an object with a "source" and a "target")");
  return IdText(edge[kEndKeys[end]], "edges");
}

}  // namespace

std::string IdText(const json& id, std::string_view list) {
  if (id.is_string()) return id;
  if (id.is_number_integer()) return id.dump();
  throw InputError(
      "an id in \"{}\" is {}; write it as a string, or a whole number of at most 64 bits", list,
      id.is_structured() ? Format("an {}", id.type_name()) : id.dump());
}

double TimeIn(const json& time, const GraphInfo& graph) {
  if (!graph.timed()) throw InputError("the dataset has no times, so a query can have none");
  if (!time.is_string() && !time.is_number())
    throw InputError("a time must be a number or a string");
  return ParseTime(time.is_string() ? time.get<std::string>() : time.dump(),
                   Clock::Of(graph).per_second);
}

float WeightOf(const json& edge) {
  const auto weight =
      static_cast<float>(ParseCell(CellsOf(edge)("weight").value_or(""), false).value_or(NAN));
  if (!(weight >= 0) || std::isinf(weight))
    throw InputError("an edge needs a \"weight\", which is a number of 0 or more");
  return weight;
}

std::optional<double> OwnTimeOf(const json& edge, const GraphInfo& graph) {
  for (const std::string& name : TimeNamesOf(graph)) {
    if (const std::optional<std::string> cell = CellsOf(edge)(name)) return TimeIn(*cell, graph);
  }
  return std::nullopt;
}

EdgeEncoder::Cells CellsOf(const json& edge) {
  return [&edge](const std::string& column) -> std::optional<std::string> {
    auto found = edge.find(column);
    for (auto each = edge.begin(); found == edge.end() && each != edge.end(); ++each) {
      if (ToLower(each.key()) == ToLower(column)) found = each;
    }
    if (found == edge.end()) return std::nullopt;
    return found->is_string() ? found->get<std::string>() : found->is_null() ? "" : found->dump();
  };
}

void RequireEdgeKeys(const json& edge, const GraphInfo& graph, const EdgeEncoder* encoder) {
  std::vector<std::string> known = {"source", "target"};
  const auto add = [&](const std::vector<std::string>& names) {
    known.insert(known.end(), names.begin(), names.end());
  };
  if (graph.timed()) add(TimeNamesOf(graph));
  if (encoder != nullptr) {
    if (!graph.edge_types.empty()) add({"relation"});
    if (graph.weighted) add({"weight"});
    add(encoder->feature_columns());
    add(encoder->outcome_columns());
    if (!graph.timed() && encoder->label_column()) add({*encoder->label_column()});
  }
  for (const auto& item : edge.items()) {
    if (std::ranges::count(known, ToLower(item.key()), ToLower) == 0) {
      throw InputError("an edge has the unknown key \"{:.80}\", and may have {:.400}", item.key(),
                       Join(known, ", "));
    }
  }
}

GivenEdges::GivenEdges(const Deployment& deployment, const json& edges)
    : deployment_(deployment), info_(deployment.graph().info()) {
  for (int type = 0; type < std::max<int64_t>(std::ssize(info_.edge_types), 1); ++type)
    encoders_.emplace_back(info_, type);
  const auto for_each = [&](auto visit) {
    for (size_t at = 0; at < edges.size(); ++at) {
      try {
        visit(edges[at]);
      } catch (const InputError& error) {
        throw InputError("edge {} of \"edges\": {}", at + 1, error.what());
      }
    }
  };
  for_each([&](const json& edge) {
    for (const int end : {0, 1}) NoteNode(EndTypesOf(info_, TypeOf(edge))[end], EndOf(edge, end));
  });
  for (auto& [name, node] : new_nodes_) {
    node = NodeId{info_.nodes() + std::ssize(extension_.nodes)};
    extension_.nodes.push_back({.type = name.first});
  }
  for_each([&](const json& edge) { extension_.edges.push_back(Read(edge)); });
}

std::optional<NodeId> GivenEdges::FindNew(int type, const std::string& id) const {
  const auto found = new_nodes_.find({type, id});
  return found == new_nodes_.end() ? std::nullopt : std::optional(found->second);
}

int GivenEdges::TypeOf(const json& edge) const {
  std::vector<std::string> given;  // The types of the input, without their reverses.
  for (int type = 0; type < std::ssize(info_.edge_types); ++type) {
    if (type == GivenTypeOf(info_, type)) given.push_back(info_.edge_types[type].name);
  }
  if (given.empty() || (given.size() == 1 && !edge.contains("relation"))) return 0;
  const auto named = edge.find("relation");
  if (named == edge.end() || !named->is_string() ||
      std::ranges::count(given, named->get<std::string>()) == 0)
    throw InputError("its \"relation\" must be one of {:.400}", Join(given, ", "));
  return EdgeTypeNamed(info_, *named);
}

// Only a node of which a model reads nothing but its events can be new.
void GivenEdges::NoteNode(int type, const std::string& id) {
  if (deployment_.directory().Find(type, id)) return;
  if (!info_.timed() || deployment_.trained()->spec.follows_trends() ||
      FeaturesOfType(info_, type) != nullptr ||
      info_.FindColumn(ColumnNameOf(info_, type, kTimeColumn)) != nullptr) {
    throw Refusal(HttpCode::kNotFound, "{} \"{:.200}\" of \"edges\" is not in the graph",
                  info_.node_types.size() > 1 ? info_.node_types[type] : "node", id);
  }
  new_nodes_.try_emplace({type, id});
}

NewEdge GivenEdges::Read(const json& edge) const {
  NewEdge read{.type = TypeOf(edge)};
  const EdgeEncoder& encoder = encoders_[read.type];
  RequireEdgeKeys(edge, info_, &encoder);
  for (const int end : {0, 1}) {
    const int type = EndTypesOf(info_, read.type)[end];
    const std::optional<NodeId> known = deployment_.directory().Find(type, EndOf(edge, end));
    (end == 0 ? read.source : read.target) =
        known ? *known : new_nodes_.at({type, EndOf(edge, end)});
  }
  if (info_.timed()) {
    const std::optional<double> time = OwnTimeOf(edge, info_);
    if (!time) throw InputError("it lacks its \"time\"");
    read.time = *time;
  }
  const EdgeEncoder::Cells cells = CellsOf(edge);
  if (info_.weighted) read.weight = WeightOf(edge);
  encoder.AppendFeatures(cells, read.features);
  encoder.AppendOutcomes(cells, read.features);
  read.features.resize(info_.edge_feature_width());
  return read;
}

}  // namespace mqgnn
