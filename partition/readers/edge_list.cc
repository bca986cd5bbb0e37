#include "partition/readers/edge_list.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr int64_t kEdgesAtOnce = 1 << 15;

}  // namespace

void EdgeList::Append(std::span<const Edge> edges, std::span<const float> weights) {
  if (weights_->size() > 0 ||
      std::ranges::any_of(weights, [](float weight) { return weight != 1; })) {
    while (const int64_t missing = count() - weights_->size() / 4) {
      weights_->Append(std::vector<float>(std::min(missing, kEdgesAtOnce), 1));
    }
    weights_->Append(weights);
  }
  edges_->Append(edges);
}

void EdgeList::Append(std::span<const SparseEntry> entries) {
  std::vector<Edge> edges;
  std::vector<float> weights;
  for (const auto& [row, column, value] : entries) {
    edges.push_back({static_cast<Vertex>(row), static_cast<Vertex>(column)});
    weights.push_back(value);
  }
  Append(edges, weights);
}

EdgeSet EdgeList::AsSet(Edge first) const {
  const auto scan = [list = *this, first](const EdgeVisitor& visit) {
    std::vector<Edge> edges;
    std::vector<float> weights;
    for (int64_t done = 0; done < list.count(); done += kEdgesAtOnce) {
      edges.resize(std::min(kEdgesAtOnce, list.count() - done));
      weights.resize(list.weights_->size() > 0 ? edges.size() : 0);
      list.edges_->Read<Edge>(done, edges);
      list.weights_->Read<float>(done, weights);
      for (Edge& edge : edges) edge = {first.source + edge.source, first.target + edge.target};
      visit(edges, weights);
    }
  };
  return {.scan = scan, .count = count(), .weighted = weights_->size() > 0};
}

Vertex UnknownNodes::Find(NodeSet& nodes, std::string_view id,
                          const std::function<std::string()>& where) {
  if (const Vertex known = nodes.Find(id); known != kNoVertex) return known;
  if (id.empty()) throw InputError("{}: an id is empty", where());
  if (!IsUtf8(id)) {
    throw InputError(
        "{}: an id is not valid UTF-8; name the file's encoding, as in --encoding windows-1252, or "
        "save it as UTF-8",
        where());
  }
  if (!nodes.fixed()) return nodes.Add(id);
  if (action_ == "add") {
    const int64_t before = nodes.count();
    const Vertex node = nodes.Add(id);
    added_ += nodes.count() - before;
    return node;
  }
  if (first_.empty()) {
    first_ = Format("{}: node \"{:.100}\" is not in {}", where(), id, nodes.origin());
    if (!nodes.has_ids())
      first_ += Format(", whose nodes are numbered {} to {}", nodes.IdOf(0),
                       nodes.IdOf(nodes.count() - 1));
  }
  return kNoVertex;
}

void UnknownNodes::Finish() const {
  if (skipped_ > 0 && action_ == "error") {
    throw InputError("{} ({}); add the nodes, or pass --unknown-nodes drop or --unknown-nodes add",
                     first_, FormatCount(skipped_, "such " + noun_));
  }
  if (skipped_ > 0) LogInfo("dropped {} of unknown nodes", FormatCount(skipped_, noun_));
  if (added_ > 0)
    LogInfo("added {} with zero features and no label", FormatCount(added_, "unknown node"));
}

}  // namespace mqgnn
