// The layout of a typed block, as relations.cc makes it on the host.

#include "common/graph/node_types.h"
#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

using Entry = SparseMatrix::Entry;

// A row for each of the entries.
SparseMatrix PickingOf(Gpu& gpu, Array<Entry> entries, int64_t columns) {
  SparseMatrix picks{columns, gpu.Take<int64_t>(entries.size() + 1), std::move(entries)};
  int64_t* offsets = picks.offsets.data();
  ForEach(gpu, picks.offsets.size(), [=] __device__(int64_t row) { offsets[row] = row; });
  return picks;
}

// From destinations that are sorted into a row for each group, which has the relations of `groups`.
RowGroups GroupsOf(WaitingGpu& gpu, SparseMatrix& sorted, std::vector<RowGroups::Group> groups,
                   int64_t destinations) {
  const std::span<const int64_t> starts = gpu.Receive<int64_t>(sorted.offsets);
  for (size_t at = 0; at < groups.size(); ++at) groups[at].rows = {starts[at], starts[at + 1]};
  sorted.entries.Truncate(starts.back());
  RowGroups out{{PickingOf(gpu, std::move(sorted.entries), destinations)}, std::move(groups)};
  out.picks.backward = Transpose(gpu, out.picks.forward);
  return out;
}

// Each destination, in the rows of the first `most` of the `ranges` that have its ordinal.
SparseMatrix SortByRanges(WaitingGpu& gpu, const Block& block, std::span<const Range> ranges,
                          int64_t most) {
  const auto count = static_cast<uint32_t>(ranges.size());
  const Range* sent = gpu.Send(ranges).data();
  const Ordinal* ordinals = block.ordinals.data();
  Array<Entry> picks = gpu.Take<Entry>(block.num_destinations() * most);
  Entry* entries = picks.data();
  uint32_t* rows = gpu.Take<uint32_t>(picks.size()).data();
  ForEach(gpu, block.num_destinations(), [=] __device__(int64_t d) {
    uint32_t row = 0;
    for (int64_t at = d * most; at < (d + 1) * most; ++at) {
      while (row < count && !Contains(sent[row], ordinals[d])) ++row;
      entries[at] = {static_cast<Row>(d), 1};
      rows[at] = row < count ? row++ : count;
    }
  });
  return SortIntoRows(gpu, rows, picks, count);
}

// Each destination, in the row of each relation that it has an edge of. Its edges are in that
// order.
SparseMatrix SortByEdges(Gpu& gpu, const Block& block, uint32_t relations) {
  const int64_t count = block.num_destinations();
  const int64_t* offsets = block.offsets.data();
  const uint16_t* types = block.types.data();
  Array<Entry> picks = gpu.Take<Entry>(block.num_edges());
  Entry* entries = picks.data();
  uint32_t* rows = gpu.Take<uint32_t>(picks.size()).data();
  ForEach(gpu, picks.size(), [=] __device__(int64_t e) {
    const int64_t d = RowOf(offsets, count, e);
    entries[e] = {static_cast<Row>(d), 1};
    rows[e] = e == offsets[d] || types[e] != types[e - 1] ? types[e] : relations;
  });
  return SortIntoRows(gpu, rows, picks, relations);
}

// A block with the pairs for destinations. `starts` has the first pair of each relation.
Block EdgesByPair(Gpu& gpu, const Block& block, std::span<const int64_t> starts,
                  std::span<const Entry> pairs) {
  const int64_t count = std::ssize(pairs);
  Block sorted{.ordinals = gpu.Take<Ordinal>(count),  // Only their number is read.
               .offsets = gpu.Take<int64_t>(count + 1),
               .sources = gpu.Take<Row>(block.num_edges()),
               .weights = gpu.Take<float>(block.num_edges()),
               .weight_use = block.weight_use};
  const int64_t relations = std::ssize(starts) - 1;
  const int64_t* first_edges = block.offsets.data();
  const uint16_t* types = block.types.data();
  int64_t* offsets = sorted.offsets.data();
  int64_t* firsts = gpu.Take<int64_t>(count).data();
  ForEach(gpu, count + 1, [=] __device__(int64_t pair) {
    offsets[pair] = 0;
    if (pair == count) return;
    const int64_t relation = RowOf(starts.data(), relations, pair);
    const int64_t* own = first_edges + Index(pairs[pair].column);
    firsts[pair] = own[0] + CountUpTo(types + own[0], own[1] - own[0], relation - 1);
    offsets[pair] = CountUpTo(types + firsts[pair], own[1] - firsts[pair], relation);
  });
  AddUp(gpu, sorted.offsets);
  const Row* sources = block.sources.data();
  const float* weights = block.weights.data();
  Row* sorted_sources = sorted.sources.data();
  float* sorted_weights = sorted.weights.data();
  ForEach(gpu, block.num_edges(), [=] __device__(int64_t e) {
    const int64_t pair = RowOf(offsets, count, e);
    sorted_sources[e] = sources[firsts[pair] + e - offsets[pair]];
    sorted_weights[e] = weights[firsts[pair] + e - offsets[pair]];
  });
  return sorted;
}

// AggregationMatrix has given each pair a first entry, with the pair's number for a column. It gets
// the destination's column, or goes.
void MendOwnEntries(Gpu& gpu, Block sorted, const Entry* pairs, bool keeps, SparseMatrix& matrix) {
  const int64_t count = sorted.num_destinations();
  const int64_t* offsets = sorted.offsets.data();
  Entry* entries = matrix.entries.data();
  if (keeps) {
    return ForEach(gpu, count, [=] __device__(int64_t pair) {
      entries[offsets[pair] + pair].column = pairs[pair].column;
    });
  }
  matrix.offsets = std::move(sorted.offsets);
  matrix.entries = gpu.Take<Entry>(sorted.num_edges());
  Entry* others = matrix.entries.data();
  ForEach(gpu, sorted.num_edges(),
          [=] __device__(int64_t e) { others[e] = entries[e + RowOf(offsets, count, e) + 1]; });
}

}  // namespace

LayerEdges PairsOf(WaitingGpu& gpu, const Block& block, const LayerShape& shape) {
  const RelationShape& relations = shape.relations;
  std::vector<RowGroups::Group> groups = relations.ByTarget();
  std::vector<Range> ranges;
  ranges.reserve(groups.size());
  for (const auto& group : groups) ranges.push_back(relations.targets[group.relations[0]]);
  SparseMatrix by_type = SortByRanges(gpu, block, ranges, 1);
  const auto count = static_cast<int>(relations.targets.size());
  SparseMatrix by_relation =
      relations.every_pair ? SortByRanges(gpu, block, relations.targets, relations.most_of_a_type)
                           : SortByEdges(gpu, block, count);
  LayerEdges out{.types = GroupsOf(gpu, by_type, std::move(groups), block.num_destinations())};
  groups = {};
  for (int relation = 0; relation < count; ++relation) groups.push_back({{}, {relation}});
  out.pairs = GroupsOf(gpu, by_relation, std::move(groups), block.num_destinations());
  std::erase_if(out.pairs.groups, [](const auto& group) { return group.rows.size() == 0; });

  const Array<Entry>& pairs = out.pairs.picks.forward.entries;
  Block sorted = EdgesByPair(gpu, block, by_relation.offsets, pairs);
  out.forward = AggregationMatrix(gpu, sorted, shape.rule);
  out.forward.columns = block.num_sources();
  MendOwnEntries(gpu, std::move(sorted), pairs.data(), relations.own_entries, out.forward);
  return out;
}

// A key has the group above the column, so the distinct ones come group by group.
RowGroups Spread(WaitingGpu& gpu, SparseMatrix& edges, const RowGroups& pairs) {
  const int64_t groups = std::ssize(pairs.groups);
  std::vector<int64_t> first_pairs;
  first_pairs.reserve(groups);
  for (const auto& group : pairs.groups) first_pairs.push_back(group.rows.begin);
  const int64_t* firsts = gpu.Send<int64_t>(first_pairs).data();
  const int64_t rows = edges.rows();
  const int64_t* offsets = edges.offsets.data();
  Entry* entries = edges.entries.data();
  Array<NodeId> all = gpu.Take<NodeId>(edges.entries.size());
  NodeId* keys = all.data();
  ForEach(gpu, all.size(), [=] __device__(int64_t e) {
    const int64_t group = RowOf(firsts, groups, RowOf(offsets, rows, e));
    keys[e] = NodeId{group << 32 | Index(entries[e].column)};
  });
  Row* places = gpu.Take<Row>(all.size()).data();
  const Array<NodeId> found = Relabel(gpu, all, 0, places);
  const int64_t count = found.size();
  const auto* distinct = reinterpret_cast<const int64_t*>(found.data());
  Array<Entry> picks = gpu.Take<Entry>(count);
  Entry* picked = picks.data();
  int64_t* starts = gpu.Take<int64_t>(groups + 1).data();
  const int64_t size = all.size();
  ForEach(gpu, std::max(size, groups + 1), [=] __device__(int64_t i) {
    if (i < size) entries[i].column = places[i];
    if (i < count) picked[i] = {static_cast<Row>(distinct[i] & UINT32_MAX), 1};
    if (i <= groups) starts[i] = CountUpTo(distinct, count, (i << 32) - 1);
  });
  RowGroups sources{{PickingOf(gpu, std::move(picks), std::exchange(edges.columns, count))},
                    pairs.groups};
  const std::span<const int64_t> ends = gpu.Receive<int64_t>({starts, pairs.groups.size() + 1});
  for (int64_t at = 0; at < groups; ++at) sources.groups[at].rows = {ends[at], ends[at + 1]};
  return sources;
}

SparseMatrix SelvesOf(Gpu& gpu, const SparseMatrix& edges) {
  Array<Entry> picks = gpu.Take<Entry>(edges.rows());
  Entry* own = picks.data();
  const int64_t* offsets = edges.offsets.data();
  const Entry* entries = edges.entries.data();
  ForEach(gpu, picks.size(),
          [=] __device__(int64_t pair) { own[pair] = {entries[offsets[pair]].column, 1}; });
  return PickingOf(gpu, std::move(picks), edges.columns);
}

}  // namespace mqgnn
