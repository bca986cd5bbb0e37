#include "trainer/data/tasks/labelled.h"

#include <cmath>
#include <unordered_map>

#include "common/base/chunks.h"
#include "common/graph/edge_data.h"
#include "common/graph/node_types.h"
#include "common/graph/scan.h"

namespace mqgnn {
namespace {

void ReadLabels(const DistGraph& graph, int node_type, std::span<const NodeId> nodes,
                Labelled& out) {
  const std::string name = ColumnNameOf(graph.info(), node_type, kLabelColumn);
  out.TakeLabels(graph.info().GetColumn(name), graph.Read(nodes, name).data);
}

// TakeOwnTimes for nodes that have no column of times.
bool TakeTimesOfEdges(const DistGraph& graph, std::span<const NodeId> nodes,
                      std::span<double> times) {
  std::vector<EventQuery> queries;
  queries.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) queries.push_back({nodes[i], times[i]});
  const Events latest = graph.Recall(queries, {.fanouts = {1}});
  const Array<int64_t> starts = latest.Starts();
  for (int64_t i = 0; EventQuery& query : queries) {
    const std::span<const double> own = Within(latest.times, {starts[i], starts[i + 1]});
    if (!own.empty()) query.time = std::ranges::max(own);
    ++i;
  }
  const Array<int64_t> earlier = graph.Recall(queries, {.fanouts = {1}}).Starts();
  bool all = true;
  for (int64_t i = 0; const EventQuery& query : queries) {
    const bool is_event = earlier[i] == earlier[i + 1] && query.time != kAlways;
    if (is_event) times[i] = query.time;
    all &= is_event;
    ++i;
  }
  return all;
}

// A collective: the first, over all ranks, of some messages.
void ThrowIfAny(Communicator& comm, const std::string& message) {
  for (const std::string& text : GatherStrings(comm, message)) {
    if (!text.empty()) throw InputError("{}", text);
  }
}

}  // namespace

bool TakeOwnTimes(const DistGraph& graph, int node_type, std::span<const NodeId> nodes,
                  std::span<double> times) {
  constexpr int64_t kAtOnce = 1 << 16;
  const std::string name = ColumnNameOf(graph.info(), node_type, kTimeColumn);
  bool all = true;
  for (const Range some : Chunks(std::ssize(nodes), kAtOnce)) {
    const std::span<double> own = times.subspan(some.begin, some.size());
    if (graph.info().FindColumn(name) == nullptr) {
      all &= TakeTimesOfEdges(graph, Within(nodes, some), own);
    } else {
      const Rows rows = graph.Read(Within(nodes, some), name);
      std::ranges::copy(rows.As<double>(), own.begin());
    }
  }
  return all;
}

void Labelled::TakeLabels(const Column& column, std::span<const std::byte> rows) {
  const auto take = [&]<class T>(T /*stored*/, auto& to) {
    const auto* first = reinterpret_cast<const T*>(rows.data());
    const std::span values(first, rows.size() / sizeof(T));
    to.assign(values.begin(), values.end());
  };
  if (column.label_kind() == LabelKind::kClass) return take(int32_t{}, labels);
  if (column.label_kind() == LabelKind::kNumber) return take(float{}, targets);
  take(uint8_t{}, targets);
  std::ranges::replace(targets, float{kUnknownLabel}, NAN);
}

Seeds Labelled::Take(const BatchPlan::Step& step) const {
  const int64_t count = std::ssize(step.items);
  const auto pick = [&]<class T>(const std::vector<T>& all) {
    const int64_t width = size() > 0 ? std::ssize(all) / size() : 0;
    Array<T> some(count * width);
    for (T* to = some.data(); const int64_t item : step.items)
      to = std::copy_n(all.begin() + item * width, width, to);
    return some;
  };
  Seeds seeds =
      pairs ? SeedsOfPairs(pick(nodes), pick(times)) : Seeds{.count = count, .times = pick(times)};
  seeds.labels = pick(labels);
  seeds.targets = pick(targets);
  seeds.features = pick(features);
  if (!relations.empty()) seeds.relations = Picking(pick(relations), INT32_MAX);
  seeds.global_count = step.global_size;
  if (offsets.empty() && !pairs) seeds.nodes = pick(nodes);
  if (offsets.empty()) return seeds;
  std::vector<NodeId> members;
  std::vector<int64_t> ends = {0};
  for (const int64_t item : step.items) {
    members.insert(members.end(), nodes.begin() + offsets[item], nodes.begin() + offsets[item + 1]);
    ends.push_back(std::ssize(members));
  }
  seeds.nodes = Array<NodeId>::CopyOf(members);
  seeds.readout = Identity(seeds.nodes.size());
  seeds.readout.offsets = Array<int64_t>::CopyOf(ends);
  for (int64_t i = 0; mean_pool && i < count; ++i) {
    for (int64_t at = ends[i]; at < ends[i + 1]; ++at) {
      seeds.readout.entries[at].weight = 1 / static_cast<float>(ends[i + 1] - ends[i]);
    }
  }
  return seeds;
}

Seeds Labelled::All() const { return Take(EveryItem(items())); }

Labelled OwnLabelledNodes(const Job& job, int node_type, Split split) {
  const GraphInfo& info = job.graph.info();
  const Items items = job.OwnItems(split);
  Labelled own{};
  own.total = info.items(split);
  if (info.node_types.size() < 2) {
    own.nodes.assign(items.nodes.begin(), items.nodes.end());
    own.indices.assign(items.indices.begin(), items.indices.end());
  } else {
    // A split is in ordinal order, so one type's nodes are consecutive in it.
    const Range ordinals = OrdinalsOfType(info, node_type);
    const Rows rows = job.graph.Read(items.nodes, kOrdinalColumn);
    std::vector<int64_t> counts = {0, 0};  // Of earlier types, and of this one.
    for (int64_t i = 0; const Ordinal ordinal : rows.As<Ordinal>()) {
      counts[0] += Index(ordinal) < ordinals.begin ? 1 : 0;
      if (Contains(ordinals, ordinal)) {
        own.nodes.push_back(items.nodes[i]);
        own.indices.push_back(items.indices[i]);
      }
      ++i;
    }
    counts[1] = own.size();
    counts = SumOverRanks(job.comm, counts);
    for (int64_t& index : own.indices) index -= counts[0];
    own.total = counts[1];
  }
  ReadLabels(job.graph, node_type, own.nodes, own);
  if (!info.timed()) return own;
  own.times.assign(own.nodes.size(), AfterAllEvents(info));
  if (OnAnyRank(job.comm, !TakeOwnTimes(job.graph, node_type, own.nodes, own.times))) {
    throw InputError(
        "the edges have times and the labelled nodes have none, so it is not known which edges "
        "came after a label; give the nodes a column `time`, or list id, time and label in a file "
        "for --examples; if all edges came before the labels, partition with --time-column none");
  }
  return own;
}

// A graph's nodes may lie in any part, so every rank reads the graph id of every node.
Graphs OwnGraphs(const Job& job) {
  RefuseTimes(job.graph.info(), "a model of whole graphs");
  constexpr int64_t kAtOnce = int64_t{1} << 20;
  const Array<NodeId> by_ordinal = NodesByOrdinal(job.graph);
  std::unordered_map<std::string, int64_t> numbers;
  std::vector<std::vector<NodeId>> members;
  Graphs own;
  for (const Range some : Chunks(by_ordinal.size(), kAtOnce)) {
    const std::span<const NodeId> nodes = Within(by_ordinal, some);
    for (int64_t i = 0; const std::string& id : job.graph.UserIds(nodes, kGraphColumn)) {
      const NodeId node = nodes[i++];
      if (id.empty()) continue;
      const auto [entry, added] = numbers.try_emplace(id, std::ssize(numbers));
      if (entry->second % job.comm.size() != job.comm.rank()) continue;
      if (added) {
        members.emplace_back();
        own.ids.push_back(id);
        own.members.indices.push_back(entry->second);
      }
      members[entry->second / job.comm.size()].push_back(node);
    }
  }
  own.members.total = std::ssize(numbers);
  own.members.offsets = {0};
  for (const std::vector<NodeId>& nodes : members) {
    own.members.nodes.insert(own.members.nodes.end(), nodes.begin(), nodes.end());
    own.members.offsets.push_back(std::ssize(own.members.nodes));
  }
  return own;
}

Labelled OwnLabelledGraphs(const Job& job, Split split) {
  const auto [all, ids] = OwnGraphs(job);
  std::vector<int8_t> split_of(job.graph.info().nodes(), -1);
  for (const Split each : kSplits) {
    const Items items = job.OwnItems(each);
    for (const NodeId node :
         GatherAll(job.comm, std::vector(items.nodes.begin(), items.nodes.end()))) {
      split_of[Index(node)] = static_cast<int8_t>(each);
    }
  }
  const Rows labels = job.graph.Read(all.nodes, kLabelColumn);
  const int64_t bytes = job.graph.info().GetColumn(kLabelColumn).row_bytes();
  const auto label = [&](int64_t at) { return labels.data.span().subspan(at * bytes, bytes); };
  Labelled own{};
  own.offsets = {0};
  std::vector<NodeId> labelled;  // One node of each graph.
  std::string problem;
  for (int64_t graph = 0; graph < all.size(); ++graph) {
    std::optional<int64_t> first;
    for (int64_t at = all.offsets[graph]; at < all.offsets[graph + 1]; ++at) {
      if (split_of[Index(all.nodes[at])] < 0) continue;
      if (!first) first = at;
      const bool same_split = split_of[Index(all.nodes[at])] == split_of[Index(all.nodes[*first])];
      if (same_split && std::ranges::equal(label(at), label(*first))) continue;
      problem = Format(
          "the nodes of graph \"{}\" have different {}, and --task graph needs one for each graph",
          ids[graph], same_split ? "labels" : "splits");
    }
    if (!first || split_of[Index(all.nodes[*first])] != Index(split)) continue;
    labelled.push_back(all.nodes[*first]);
    own.indices.push_back(all.indices[graph]);
    own.nodes.insert(own.nodes.end(), all.nodes.begin() + all.offsets[graph],
                     all.nodes.begin() + all.offsets[graph + 1]);
    own.offsets.push_back(std::ssize(own.nodes));
  }
  ThrowIfAny(job.comm, problem);
  std::vector<int64_t> in_split = GatherAll(job.comm, own.indices);
  std::ranges::sort(in_split);
  for (int64_t& index : own.indices)
    index = std::ranges::lower_bound(in_split, index) - in_split.begin();
  own.total = std::ssize(in_split);
  ReadLabels(job.graph, 0, labelled, own);
  return own;
}

}  // namespace mqgnn
