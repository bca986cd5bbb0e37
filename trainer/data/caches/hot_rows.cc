#include "trainer/data/caches/hot_rows.h"

#include <algorithm>

#include "common/graph/node_index.h"
#include "trainer/data/queues/pipeline.h"

namespace mqgnn {
namespace {

// A hundredth of the run is rehearsed, within these bounds.
constexpr int64_t kLeastRehearsal = 32;
constexpr int64_t kLongestRehearsal = 1024;
constexpr int64_t kRehearsedAtOnce = 16;
constexpr int64_t kMostCounted = int64_t{1} << 24;
constexpr int64_t kBytesPerCounted = 96;  // The tables, and the lists that are made of them.
constexpr int64_t kWordsBesideRow = 8;    // Its id, and its place in the index.

// What a rank tells the others on its host.
struct HostOffer {
  SharedMemory::Handle memory;
  int64_t rows = 0;
};

// A collective: the memory of those sharers that can be reached, `own` included, in rank order.
struct Pool {
  Pool(Communicator& comm, SharedMemory own, const CacheOptions& options) {
    const std::vector<HostOffer> offers = GatherValues(comm, HostOffer{own.handle(), options.rows});
    size_t place = 0;
    for (const int rank : options.sharers) {
      if (rank == comm.rank()) {
        place = memories.size();
        own_rows = {rows, rows + options.rows};
        rows += options.rows;
      } else if (std::optional<SharedMemory> memory = SharedMemory::Open(offers[rank].memory)) {
        memories.push_back(std::move(*memory));
        rows += offers[rank].rows;
      }
    }
    memories.insert(memories.begin() + place, std::move(own));
    Barrier(comm);  // Nobody lets go of its memory before the others have it.
  }

  std::vector<SharedMemory> memories;
  int64_t rows = 0;
  Range own_rows;
};

// The sum of the sharers' counts.
std::vector<NodeUses> AddUp(const std::vector<SharedMemory>& lists) {
  int64_t total = 0;
  for (const SharedMemory& list : lists) total += list.handle().bytes / sizeof(NodeUses);
  NodeIndex index(total);
  std::vector<NodeUses> sums;
  for (const SharedMemory& list : lists) {
    for (const auto [node, steps] : list.As<NodeUses>(0, list.handle().bytes / sizeof(NodeUses))) {
      const int64_t row = Index(index.Insert(node));
      if (row == std::ssize(sums)) sums.push_back({node, 0});
      sums[row].steps += steps;
    }
  }
  return sums;
}

// A collective: this rank's share of the rows that its host should keep.
std::vector<NodeId> ChooseRows(Communicator& comm, const DistGraph& graph,
                               const std::vector<NodeUses>& own, int64_t least_uses,
                               const CacheOptions& options) {
  SharedMemory list(std::ssize(own) * int64_t{sizeof(NodeUses)});
  std::ranges::copy(own, list.As<NodeUses>(0, std::ssize(own)).begin());
  const Pool pool(comm, std::move(list), options);
  std::vector<NodeUses> uses = AddUp(pool.memories);
  std::erase_if(uses, [=](const NodeUses& use) { return use.steps < least_uses; });
  std::ranges::stable_sort(uses, std::greater(), &NodeUses::steps);
  // The list is cut where the pool is full, and what is left is shared by the ranks' sizes.
  const auto words = [&](NodeId node) { return graph.FeatureWidth(node) + kWordsBesideRow; };
  __int128_t kept = 0;
  for (const NodeUses& use : uses) kept += words(use.node);
  kept = std::min(kept, __int128_t{pool.rows} * (graph.WidestFeatures() + kWordsBesideRow));
  const auto place = [&](int64_t row) { return row * kept / std::max<int64_t>(pool.rows, 1); };
  const auto begin = place(pool.own_rows.begin);
  const auto end = place(pool.own_rows.end);
  std::vector<NodeId> nodes;
  for (int64_t at = 0; const NodeUses& use : uses) {
    at += words(use.node);
    if (at > begin && at <= end) nodes.push_back(use.node);
  }
  std::ranges::sort(nodes);  // Neighbours in a part are often read together.
  return nodes;
}

}  // namespace

std::vector<NodeUses> CountUses(const DistGraph& graph, const StepInputs& inputs, int64_t steps,
                                int64_t most, int64_t at_once, bool mapped_too) {
  const auto keep_wanted = [&](Array<NodeId>& nodes) {
    int64_t kept = 0;
    for (const NodeId node : nodes) {
      nodes[kept] = node;
      kept += (mapped_too || !graph.IsMapped(node)) && graph.FeatureWidth(node) > 0 ? 1 : 0;
    }
    nodes.Truncate(kept);
  };
  NodeIndex index(most);
  std::vector<NodeUses> uses;
  std::vector<int64_t> last_step;
  PipelineOf<Array<NodeId>> ahead({steps, at_once / 2, at_once / 2}, inputs, keep_wanted);
  for (int64_t step = 0; step < steps; ++step) {
    const Array<NodeId> nodes = ahead.Next();
    for (int64_t i = 0; i < nodes.size(); ++i) {
      index.RequestAhead(nodes, i);
      const std::optional<Row> row =
          std::ssize(uses) < most ? index.Insert(nodes[i]) : index.Find(nodes[i]);
      if (!row) continue;
      if (Index(*row) == std::ssize(uses)) {
        uses.push_back({nodes[i], 0});
        last_step.push_back(-1);
      }
      uses[Index(*row)].steps += std::exchange(last_step[Index(*row)], step) == step ? 0 : 1;
    }
  }
  return uses;
}

std::vector<NodeId> ChooseHotRows(Communicator& comm, const DistGraph& graph,
                                  const StepInputs& inputs, const CacheOptions& options) {
  const int64_t rehearsed =
      std::min(options.steps, std::clamp(options.steps / 100, kLeastRehearsal, kLongestRehearsal));
  std::vector<NodeUses> uses;
  const bool wanted = options.rows > 0 && (options.mapped_too || !graph.all_mapped());
  if (options.together ? OnAnyRank(comm, wanted) : wanted) {
    // Half of the memory counts, and half samples. Far more nodes than fit need not be told apart.
    const int64_t most =
        std::min({graph.info().nodes(), kMostCounted, options.memory / 2 / kBytesPerCounted,
                  rehearsed * options.inputs_per_step,
                  8 * std::min(options.rows, kMostCounted) + 2 * options.inputs_per_step});
    const int64_t step_bytes = options.inputs_per_step * kBytesPerDrawnEdge;
    const int64_t at_once = std::clamp<int64_t>(options.memory / 2 / step_bytes, 1,
                                                options.together ? 1 : kRehearsedAtOnce);
    uses = CountUses(graph, inputs, rehearsed, most, at_once, options.mapped_too);
  }
  const int64_t least_uses = CeilDiv(2 * rehearsed, options.steps);
  return ChooseRows(comm, graph, uses, least_uses, options);
}

FeatureCache CacheHotRows(Communicator& comm, const DistGraph& graph, const StepInputs& inputs,
                          const CacheOptions& options) {
  const std::vector<NodeId> nodes = ChooseHotRows(comm, graph, inputs, options);
  SharedMemory shard = FeatureCache::NewShard(nodes, graph.CountFeatureValues(nodes));
  graph.CopyFeatures(nodes, FeatureCache::RowsOf(shard));
  return {Pool(comm, std::move(shard), options).memories,
          std::bind_front(&DistGraph::FeatureWidth, &graph)};
}

}  // namespace mqgnn
