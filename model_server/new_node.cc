#include "model_server/new_node.h"

#include <map>

#include "common/base/chunks.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "common/graph/row_transform.h"
#include "common/graph/sparse_rows.h"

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

class WithNode final : public Part {
 public:
  WithNode(const DistGraph& graph, NewNode node)
      : graph_(graph),
        id_(NodeId{graph.info().nodes()}),
        // Inference takes only a node's type from its ordinal.
        ordinal_(Ordinal{OrdinalsOfType(graph.info(), node.type).begin}),
        features_(StoredRow(graph.info(), node.type, std::move(node.features))) {
    const GraphInfo& info = graph.info();
    std::ranges::sort(node.edges);
    node.edges.erase(std::ranges::unique(node.edges).begin(), node.edges.end());
    std::vector<NewNode::Edge>& own = added_[id_] = node.edges;
    for (const auto [source, type] : node.edges) {
      if (const auto reverse = ReverseOf(info, type)) added_[source].push_back({id_, *reverse});
    }
    const Transform loops{.kind = std::string(kSelfLoops), .names = {"add"}};
    if (std::ranges::count(info.transforms, loops) == 0) return;
    if (info.edge_types.empty()) own.push_back({id_, 0});
    for (int type = 0; const EdgeType& edges : info.edge_types) {
      if (edges.source == node.type && edges.target == node.type) own.push_back({id_, type});
      ++type;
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

  std::future<Events> Recall(std::span<const EventQuery> /*queries*/,
                             const EventOptions& /*options*/) override {
    throw Error("a new node has no events");
  }

 private:
  std::vector<NodeId> Old(std::span<const NodeId> nodes) const {
    std::vector<NodeId> old;
    std::ranges::remove_copy(nodes, std::back_inserter(old), id_);
    return old;
  }

  std::span<const NewNode::Edge> Added(NodeId node) const {
    const auto found = added_.find(node);
    return found == added_.end() ? std::span<const NewNode::Edge>() : found->second;
  }

  Neighbors SampleNow(std::span<const NodeId> nodes, const SampleOptions& options) const {
    SampleOptions plain = options;
    plain.source_degrees = false;
    const Neighbors old = graph_.Sample(Old(nodes), plain);
    const int64_t count = std::ssize(nodes);
    Neighbors out{Array<Ordinal>(count, ordinal_), Array<uint32_t>(count, 0),
                  Array<int64_t>(count + 1, 0)};
    std::vector<NewNode::Edge> edges;
    std::vector<float> weights;
    for (int64_t i = 0, at = 0; i < count; ++i) {
      if (nodes[i] != id_) {
        out.ordinals[i] = old.ordinals[at];
        out.degrees[i] = old.degrees[at];
        for (int64_t e = old.offsets[at]; e < old.offsets[at + 1]; ++e) {
          edges.push_back({old.sources[e], old.types.empty() ? 0 : old.types[e]});
          weights.push_back(old.weights.empty() ? 1 : old.weights[e]);
        }
        ++at;
      }
      out.degrees[i] += Added(nodes[i]).size();
      std::ranges::copy_if(
          Added(nodes[i]), std::back_inserter(edges), [&](const NewNode::Edge& edge) {
            return (options.by_type.empty() ? options.fanout : options.by_type[edge.type]) != 0;
          });
      weights.resize(edges.size(), 1);
      out.offsets[i + 1] = std::ssize(edges);
    }
    out.sources = Array<NodeId>(std::ssize(edges));
    std::ranges::transform(edges, out.sources.begin(), &NewNode::Edge::source);
    if (options.source_degrees) out.source_degrees = SampleNow(out.sources, {.fanout = 0}).degrees;
    if (!options.plain()) out.weights = Array<float>::CopyOf(weights);
    if (options.by_type.empty()) return out;
    out.types = Array<uint16_t>(std::ssize(edges));
    std::ranges::transform(edges, out.types.begin(), &NewNode::Edge::type);
    return out;
  }

  Rows ReadNow(std::span<const NodeId> nodes, const Column& column) const {
    const Rows old = graph_.Read(Old(nodes), column.name);
    const std::span<const std::byte> own =
        column.name == kOrdinalColumn ? std::as_bytes(std::span(&ordinal_, 1)) : features_.span();
    const auto start = [&](int64_t at) {
      return column.ragged ? old.offsets[at] : at * column.row_bytes();
    };
    Rows out{Array<std::byte>(old.data.size() + std::ranges::count(nodes, id_) * std::ssize(own)),
             Array<int64_t>(column.ragged ? std::ssize(nodes) + 1 : 0, 0)};
    std::byte* to = out.data.data();
    for (int64_t i = 0, at = 0; i < std::ssize(nodes); ++i) {
      at += nodes[i] == id_ ? 0 : 1;
      to = std::ranges::copy(nodes[i] == id_ ? own : Within(old.data, {start(at - 1), start(at)}),
                             to)
               .out;
      if (column.ragged) out.offsets[i + 1] = to - out.data.data();
    }
    return out;
  }

  const DistGraph& graph_;
  NodeId id_;
  Ordinal ordinal_;
  Array<std::byte> features_;
  std::map<NodeId, std::vector<NewNode::Edge>> added_;  // By the node that they lead to.
};

}  // namespace

std::vector<std::string> FeatureNamesOfType(const GraphInfo& graph, int type) {
  if (const Transform* packing = FindPacking(graph)) return packing->names;
  const Column* column = FeaturesOfType(graph, type);
  if (column == nullptr || OrdinalsOfType(graph, type).size() == 0) return {};
  return column->field_names.empty() ? std::vector<std::string>(column->width)
                                     : column->field_names;
}

std::shared_ptr<const DistGraph> ExtendGraph(const DistGraph& graph, NewNode node) {
  GraphInfo info = graph.info();
  PartInfo& added = info.parts.emplace_back(PartInfo{.nodes = 1});
  added.nodes_by_type.resize(CountNodeTypes(info));
  added.nodes_by_type[node.type] = 1;
  info.degrees.reset();
  const std::vector<std::shared_ptr<Part>> holders(
      info.parts.size(), std::make_shared<WithNode>(graph, std::move(node)));
  return std::make_shared<DistGraph>(std::move(info), holders);
}

}  // namespace mqgnn
