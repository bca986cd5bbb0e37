#include "python/binding/open_graph.h"

#include "common/base/chunks.h"
#include "common/graph/node_types.h"
#include "common/graph/scan.h"
#include "common/graph/stored_part.h"
#include "python/binding/copy_rows.h"

namespace mqgnn {
namespace {

// Rows of any length may be whole files, and a server's answer is bounded.
constexpr int64_t kFilesAtOnce = 64;

Communicator& Alone() {
  static Communicator* const alone = MakeLoneCommunicator().release();
  return *alone;
}

Rows ReadMapped(const DistGraph& graph, std::span<const NodeId> nodes, const Column& column) {
  std::vector<std::pair<const std::byte*, int64_t>> starts;  // By part: a row, and its node.
  for (int part = 0; part < graph.info().num_parts(); ++part) {
    const StoredPart::ColumnData& stored = graph.Stored(part)->columns.at(column.name);
    starts.emplace_back(stored.data.data(), graph.ranges().range(part).begin + stored.first_slot);
  }
  Array<const std::byte*> rows(std::ssize(nodes));
  for (int64_t i = 0; const NodeId node : nodes) {
    const auto [data, first] = starts[graph.ranges().Owner(node)];
    rows[i++] = data + (Index(node) - first) * column.row_bytes();
  }
  return {.data = CopyRows(rows.size(), column.row_bytes(), [&](int64_t i) { return rows[i]; })};
}

Rows ReadFiles(const DistGraph& graph, std::span<const NodeId> nodes, const std::string& name) {
  Rows all{.offsets = Array<int64_t>(std::ssize(nodes) + 1, 0)};
  std::vector<std::byte> data;
  for (const Range files : Chunks(std::ssize(nodes), kFilesAtOnce)) {
    const Rows some = graph.Read(Within(nodes, files), name);
    std::ranges::transform(some.offsets, all.offsets.begin() + files.begin,
                           [&](int64_t offset) { return offset + std::ssize(data); });
    data.insert(data.end(), some.data.begin(), some.data.end());
    all.remote_bytes += some.remote_bytes;
  }
  all.data = Array<std::byte>::CopyOf(data);
  return all;
}

}  // namespace

Settings::Settings(const std::map<std::string, std::string>& given) {
  Options options("train", "", "");
  train.Declare(options);
  for (const auto& [key, text] : given) options.Give(key, text);
  train.Resolve(options);
  toml = options.ToToml();
}

OpenGraph::OpenGraph(ListedGraph listed, Resources resources)
    : job{Alone(), std::move(resources), std::move(listed.graph), {0}},
      edge_numbers_(std::move(listed.numbers)),
      listed_(true) {}

std::span<const NodeId> OpenGraph::by_ordinal() {
  std::call_once(scanned_, [this] {
    by_ordinal_ = listed_ ? NodesIn(job.graph.ranges().range(0)) : NodesByOrdinal(job.graph);
  });
  return by_ordinal_;
}

const std::vector<EdgeNumbers>& OpenGraph::edge_numbers() {
  std::call_once(numbered_, [this] {
    if (listed_) return;
    std::vector<EdgeNumbers> all(EdgeTypesOf(job.graph.info()).size());
    for (int type = 0; EdgeNumbers& own : all) own = NumberEdges(job.graph, by_ordinal(), type++);
    edge_numbers_ = std::move(all);
  });
  return edge_numbers_;
}

std::vector<NodeId> OpenGraph::Find(std::span<const int64_t> ordinals) {
  by_ordinal();
  std::vector<NodeId> nodes;
  for (const int64_t ordinal : ordinals) {
    if (ordinal < 0 || ordinal >= by_ordinal_.size())
      throw InputError("there is no node {} among {}", ordinal, by_ordinal_.size());
    nodes.push_back(by_ordinal_[ordinal]);
  }
  return nodes;
}

Rows OpenGraph::ReadFeatures(const RowSource& source, std::span<const NodeId> nodes,
                             const RowRequest& request) const {
  const std::shared_lock lock(cache_use);
  const Inputs found = source.Load(nodes, request);
  const InputRows& rows = found.types[0];
  return {.data = CopyRows(rows.addresses.size(), rows.width * 4,
                           [&](int64_t i) { return rows.addresses[i]; })};
}

Rows OpenGraph::Read(std::span<const NodeId> nodes, const std::string& name) const {
  const DistGraph& graph = job.graph;
  if (listed_) return {.data = Array<std::byte>::CopyOf(std::as_bytes(nodes))};  // The ordinals.
  const Column& column = graph.info().GetColumn(name);
  if (HoldsFeatures(graph.info(), column)) return ReadFeatures({graph, {}}, nodes, {});
  if (column.ragged)
    return name.ends_with("file") ? ReadFiles(graph, nodes, name) : graph.Read(nodes, name);
  return graph.all_mapped() && !graph.paged() ? ReadMapped(graph, nodes, column)
                                              : graph.Read(nodes, name);
}

}  // namespace mqgnn
