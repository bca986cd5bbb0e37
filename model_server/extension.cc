#include "model_server/extension.h"

#include <map>
#include <set>

#include "common/base/chunks.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "common/graph/row_transform.h"
#include "common/graph/sparse_rows.h"
#include "model_server/new_events.h"

namespace mqgnn {
namespace {

Array<std::byte> StoredRow(const GraphInfo& graph, int type, std::vector<float> values) {
  const Column& column = graph.GetColumn(ColumnNameOf(graph, type, kFeatureColumn));
  const bool halves = FindTransform(graph.transforms, kToFloat16, column.name) != nullptr ||
                      column.dtype == kFloat16Type;
  RowTransform(graph.transforms, column.name).Apply(values);
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i]) <= (halves ? kLargestFloat16 : std::numeric_limits<float>::max()))
      continue;
    const std::string name = FeatureNamesOfType(graph, type)[i];
    throw InputError("the node's feature {} {}", name.empty() ? std::to_string(i) : name,
                     std::isnan(values[i])
                         ? "is missing, and the dataset was not partitioned with --fill-missing"
                         : "is too large for the dataset's numbers");
  }
  if (column.sparse()) {
    for (float& value : values) value = halves ? static_cast<_Float16>(value) : value;
    std::vector<SparseValue> some;
    AppendSparse(values, some);
    return Array<std::byte>::CopyOf(std::as_bytes(std::span(some)));
  }
  Array<std::byte> row(column.row_bytes());
  if (FindPacking(graph) != nullptr) {
    PackRow(values, reinterpret_cast<uint32_t*>(row.data()));
  } else if (halves) {
    std::ranges::transform(values, reinterpret_cast<_Float16*>(row.data()),
                           [](float value) { return static_cast<_Float16>(value); });
  } else {
    std::ranges::copy(std::as_bytes(std::span(values)), row.begin());
  }
  return row;
}

bool HasLoops(const GraphInfo& graph, std::string_view how) {
  const Transform* loops = FindTransform(graph.transforms, kSelfLoops);
  return loops != nullptr && loops->names == std::vector{std::string(how)};
}

// An event is visible once its source is.
double VisibleFrom(const DistGraph& graph, const NewEdge& edge) {
  if (!graph.ranges().Contains(edge.source)) return edge.time;
  const std::string times = ColumnNameOf(graph.info(), graph.TypeOf(edge.source), kTimeColumn);
  if (!graph.info().timed() || graph.info().FindColumn(times) == nullptr) return edge.time;
  return std::max(edge.time, graph.Read({&edge.source, 1}, times).As<double>()[0]);
}

// Whether each row of the input is an edge of its own, with a reverse of its own.
bool HasEvents(const GraphInfo& graph) { return graph.FindEdgeColumn(kReversedColumn) != nullptr; }

AddedEdges Arrange(const DistGraph& graph, const Extension& extension) {
  const GraphInfo& info = graph.info();
  std::vector<NewEdge> edges = extension.edges;
  if (!HasEvents(info) && !HasLoops(info, "keep") && !HasLoops(info, "add"))
    std::erase_if(edges, [](const NewEdge& edge) { return edge.source == edge.target; });
  for (size_t at = 0, given = edges.size(); at < given; ++at) {
    NewEdge edge = edges[at];
    const std::optional<int> reverse = ReverseOf(info, edge.type);
    if (!reverse || edge.source == edge.target) continue;
    std::swap(edge.source, edge.target);
    edge.type = *reverse;
    edge.reversed = true;
    edges.push_back(std::move(edge));
  }
  for (NodeId node{info.nodes()}; const NewNode& each : extension.nodes) {
    for (int type = 0; type < std::max<int64_t>(std::ssize(info.edge_types), 1); ++type) {
      const EdgeType ends = info.edge_types.empty() ? EdgeType() : info.edge_types[type];
      if (HasLoops(info, "add") && ends.source == each.type && ends.target == each.type)
        edges.push_back(
            {node, node, type, true, kAlways, 1, std::vector<float>(info.edge_feature_width())});
    }
    node = NodeId{Index(node) + 1};
  }
  AddedEdges added;
  for (NewEdge& edge : edges) {
    edge.time = VisibleFrom(graph, edge);
    added[edge.target].push_back(std::move(edge));
  }
  return added;
}

// Leaves out those that the partitioner would have merged with another.
void MergeRepeats(const DistGraph& graph, AddedEdges& added) {
  const GraphInfo& info = graph.info();
  if (HasEvents(info)) return;
  for (auto& [target, edges] : added) {
    std::vector<EdgeQuery> queries;
    for (const NewEdge& edge : edges) {
      const bool old = graph.ranges().Contains(edge.source) && graph.ranges().Contains(target);
      const uint64_t source =
          old ? graph.Read({&edge.source, 1}, kOrdinalColumn).As<uint64_t>()[0] : UINT64_MAX;
      queries.push_back({old ? target : NodeId{0}, source, edge.type, EdgeQuery::Kind::kFind});
    }
    const EdgeAnswers stored = graph.Ask(queries);
    std::set<std::pair<NodeId, int>> seen;
    std::vector<NewEdge> kept;
    for (int64_t i = 0; NewEdge& edge : edges) {
      const bool repeats =
          stored.answers[i++].node != kNoNode || !seen.emplace(edge.source, edge.type).second;
      if (repeats && !edge.reversed && info.weighted)
        throw InputError(
            "an edge of the query repeats another, and the dataset has weights to merge");
      if (!repeats || (!edge.reversed && !edge.features.empty())) kept.push_back(std::move(edge));
    }
    edges = std::move(kept);
  }
}

bool IsDrawn(const NewEdge& edge, const SampleOptions& options) {
  return (options.by_type.empty() ? options.fanout : options.by_type[edge.type]) != 0;
}

class Extended final : public Part {
 public:
  Extended(const DistGraph& graph, Extension extension)
      : graph_(graph), added_(Arrange(graph, extension)) {
    MergeRepeats(graph, added_);
    for (NewNode& node : extension.nodes) {
      // Inference takes only a node's type from its ordinal.
      ordinals_.push_back(Ordinal{OrdinalsOfType(graph.info(), node.type).begin});
      features_.push_back(node.features.empty()
                              ? Array<std::byte>()
                              : StoredRow(graph.info(), node.type, std::move(node.features)));
    }
  }

  std::future<Neighbors> Sample(std::span<const NodeId> nodes,
                                const SampleOptions& options) override {
    return std::async(std::launch::deferred, [=, this] { return SampleNow(nodes, options); });
  }
  std::future<Rows> Read(std::span<const NodeId> nodes, const Column& column) override {
    return std::async(std::launch::deferred,
                      [this, nodes, &column] { return ReadNow(nodes, column); });
  }
  std::future<Items> List(const ItemRange& /*items*/) override {
    throw Error("a new node is in no split");
  }
  std::future<EdgeAnswers> Ask(std::span<const EdgeQuery> /*queries*/) override {
    throw Error("no walk can reach a new node");
  }

  std::future<Events> Recall(std::span<const EventQuery> queries,
                             const EventOptions& options) override {
    return std::async(std::launch::deferred, [=, this] {
      Events events = RecallWith(graph_, added_, queries, options);
      for (int64_t i = 0; i < std::ssize(queries); ++i) {
        if (IsNew(queries[i].node)) events.ordinals[i] = ordinals_[NumberOf(queries[i].node)];
      }
      return events;
    });
  }

 private:
  int64_t NumberOf(NodeId node) const { return Index(node) - old_nodes_; }
  bool IsNew(NodeId node) const { return NumberOf(node) >= 0; }

  std::vector<NodeId> Old(std::span<const NodeId> nodes) const {
    std::vector<NodeId> old;
    std::ranges::remove_copy_if(nodes, std::back_inserter(old),
                                std::bind_front(&Extended::IsNew, this));
    return old;
  }

  // The weight of a node's stored edges, and that with its added ones, for each type drawn alone.
  std::vector<std::array<double, 2>> WeightsOf(NodeId node, const SampleOptions& options) const {
    std::vector<std::array<double, 2>> totals(std::max<size_t>(options.by_type.size(), 1));
    const Neighbors all = graph_.Sample(
        Old({&node, 1}),
        {.by_type = std::vector(options.by_type.size(), kAllNeighbors), .edge_weights = true});
    for (int64_t e = 0; e < all.sources.size(); ++e) {
      for (double& total : totals[all.types.empty() ? 0 : all.types[e]])
        total += all.edge_weights[e];
    }
    for (const NewEdge& edge : EdgesInto(added_, node))
      totals[options.by_type.empty() ? 0 : edge.type][1] += edge.weight;
    return totals;
  }

  // For WeightUse::kMean: the stored edges of a node give up some of their shares to added ones.
  void ShareMeans(std::span<const NodeId> nodes, const SampleOptions& options,
                  Neighbors& out) const {
    for (int64_t i = 0; i < std::ssize(nodes); ++i) {
      const std::span<const NewEdge> added = EdgesInto(added_, nodes[i]);
      if (added.empty()) continue;
      const std::vector<std::array<double, 2>> totals = WeightsOf(nodes[i], options);
      const int64_t first_added =
          out.offsets[i + 1] -
          std::ranges::count_if(added, [&](const NewEdge& edge) { return IsDrawn(edge, options); });
      for (int64_t e = out.offsets[i]; e < out.offsets[i + 1]; ++e) {
        const auto [stored, all] = totals[out.types.empty() ? 0 : out.types[e]];
        if (all > 0) out.weights[e] *= static_cast<float>((e < first_added ? stored : 1) / all);
      }
    }
  }

  Neighbors SampleNow(std::span<const NodeId> nodes, const SampleOptions& options) const {
    SampleOptions plain = options;
    plain.source_degrees = false;
    const Neighbors old = graph_.Sample(Old(nodes), plain);
    const int64_t count = std::ssize(nodes);
    const int64_t bytes = options.columns.bytes;
    Neighbors out{Array<Ordinal>(count), Array<uint32_t>(count, 0), Array<int64_t>(count + 1, 0)};
    const bool sums = options.weight_use == WeightUse::kSum;
    if (sums) out.weighted_degrees = Array<float>(count, 0);
    std::vector<NodeId> sources;
    std::vector<uint16_t> types;
    std::vector<float> weights;
    std::vector<float> edge_weights;
    std::vector<std::byte> data;
    for (int64_t i = 0, at = 0; i < count; out.offsets[++i] = std::ssize(sources)) {
      out.ordinals[i] = IsNew(nodes[i]) ? ordinals_[NumberOf(nodes[i])] : old.ordinals[at];
      if (!IsNew(nodes[i])) {
        const auto copy = [&](const auto& from, auto& to, int64_t each) {
          if (!from.empty())
            to.insert(to.end(), from.begin() + each * old.offsets[at],
                      from.begin() + each * old.offsets[at + 1]);
        };
        copy(old.sources, sources, 1);
        copy(old.types, types, 1);
        copy(old.weights, weights, 1);
        copy(old.edge_weights, edge_weights, 1);
        copy(old.edge_data, data, bytes);
        if (sums) out.weighted_degrees[i] = old.weighted_degrees[at];
        out.degrees[i] = old.degrees[at++];
      }
      for (const NewEdge& edge : EdgesInto(added_, nodes[i])) {
        ++out.degrees[i];
        if (sums) out.weighted_degrees[i] += edge.weight;
        if (!IsDrawn(edge, options)) continue;
        sources.push_back(edge.source);
        types.push_back(static_cast<uint16_t>(edge.type));
        weights.push_back(options.weight_use == WeightUse::kNone ? 1 : edge.weight);
        edge_weights.push_back(edge.weight);
        std::ranges::copy(std::as_bytes(std::span(edge.features)).first(bytes),
                          std::back_inserter(data));
      }
    }
    out.sources = Array<NodeId>::CopyOf(sources);
    out.edge_data = Array<std::byte>::CopyOf(data);
    if (options.source_degrees) out.source_degrees = SampleNow(out.sources, {.fanout = 0}).degrees;
    if (!options.plain()) out.weights = Array<float>::CopyOf(weights);
    if (!options.by_type.empty()) out.types = Array<uint16_t>::CopyOf(types);
    if (options.edge_weights) out.edge_weights = Array<float>::CopyOf(edge_weights);
    if (options.weight_use == WeightUse::kMean) ShareMeans(nodes, options, out);
    return out;
  }

  Rows ReadNow(std::span<const NodeId> nodes, const Column& column) const {
    const Rows old = graph_.Read(Old(nodes), column.name);
    const auto start = [&](int64_t at) {
      return column.ragged ? old.offsets[at] : at * column.row_bytes();
    };
    std::vector<std::byte> data;
    Array<int64_t> offsets(column.ragged ? std::ssize(nodes) + 1 : 0, 0);
    for (int64_t i = 0, at = 0; const NodeId node : nodes) {
      at += IsNew(node) ? 0 : 1;
      const std::span<const std::byte> row =
          !IsNew(node)                    ? Within(old.data, {start(at - 1), start(at)})
          : column.name == kOrdinalColumn ? std::as_bytes(std::span(&ordinals_[NumberOf(node)], 1))
                                          : features_[NumberOf(node)].span();
      data.insert(data.end(), row.begin(), row.end());
      if (column.ragged) offsets[++i] = std::ssize(data);
    }
    return {Array<std::byte>::CopyOf(data), std::move(offsets)};
  }

  const DistGraph& graph_;
  int64_t old_nodes_ = graph_.info().nodes();
  AddedEdges added_;
  std::vector<Ordinal> ordinals_;  // This and the next are by new node.
  std::vector<Array<std::byte>> features_;
};

}  // namespace

std::vector<std::string> FeatureNamesOfType(const GraphInfo& graph, int type) {
  if (const Transform* packing = FindPacking(graph)) return packing->names;
  const Column* column = FeaturesOfType(graph, type);
  if (column == nullptr || OrdinalsOfType(graph, type).size() == 0) return {};
  return column->field_names.empty() ? std::vector<std::string>(column->width)
                                     : column->field_names;
}

std::span<const NewEdge> EdgesInto(const AddedEdges& added, NodeId node) {
  const auto found = added.find(node);
  return found == added.end() ? std::span<const NewEdge>() : found->second;
}

std::shared_ptr<const DistGraph> ExtendGraph(const DistGraph& graph, Extension extension) {
  GraphInfo info = graph.info();
  PartInfo& added = info.parts.emplace_back(PartInfo{.nodes = std::ssize(extension.nodes)});
  added.nodes_by_type.resize(CountNodeTypes(info));
  for (const NewNode& node : extension.nodes) ++added.nodes_by_type[node.type];
  info.degrees.reset();
  const std::vector<std::shared_ptr<Part>> holders(
      info.parts.size(), std::make_shared<Extended>(graph, std::move(extension)));
  return std::make_shared<DistGraph>(std::move(info), holders);
}

}  // namespace mqgnn
