#include "partition/readers/node_files.h"

#include <cmath>
#include <numeric>

#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/readers/array_names.h"
#include "partition/readers/edge_list.h"
#include "partition/readers/input_files.h"
#include "partition/readers/node_table.h"
#include "partition/readers/node_values.h"
#include "partition/readers/sparse_features.h"
#include "partition/readers/split_files.h"

namespace mqgnn {
namespace {

bool IsByNode(const std::string& source, const NodeSpec& spec, const Workspace& workspace) {
  return !source.empty() && (KindOfSource(source) == FileKind::kJson ||
                             HasIdColumn(source, spec.id_column, workspace));
}

FeatureBlock ReadFeatureRows(const std::string& source, Reading& reading, NodeSet& nodes) {
  if (const auto matrix = OpenSparse(source, reading.workspace))
    return ReadSparseFeatures(*matrix, reading, nodes);
  const InputArray array(OpenArrays(source, kFeatureNames, reading.workspace));
  RequireWidth(array.columns(), array.name());
  nodes.RequireCount(array.rows(), array.name(), "row");
  LogInfo("{}: {}, with a row for each node in order", array.name(),
          FormatCount(array.columns(), "feature"));
  return {.origin = array.name(),
          .rows = array.rows(),
          .width = array.columns(),
          .read = [array](Range rows, float* out) { array.Read(rows, out); }};
}

// Gives each node the value of its graph.
std::shared_ptr<TextSpool> ForEachMember(const std::vector<int64_t>& sizes,
                                         const std::function<std::string(int64_t)>& value,
                                         const Path& folder) {
  auto texts = std::make_shared<TextSpool>(folder);
  for (int64_t graph = 0; graph < std::ssize(sizes); ++graph) {
    const std::string text = value(graph);
    for (int64_t i = 0; i < sizes[graph]; ++i) texts->Append(text);
  }
  return texts;
}

// Empty unless there are several graphs.
std::vector<int64_t> ReadGraphSizes(const NodeSpec& spec, Reading& reading, NodeSet& nodes) {
  if (spec.graph_sizes.empty()) return {};
  std::vector<int64_t> sizes = ReadSizes(spec.graph_sizes, reading.workspace);
  nodes.RequireCount(std::reduce(sizes.begin(), sizes.end()), spec.graph_sizes, "node");
  if (sizes.size() <= 1) return {};
  nodes.texts[kGraphColumn] = ForEachMember(
      sizes, [](int64_t graph) { return std::to_string(graph); }, reading.workspace.folder);
  return sizes;
}

void ReadLabelRows(const NodeSpec& spec, const std::vector<int64_t>& sizes, Reading& reading,
                   NodeSet& nodes) {
  nodes.labels = ReadLabels(spec.labels, spec.label_kind, reading.workspace);
  const std::shared_ptr<TextSpool> texts = nodes.labels.texts;
  if (spec.labels_by_graph && !sizes.empty()) {
    if (texts->size() != std::ssize(sizes)) {
      throw InputError("{} has {}, but there are {}", spec.labels,
                       FormatCount(texts->size(), "label"),
                       FormatCount(std::ssize(sizes), "graph"));
    }
    nodes.labels.texts = ForEachMember(
        sizes, [&](int64_t graph) { return texts->At(graph); }, reading.workspace.folder);
  }
  nodes.RequireCount(nodes.labels.texts->size(), spec.labels, "label");
}

// A second table of the same nodes, in any order.
class JoinedTable {
 public:
  JoinedTable(const NodeSpec& spec, Reading& reading, NodeSet& nodes)
      : reading_(reading), table_("", reading_) {
    ReadNodeTable(spec, reading_, table_);
    table_.DropIndex();
    UnknownNodes unknown(reading.options, "row");
    Vertex row = 0;
    table_.ForEachId([&](std::string_view id) {
      const Vertex node = unknown.Find(nodes, id, [&] { return spec.table; });
      rows_->resize(nodes.count(), kNoVertex);
      node == kNoVertex ? unknown.Skip() : static_cast<void>((*rows_)[node] = row);
      ++row;
    });
    rows_->resize(nodes.count(), kNoVertex);
    unknown.Finish();
  }

  // A node without a row has gaps.
  void AddFeatures(NodeSet& nodes) {
    for (FeatureBlock block : table_.features) {
      block.rows = std::ssize(*rows_);
      block.read = [rows = rows_, read = block.read, width = block.width,
                    gap = block.category_of.empty() ? NAN : 0.0F](Range wanted, float* out) {
        for (int64_t node = wanted.begin; node < wanted.end; ++node, out += width) {
          const int64_t row = (*rows)[node];
          row == kNoVertex ? static_cast<void>(std::fill_n(out, width, gap))
                           : read({row, row + 1}, out);
        }
      };
      nodes.features.push_back(std::move(block));
    }
  }

  void AddLabels(NodeSet& nodes) {
    if (!table_.labels.texts)
      throw InputError("{} has no column called label; pass --label-column", table_.origin());
    nodes.labels = {table_.origin(), std::make_shared<TextSpool>(reading_.workspace.folder),
                    table_.labels.kind};
    for (const Vertex row : *rows_)
      nodes.labels.texts->Append(row == kNoVertex ? "" : table_.labels.texts->At(row));
  }

 private:
  Reading reading_;  // A copy, as its rows are no further nodes.
  NodeSet table_;
  std::shared_ptr<std::vector<Vertex>> rows_ = std::make_shared<std::vector<Vertex>>();  // By node.
};

}  // namespace

void ReadNodes(const NodeSpec& spec, Reading& reading, NodeSet& nodes) {
  const Workspace& workspace = reading.workspace;
  if (!spec.table.empty()) ReadNodeTable(spec, reading, nodes);
  if (spec.count) nodes.RequireCount(*spec.count, Format("the count of {}", spec.name), "node");
  const std::vector<int64_t> sizes = ReadGraphSizes(spec, reading, nodes);
  if (!spec.features.empty() && !IsByNode(spec.features, spec, workspace)) {
    nodes.features.insert(nodes.features.begin(), ReadFeatureRows(spec.features, reading, nodes));
  }
  if (!spec.labels.empty() && !IsByNode(spec.labels, spec, workspace))
    ReadLabelRows(spec, sizes, reading, nodes);
  if (!spec.text.empty()) {
    nodes.RequireCount((nodes.texts[kTextColumn] = ReadLines(spec.text, workspace))->size(),
                       spec.text, "line");
    LogInfo("{}: text, with a line for each node in order", spec.text);
  }
  if (!spec.graph_ids.empty()) {
    nodes.RequireCount(
        (nodes.texts[kGraphColumn] = ReadValues(spec.graph_ids, kGraphIdNames, workspace))->size(),
        spec.graph_ids, "graph id");
  }
}

void ReadFilesByNode(const NodeSpec& spec, Reading& reading, NodeSet& nodes) {
  NodeSpec joined{.id_column = spec.id_column, .label_kind = spec.label_kind};
  if (IsByNode(spec.labels, spec, reading.workspace)) {
    joined.table = joined.features = spec.labels;  // So that it gives no features.
    joined.label_column = spec.label_column;
    JoinedTable(joined, reading, nodes).AddLabels(nodes);
  }
  if (!spec.features.empty() && KindOfSource(spec.features) == FileKind::kJson) {
    nodes.features.insert(nodes.features.begin(), ReadJsonFeatures(spec.features, reading, nodes));
  } else if (IsByNode(spec.features, spec, reading.workspace)) {
    joined = {.table = spec.features, .id_column = spec.id_column};
    if (spec.table.empty()) {
      joined.categorical_columns = spec.categorical_columns;
      joined.ignored_columns = spec.ignored_columns;
    }
    JoinedTable(joined, reading, nodes).AddFeatures(nodes);
  }
  ReadSplitFiles(spec, reading, nodes);
}

}  // namespace mqgnn
