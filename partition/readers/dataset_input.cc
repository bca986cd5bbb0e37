#include "partition/readers/dataset_input.h"

#include "common/base/error.h"
#include "common/graph/edge_data.h"
#include "common/store/dataset.h"

namespace mqgnn {
namespace {

class StoredGraph {
 public:
  StoredGraph(const Path& folder, const Workspace& workspace)
      : dataset_(folder),
        ranges_(info()),
        window_(workspace.Spare(Narrow<Vertex>(info().nodes(), "the node count")) / 8) {
    dataset_.Verify(dataset_.AllParts());
    Map();
    internal_.resize(info().nodes());
    for (const StoredPart& part : parts_) {
      for (int64_t slot = 0; slot < part.ids.size(); ++slot)
        internal_.at(Index(part.ordinals[slot])) = static_cast<uint32_t>(part.ids.begin + slot);
    }
  }

  const GraphInfo& info() const { return dataset_.info(); }

  std::vector<int8_t> Splits() const {
    std::vector<int8_t> splits(info().nodes(), kNoSplit);
    for (const StoredPart& part : parts_) {
      for (const Split split : kSplits) {
        for (const NodeId node : part.splits[Index(split)].nodes)
          splits[Index(part.ordinals[Index(node) - part.ids.begin])] = static_cast<int8_t>(split);
      }
    }
    return splits;
  }

  // Without `with_rows`, the rows are empty.
  void ScanEdges(int type, bool with_rows, const EdgeRowVisitor& visit) {
    std::vector<std::byte> rows;
    std::vector<Edge> edges;
    std::vector<float> weights;
    for (size_t index = 0; index < parts_.size(); ++index) {
      for (int64_t slot = 0; slot < parts_[index].ids.size(); ++slot) {
        const Range list{parts_[index].offsets[slot], parts_[index].offsets[slot + 1]};
        for (int64_t edge = list.begin; edge < list.end; ++edge) {
          const StoredPart& part = parts_[index];
          if (!part.edge_types.empty() && part.edge_types[edge] != type) continue;
          const int64_t own = part.ids.size();
          const Ordinal source = part.Slot(edge) < own ? part.ordinals[part.Slot(edge)]
                                                       : part.halo_ordinals[part.Slot(edge) - own];
          edges.push_back({static_cast<Vertex>(source), static_cast<Vertex>(part.ordinals[slot])});
          if (info().weighted) weights.push_back(part.edge_weights[edge]);
          if (with_rows) AppendRow(index, edge, rows);
          if (edges.size() < 1 << 15 && std::ssize(rows) < kBlockBytes) continue;
          visit(edges, weights, rows);
          Touch(std::ssize(rows));
          edges.clear();
          weights.clear();
          rows.clear();
        }
        Touch(16 + 10 * list.size());
      }
    }
    visit(edges, weights, rows);
  }

  void ScanColumn(const Column& column, Range nodes, const RowVisitor& visit) {
    std::vector<std::byte> data;
    std::vector<int64_t> offsets = {0};
    for (int64_t row = 0, first = 0; row < nodes.size();) {
      const NodeId node{internal_[nodes.begin + row++]};
      const StoredPart& part = parts_[ranges_.Owner(node)];
      const StoredPart::ColumnData& stored = part.columns.at(column.name);
      const int64_t at = Index(node) - part.ids.begin - stored.first_slot;
      const auto bytes =
          column.ragged
              ? stored.data.subspan(stored.offsets[at], stored.offsets[at + 1] - stored.offsets[at])
              : stored.data.subspan(at * column.row_bytes(), column.row_bytes());
      data.insert(data.end(), bytes.begin(), bytes.end());
      offsets.push_back(std::ssize(data));
      if (std::ssize(data) + 8 * std::ssize(offsets) < kBlockBytes && row < nodes.size()) continue;
      visit({{std::exchange(first, row), row}, data, offsets});
      Touch(std::ssize(data) + 8 * std::ssize(offsets));
      data.clear();
      offsets.resize(1);
    }
  }

  int64_t BytesOf(const Column& column) const {
    int64_t bytes = 0;
    for (const StoredPart& part : parts_) bytes += std::ssize(part.columns.at(column.name).data);
    return bytes;
  }

 private:
  void Map() {
    parts_.clear();
    parts_ = dataset_.Map(dataset_.AllParts());
    fields_.assign(parts_.size(), {});
    for (size_t index = 0; index < parts_.size(); ++index) {
      for (const Column& column : info().edge_columns) {
        if (column.name != kBySourceColumn)
          fields_[index].push_back(parts_[index].edge_columns.at(column.name));
      }
    }
  }

  void AppendRow(size_t part, int64_t edge, std::vector<std::byte>& rows) const {
    for (const auto [data, bytes] : fields_[part])
      rows.insert(rows.end(), data + edge * bytes, data + (edge + 1) * bytes);
  }

  // What has been read of a mapping counts as resident, until it is mapped anew.
  void Touch(int64_t bytes) {
    touched_ += bytes;
    if (touched_ < window_) return;
    Map();
    touched_ = 0;
  }

  Dataset dataset_;
  PartRanges ranges_;
  int64_t window_;
  int64_t touched_ = 0;
  std::vector<StoredPart> parts_;
  std::vector<std::vector<StoredPart::EdgeColumnData>> fields_;  // Of each part's EdgeRow.
  std::vector<uint32_t> internal_;                               // By ordinal.
};

}  // namespace

InputGraph ReadDataset(const Path& folder, const Workspace& workspace) {
  const auto stored = std::make_shared<StoredGraph>(folder, workspace);
  const GraphInfo& info = stored->info();
  InputGraph graph{.info = info, .nodes = info.nodes(), .splits = stored->Splits()};
  for (int64_t type = 0, start = 0; type < std::ssize(info.node_types); ++type) {
    graph.type_starts.push_back(
        std::exchange(start, start + info.NodesOfType(static_cast<int>(type))));
  }
  for (const Column& column : info.columns) {
    if (column.name == kOrdinalColumn) continue;
    const bool all = column.node_type == kAllTypes;
    const int64_t start = all ? 0 : graph.type_starts[column.node_type];
    const Range nodes{start, start + (all ? info.nodes() : info.NodesOfType(column.node_type))};
    graph.columns.push_back(
        {column, [=](const RowVisitor& visit) { stored->ScanColumn(column, nodes, visit); },
         stored->BytesOf(column)});
  }
  for (int type = 0; type < std::max<int64_t>(std::ssize(info.edge_types), 1); ++type) {
    int64_t count = 0;
    for (const PartInfo& part : info.parts)
      count += info.edge_types.empty() ? part.edges : part.edges_by_type[type];
    const auto scan = [stored, type](const EdgeVisitor& visit) {
      stored->ScanEdges(type, false,
                        [&](auto edges, auto weights, auto) { visit(edges, weights); });
    };
    const auto scan_rows = [stored, type](const EdgeRowVisitor& visit) {
      stored->ScanEdges(type, true, visit);
    };
    graph.edges.push_back({.scan = scan,
                           .count = count,
                           .weighted = info.weighted,
                           .type = type,
                           .parallel = !info.edge_columns.empty(),
                           .scan_rows = scan_rows});
  }
  return graph;
}

}  // namespace mqgnn
