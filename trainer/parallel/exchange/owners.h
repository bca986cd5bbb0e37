#pragma once

#include <span>
#include <vector>

#include "common/base/array.h"
#include "common/base/chunks.h"
#include "common/comm/communicator.h"
#include "common/graph/graph_info.h"
#include "trainer/data/tasks/labelled.h"

namespace mqgnn {

// Consecutive internal ids, and the rank that computes them.
struct Subgraph {
  Range ids;
  int rank = 0;
};

// Gives every rank as many parts as the others, its home parts first. Where that does not come out
// even, parts are cut by id range. In the order of the ids.
std::vector<Subgraph> ShareParts(const GraphInfo& graph, std::span<const int> homes, int ranks);

// Which rank computes each node. It is the same on every rank.
class Owners {
 public:
  struct Place {
    int rank;
    int64_t row;  // Among that rank's nodes, in the order of their ids.
  };

  // `subgraphs` cover all ids, in order.
  Owners(std::vector<Subgraph> subgraphs, int ranks);

  int SubgraphOf(NodeId node) const {
    int first = 0;  // Without branches, as in PartRanges.
    for (int count = static_cast<int>(subgraphs_.size()); count > 1; count -= count / 2) {
      first += subgraphs_[first + count / 2].ids.begin <= Index(node) ? count / 2 : 0;
    }
    return first;
  }
  Place PlaceOf(NodeId node) const {
    const int at = SubgraphOf(node);
    return {subgraphs_[at].rank, first_rows_[at] + Index(node) - subgraphs_[at].ids.begin};
  }
  int64_t rows(int rank) const { return rows_[rank]; }
  std::vector<Range> IdsOf(int rank) const;
  Array<NodeId> NodesOf(int rank) const { return NodesIn(IdsOf(rank)); }

 private:
  std::vector<Subgraph> subgraphs_;
  std::vector<int64_t> first_rows_;  // By subgraph.
  std::vector<int64_t> rows_;        // By rank.
};

// A collective: hands each example to the rank that computes it, which must be a single node.
Labelled MoveToOwners(Communicator& comm, const Owners& owners, const Examples& examples);

}  // namespace mqgnn
