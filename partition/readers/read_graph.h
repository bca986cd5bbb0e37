#pragma once

#include <deque>

#include "partition/readers/edge_list.h"
#include "partition/readers/graph_spec.h"

namespace mqgnn {

struct ReadEdges {
  EdgeList list;
  EdgeType type;
  EdgeLists held_out;        // But for those to train on.
  std::string repeats;       // As in EdgeSpec.
  bool is_relation = false;  // Whether links are held out of it together with the others that are.
  bool of_rows = false;      // Whether they lead from each node to itself, for a date of its row.

  bool holds_out() const { return held_out[Index(Split::kValid)] || held_out[Index(Split::kTest)]; }

  // `starts` has the first node of each type.
  EdgeSet AsSet(std::span<const int64_t> starts) const {
    return list.AsSet(
        {static_cast<Vertex>(starts[type.source]), static_cast<Vertex>(starts[type.target])});
  }
};

// The words of a column of kListedColumns.
struct ListedPairs {
  std::shared_ptr<Spool> words;
  std::vector<int64_t> starts = {0};  // In bytes: of each pair, and their end.
  bool own_negatives = false;
};

// A graph as its files have it. Without types, it has one set of nodes and one of edges, unnamed.
struct ReadGraph {
  std::deque<NodeSet> nodes;
  std::vector<ReadEdges> edges;
  std::string unread_split;  // These two are as in GraphSpec.
  std::string metric;
  std::array<ListedPairs, 3> listed;  // By split. With those, a held-out link may also be an edge.
};

// The ordinal of each type's first node, and then the number of all nodes.
std::vector<int64_t> FirstNodes(const ReadGraph& graph);

// Whether any nodes have times, or any edges but those `of_rows`.
bool HasTimes(const ReadGraph& graph);

// Of all nodes together, up to 2^60, where a block of mostly zeros counts as one. A small file may
// describe far more than any disk holds.
int64_t FeatureCount(const ReadGraph& graph);

// Edge types that do not say otherwise are `directed`.
ReadGraph Read(const GraphSpec& spec, bool directed, Reading& reading);

}  // namespace mqgnn
