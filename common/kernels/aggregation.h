#pragma once

#include <vector>

#include "common/kernels/gpu.h"
#include "common/kernels/sparse_matrix.h"
#include "common/sampling/block.h"

namespace mqgnn {

// How a layer weighs a destination's own row and its drawn neighbours.
enum class AggregationRule : uint8_t {
  // Two terms: the node itself, and the mean of the drawn. For GraphSAGE.
  kSelfAndMean,
  // One term: a row of D^-1/2 (A + I) D^-1/2, with drawn edges scaled by degree / drawn. For GCN.
  // The block needs its source degrees, or WeightUse::kSum.
  kSymmetric,
  // One term: the node itself, plus an estimate of the sum of all its neighbours.
  kSelfPlusSum,
  // One term: the mean of the drawn.
  kMean,
  // Two terms: the node itself, and the rule of that name.
  kSelfAndSymmetric,
  kSelfAndSum,
};

constexpr int TermsOf(AggregationRule rule) {
  return rule == AggregationRule::kSelfAndMean || rule > AggregationRule::kMean ? 2 : 1;
}

// With the node itself for a first term, unless it has that.
constexpr AggregationRule WithSelf(AggregationRule rule) {
  using enum AggregationRule;
  if (rule == kSymmetric) return kSelfAndSymmetric;
  return rule == kSelfPlusSum ? kSelfAndSum : rule == kMean ? kSelfAndMean : rule;
}

struct RelationGroup {
  Range rows;
  std::vector<int> relations;  // The sum of whose weights they meet.

  bool operator==(const RelationGroup&) const = default;
};

// A layer with weights for each edge type, or *relation*, works on *pairs* of a relation and a
// destination, so its cost follows the edges and not the number of relations.
struct RelationShape {
  std::vector<Range>
      targets;  // By relation: the ordinals that it leads to. Empty if there is none.
  int64_t most_of_a_type = 0;  // That lead to one.
  bool every_pair = false;     // Whether a pair without edges needs a row too.
  bool spreads = false;        // Whether a source needs a row for each of its relations.
  bool own_entries = false;    // Whether a pair's row starts with an entry for its own column.
  int64_t pair_floats = 0;     // This and the next: what is computed for each such row.
  int64_t spread_floats = 0;

  // Without rows: one for each type that any lead to.
  std::vector<RelationGroup> ByTarget() const;

  // At most, for a block of these sizes.
  int64_t Floats(int64_t destinations, int64_t sources, int64_t edges) const;
};

struct LayerShape {
  AggregationRule rule = AggregationRule::kSelfAndMean;
  int64_t input_width = 0;
  int64_t output_width = 0;
  RelationShape relations;
  // What it computes for each row; or if it is `summed`, what a chain keeps.
  int64_t source_floats = 0;
  int64_t destination_floats = 0;
  bool summed = false;         // Whether it needs nothing of its sources but their aggregation.
  bool fixed_input = false;    // Whether those are stored features, which get no gradient.
  bool learns_sources = true;  // Whether any gradient crosses the edges.
  int64_t summary_width = 0;   // Of what each destination is told of its edges.
  int64_t edge_width = 0;      // If not 0, its sources' rows are EdgeRows, with so many features.

  bool typed() const { return !relations.targets.empty(); }
  // Of each edge of a graph without times, whose summaries are their means.
  int64_t summarized_features() const {
    return summary_width / std::max<int64_t>(std::ssize(relations.targets), 1);
  }
  // What a listed edge of such a graph takes for its features, at most.
  int64_t EdgeFeatureBytes() const {
    return edge_width > 0 ? 32 + 8 * edge_width : 4 * summarized_features();
  }
  // Rows that are only summed in place need not be distinct.
  SourceRows source_rows() const {
    return summed && fixed_input ? SourceRows::kPerEdge : SourceRows::kDistinct;
  }

  // What is kept between the pieces of a layer, or for its backward pass: at most, for a block of
  // these sizes.
  int64_t KeptFloats(int64_t destinations, int64_t sources, int64_t edges) const {
    if (edge_width > 0) sources = std::max(sources, destinations + edges);
    return destinations * destination_floats + sources * source_floats +
           relations.Floats(destinations, sources, edges);
  }
  // The same with its output.
  int64_t Floats(int64_t destinations, int64_t sources, int64_t edges) const {
    return KeptFloats(destinations, sources, edges) + (summed ? destinations * output_width : 0);
  }
};

// A block's aggregation as one sparse matrix, so that one kernel serves every rule in both
// directions. With T terms, row T d + t is term t of destination d. So the product, read as T times
// as wide, is [self ; mean], ready for one dense product.
struct Aggregation {
  SparseMatrix forward;
  SparseMatrix backward;  // The transpose; only made where the input needs a gradient.

  int64_t bytes() const { return forward.bytes() + backward.bytes(); }
};

template <class Visit>
void ForEachArray(Aggregation& plan, Visit visit) {
  ForEachArray(plan.forward, visit);
  ForEachArray(plan.backward, visit);
}

// Rows that are picked from others, and sorted by the weights that they meet.
struct RowGroups {
  using Group = RelationGroup;

  Aggregation picks;  // Its backward matrix adds up the picks of each row.
  std::vector<Group> groups;
};

// For a layer whose messages depend on their edges' features: a row for each destination's own
// loop, which has the mean of its edges' features, and then one for each edge.
struct EdgeRows {
  Aggregation sources;  // Picks the source of each.
  Array<float> features;
};

// A layer's edges. With relations, the matrix has a row for each pair; and if the layer spreads, a
// column for each of `sources`.
struct LayerEdges : Aggregation {
  RowGroups pairs;  // From the destinations.
  RowGroups types;  // The destinations by type, each with all relations that lead to it.
  RowGroups sources;
  Aggregation selves;  // Picks each pair's own column.
  EdgeRows by_edge;    // If there are any, the columns of all the above stand for these.
  Array<float> summaries;

  int64_t total_bytes() const {
    return Aggregation::bytes() + pairs.picks.bytes() + types.picks.bytes() +
           sources.picks.bytes() + selves.bytes() + by_edge.sources.bytes() +
           by_edge.features.bytes() + summaries.bytes();
  }
};

template <class Visit>
void ForEachArray(LayerEdges& edges, Visit visit) {
  for (Aggregation* each :
       {static_cast<Aggregation*>(&edges), &edges.pairs.picks, &edges.types.picks,
        &edges.sources.picks, &edges.selves, &edges.by_edge.sources})
    ForEachArray(*each, visit);
  visit(edges.by_edge.features);
  visit(edges.summaries);
}

SparseMatrix AggregationMatrix(const Block& block, AggregationRule rule);

// For a typed block, in three steps. The first leaves a column for each of the block's sources.
// The second, for a layer that spreads, gives one to each of their relations instead. The third
// needs `own_entries`.
LayerEdges PairsOf(const Block& block, const LayerShape& shape);
RowGroups Spread(SparseMatrix& edges, const RowGroups& pairs);
SparseMatrix SelvesOf(const SparseMatrix& edges);

// Those of the block, or else the means of its edges' features, for each relation.
Array<float> SummariesOf(const Block& block, const LayerShape& shape);
// Fills in `rows`, and returns the block whose sources they are.
Block ByEdge(const Block& block, int64_t width, EdgeRows& rows);
EdgeRows SliceRows(const EdgeRows& all, Range rows, int64_t width);
// The matrix, and any EdgeRows of that `width`, for just some sources, which are numbered from 0.
LayerEdges SliceSources(const LayerEdges& all, Range sources, int64_t width);

// By layer. Only for `training` are there backward matrices. The blocks are on `gpu`, if given.
std::vector<LayerEdges> PlanAggregations(std::span<const Block> blocks,
                                         std::span<const LayerShape> shapes, bool training = true,
                                         WaitingGpu* gpu = nullptr);

}  // namespace mqgnn
