#pragma once

#include <nlohmann/json_fwd.hpp>

#include "model_server/deployment.h"
#include "model_server/extension.h"
#include "trainer/data/tasks/edge_encoder.h"

namespace mqgnn {

// An id as the dataset would have it. Throws InputError unless it is a string or a whole number.
std::string IdText(const nlohmann::json& id, std::string_view list);

// A time as a number or a text. Throws InputError unless the graph has times.
double TimeIn(const nlohmann::json& time, const GraphInfo& graph);
// That of an edge or a pair, under any name that a table of the dataset could have for it.
std::optional<double> OwnTimeOf(const nlohmann::json& edge, const GraphInfo& graph);

// The members of an object, whose names match in any letter case.
EdgeEncoder::Cells CellsOf(const nlohmann::json& edge);

float WeightOf(const nlohmann::json& edge);  // Throws InputError if it has none.

// Throws InputError for a member that would be ignored, which is most likely misspelt. Without an
// encoder, only the ends and the time count.
void RequireEdgeKeys(const nlohmann::json& edge, const GraphInfo& graph,
                     const EdgeEncoder* encoder);

// The "edges" of a query, and the nodes that only they have. Throws a Refusal or an InputError that
// names the edge.
class GivenEdges {
 public:
  GivenEdges(const Deployment& deployment, const nlohmann::json& edges);

  std::optional<NodeId> FindNew(int type, const std::string& id) const;
  const std::map<std::pair<int, std::string>, NodeId>& new_nodes() const { return new_nodes_; }
  Extension& extension() { return extension_; }

 private:
  int TypeOf(const nlohmann::json& edge) const;
  void NoteNode(int type, const std::string& id);
  NewEdge Read(const nlohmann::json& edge) const;

  const Deployment& deployment_;
  const GraphInfo& info_;
  std::map<std::pair<int, std::string>, NodeId> new_nodes_;
  std::vector<EdgeEncoder> encoders_;  // By type.
  Extension extension_;
};

}  // namespace mqgnn
