// The layout of a typed block, which aggregation.h describes.

#include <algorithm>
#include <numeric>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/graph/node_types.h"
#include "common/kernels/aggregation.h"

namespace mqgnn {
namespace {

Aggregation BothWays(std::span<const Row> rows, int64_t columns) {
  Aggregation picks{.forward = Picking(rows, columns)};
  picks.backward = Transpose(picks.forward);
  return picks;
}

RowGroups ByType(const Block& block, const RelationShape& shape) {
  RowGroups types{.groups = shape.ByTarget()};
  std::vector<Row> rows;
  for (RowGroups::Group& group : types.groups) {
    const int64_t first = std::ssize(rows);
    const Range targets = shape.targets[group.relations[0]];
    for (int64_t d = 0; d < block.num_destinations(); ++d) {
      if (Contains(targets, block.ordinals[d])) rows.push_back(static_cast<Row>(d));
    }
    group.rows = {first, std::ssize(rows)};
  }
  types.picks = BothWays(rows, block.num_destinations());
  return types;
}

}  // namespace

std::vector<RelationGroup> RelationShape::ByTarget() const {
  std::vector<RelationGroup> groups;
  for (int relation = 0; relation < std::ssize(targets); ++relation) {
    const auto same = std::ranges::find(groups, targets[relation], [&](const RelationGroup& group) {
      return targets[group.relations[0]];
    });
    (same != groups.end() ? *same : groups.emplace_back()).relations.push_back(relation);
  }
  return groups;
}

int64_t RelationShape::Floats(int64_t destinations, int64_t sources, int64_t edges) const {
  const int64_t all = destinations * most_of_a_type;
  const int64_t pairs = every_pair ? all : std::min(edges, all);
  return pairs * pair_floats +
         std::min(edges + pairs, sources * std::ssize(targets)) * spread_floats;
}

LayerEdges PairsOf(const Block& block, const LayerShape& shape) {
  const std::vector<Range>& targets = shape.relations.targets;
  // The edges, sorted by relation and then by destination, make a block with the pairs for those.
  std::vector<int64_t> ends(targets.size() + 1);
  for (const uint16_t type : block.types) ++ends[type + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  Block sorted{.sources = Array<Row>(block.num_edges()),
               .weights = Array<float>(block.num_edges()),
               .weight_use = block.weight_use};
  Array<Row> destinations(block.num_edges());
  for (int64_t d = 0; d < block.num_destinations(); ++d) {
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      const int64_t at = ends[block.types[e]]++;
      destinations[at] = static_cast<Row>(d);
      sorted.sources[at] = block.sources[e];
      sorted.weights[at] = block.weights[e];
    }
  }
  LayerEdges out{.types = ByType(block, shape.relations)};
  std::vector<Row> pairs;
  std::vector<int64_t> offsets = {0};
  for (int relation = 0; relation < std::ssize(targets); ++relation) {
    const int64_t first = std::ssize(pairs);
    const auto add = [&](Row destination) {
      int64_t end = offsets.back();
      while (end < ends[relation] && destinations[end] == destination) ++end;
      pairs.push_back(destination);
      offsets.push_back(end);
    };
    for (int64_t d = 0; shape.relations.every_pair && d < block.num_destinations(); ++d) {
      if (Contains(targets[relation], block.ordinals[d])) add(static_cast<Row>(d));
    }
    while (offsets.back() < ends[relation]) add(destinations[offsets.back()]);
    if (std::ssize(pairs) > first)
      out.pairs.groups.push_back({{first, std::ssize(pairs)}, {relation}});
  }
  sorted.ordinals = Array<Ordinal>(std::ssize(pairs));  // Only their number is read.
  sorted.offsets = Array<int64_t>::CopyOf(offsets);
  out.forward = AggregationMatrix(sorted, shape.rule);
  out.forward.columns = block.num_sources();
  // AggregationMatrix has put the pairs' numbers where their own columns belong.
  auto& [columns, starts, entries] = out.forward;
  for (int64_t pair = 0; pair < std::ssize(pairs); ++pair) {
    entries[starts[pair]].column = pairs[pair];
    if (!shape.relations.own_entries)
      std::ranges::copy(Within(entries, {starts[pair] + 1, starts[pair + 1]}),
                        entries.data() + offsets[pair]);
  }
  if (!shape.relations.own_entries) {
    starts = std::move(sorted.offsets);
    entries.Truncate(block.num_edges());
  }
  out.pairs.picks = BothWays(pairs, block.num_destinations());
  return out;
}

RowGroups Spread(SparseMatrix& edges, const RowGroups& pairs) {
  RowGroups sources;
  std::vector<Row> rows;
  Array<int32_t> latest(edges.columns,
                        -1);  // Each source's row, for the last relation that had it.
  for (const auto& [some, relations] : pairs.groups) {
    const int64_t first = std::ssize(rows);
    for (int64_t at = edges.offsets[some.begin]; at < edges.offsets[some.end]; ++at) {
      Row& column = edges.entries[at].column;
      int32_t& row = latest[Index(column)];
      if (row < first) {
        row = Narrow<int32_t>(std::ssize(rows), "the number of rows in a batch");
        rows.push_back(column);
      }
      column = static_cast<Row>(row);
    }
    sources.groups.push_back({{first, std::ssize(rows)}, relations});
  }
  sources.picks.forward = Picking(rows, std::exchange(edges.columns, std::ssize(rows)));
  return sources;
}

SparseMatrix SelvesOf(const SparseMatrix& edges) {
  std::vector<Row> own(edges.rows());
  for (size_t pair = 0; pair < own.size(); ++pair)
    own[pair] = edges.entries[edges.offsets[pair]].column;
  return Picking(own, edges.columns);
}

}  // namespace mqgnn
