#include "python/binding/open_graph.h"

#include <cstring>

#include "common/base/chunks.h"
#include "common/graph/node_types.h"
#include "common/graph/scan.h"
#include "common/graph/stored_part.h"

namespace mqgnn {
namespace {

// Rows of any length may be whole files, and a server's answer is bounded.
constexpr int64_t kFilesAtOnce = 64;

// Requests each row well before it is copied, so that many wait for memory at once.
template <class Address>
Array<std::byte> CopyRows(const Array<Address>& rows, int64_t row_bytes) {
  constexpr int64_t kAhead = 12;
  constexpr int64_t kLine = 64;
  Array<std::byte> out(rows.size() * row_bytes);
  for (int64_t i = 0; i < rows.size(); ++i) {
    const auto* later = reinterpret_cast<const char*>(rows[std::min(i + kAhead, rows.size() - 1)]);
    for (int64_t at = 0; at < std::min(row_bytes, 8 * kLine); at += kLine)
      __builtin_prefetch(later + at);
    std::memcpy(&out[i * row_bytes], rows[i], row_bytes);
  }
  return out;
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
  return {.data = CopyRows(rows, column.row_bytes())};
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

std::vector<NodeId> OpenGraph::Find(std::span<const int64_t> ordinals) {
  std::call_once(scanned_, [this] { by_ordinal_ = NodesByOrdinal(job.graph); });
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
  return {.data = CopyRows(found.types[0].addresses, found.types[0].width * 4)};
}

Rows OpenGraph::Read(std::span<const NodeId> nodes, const std::string& name) const {
  const DistGraph& graph = job.graph;
  const Column& column = graph.info().GetColumn(name);
  if (HoldsFeatures(graph.info(), column)) return ReadFeatures({graph, {}}, nodes, {});
  if (column.ragged)
    return name.ends_with("file") ? ReadFiles(graph, nodes, name) : graph.Read(nodes, name);
  return graph.all_mapped() && !graph.paged() ? ReadMapped(graph, nodes, column)
                                              : graph.Read(nodes, name);
}

}  // namespace mqgnn
