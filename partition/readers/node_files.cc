#include "partition/readers/node_files.h"

#include <numeric>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/cells.h"
#include "common/tables/input_files.h"
#include "partition/readers/array_names.h"
#include "partition/readers/categories.h"
#include "partition/readers/input_array.h"
#include "partition/readers/node_table.h"
#include "partition/readers/node_values.h"
#include "partition/readers/side_table.h"
#include "partition/readers/sparse_features.h"
#include "partition/readers/split_files.h"

namespace mqgnn {
namespace {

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

// Its first line has the numbers of rows and of values, and each other an id before those.
void RefuseWord2vec(const std::string& source, const Workspace& workspace) {
  if (source.empty()) return;
  const FileKind kind = KindOfSource(source, workspace);
  if (kind != FileKind::kText && kind != FileKind::kMetis) return;
  LineReader lines(FilesOf(source)[0], workspace.stream);
  const std::vector<std::string> sizes = SplitText(lines.Next() ? Trim(lines.text()) : "", ' ');
  const int64_t width =
      sizes.size() == 2 && ParseInteger(sizes[0]) ? ParseInteger(sizes[1]).value_or(0) : 0;
  if (width < 2 || !lines.Next() || std::ssize(SplitList(lines.text(), " ")) != width + 1) return;
  throw InputError("{} is word2vec text; delete its first line, and pass --id-column 1", source);
}

}  // namespace

NodeFiles::NodeFiles(const NodeSpec& spec, Reading& reading, NodeSet& nodes)
    : spec_(spec), reading_(reading), nodes_(nodes) {
  const Workspace& workspace = reading.workspace;
  RefuseWord2vec(spec.features, workspace);
  tables_ = OpenNodeTables(spec, reading);
  if (tables_.nodes) ReadNodeTable(*tables_.nodes, spec, reading, nodes);
  if (spec.count) nodes.RequireCount(*spec.count, Format("the count of {}", spec.name), "node");
  const std::vector<int64_t> sizes = ReadGraphSizes();
  if (!spec.features.empty() && !tables_.has_features && !HasJsonFeatures()) {
    counted_surely_ = nodes.fixed();
    nodes.features.insert(nodes.features.begin(), ReadFeatureRows());
    if (!spec.coded_features.empty())
      nodes.features = AsCategories(nodes.features[0], spec.coded_features, workspace.folder);
  }
  counted_surely_ |= nodes.fixed() && nodes.doubt.empty();
  for (NodeTable& side : tables_.sides) {
    counted_surely_ |= !side.id;
    if (!side.id) JoinSideTable(side, spec, reading, nodes);
  }
  if (!spec.labels.empty() && !tables_.has_labels) ReadLabelRows(sizes);
  if (!spec.text.empty()) {
    const auto& texts = nodes.texts[kTextColumn] =
        ReadLines(spec.text, HasHeading(spec.text), workspace);
    nodes.RequireCount(texts->size(), spec.text, "line");
    LogInfo("{}: text, with a line for each node in order", spec.text);
  }
  if (!spec.graph_ids.empty()) {
    const auto& graphs = nodes.texts[kGraphColumn] =
        ReadValues(spec.graph_ids, HasHeading(spec.graph_ids), kGraphIdNames, workspace);
    nodes.RequireCount(graphs->size(), spec.graph_ids, "graph id");
  }
}

bool NodeFiles::HasJsonFeatures() const {
  return !spec_.features.empty() &&
         KindOfSource(spec_.features, reading_.workspace) == FileKind::kJson;
}

// Only --header decides that. Without it, the line is taken for a node's, and the counts must tell.
bool NodeFiles::HasHeading(const std::string& source) {
  const bool may = MayStartWithHeading(source, reading_.workspace);
  counted_surely_ |= !may || spec_.format.header.has_value();
  if (may && !spec_.format.header)
    nodes_.doubt = Format(
        "the first line of {} could be a heading, so pass --header yes or --header no", source);
  return may && spec_.format.header == true;
}

FeatureBlock NodeFiles::ReadFeatureRows() {
  const Workspace& workspace = reading_.workspace;
  if (const auto matrix = OpenSparse(spec_.features, workspace))
    return ReadSparseFeatures(*matrix, reading_, nodes_);
  const InputArray array(
      OpenArrays(spec_.features, kFeatureNames, workspace, {.header = HasHeading(spec_.features)}));
  RequireWidth(array.columns(), array.name());
  nodes_.RequireCount(array.rows(), array.name(), "row");
  LogInfo("{}: {}, with a row for each node in order", array.name(),
          FormatCount(array.columns(), "feature"));
  FeatureBlock block{.origin = array.name(),
                     .rows = array.rows(),
                     .width = array.columns(),
                     .read = [array](Range rows, float* out) { array.Read(rows, out); }};
  const bool text = KindOfSource(spec_.features, workspace) == FileKind::kText;
  if (text && spec_.id_column != "none" && spec_.graph_sizes.empty() && !spec_.count)
    RefuseIdsAsFeature(block, nodes_);
  return block;
}

// Empty unless there are several graphs.
std::vector<int64_t> NodeFiles::ReadGraphSizes() {
  if (spec_.graph_sizes.empty()) return {};
  std::vector<int64_t> sizes = ReadSizes(spec_.graph_sizes, reading_.workspace);
  nodes_.RequireCount(std::reduce(sizes.begin(), sizes.end()), spec_.graph_sizes, "node");
  if (sizes.size() <= 1) return {};
  nodes_.texts[kGraphColumn] = ForEachMember(
      sizes, [](int64_t graph) { return std::to_string(graph); }, reading_.workspace.folder);
  return sizes;
}

void NodeFiles::ReadLabelRows(const std::vector<int64_t>& sizes) {
  const bool heading =
      StartsWithLabelHeading(spec_, reading_.workspace) || HasHeading(spec_.labels);
  nodes_.labels = ReadLabels(spec_, heading, reading_.workspace);
  const std::shared_ptr<TextSpool> texts = nodes_.labels.texts;
  if (spec_.labels_by_graph && !sizes.empty()) {
    if (texts->size() != std::ssize(sizes)) {
      throw InputError("{} has {}, but there are {}", spec_.labels,
                       FormatCount(texts->size(), "label"),
                       FormatCount(std::ssize(sizes), "graph"));
    }
    nodes_.labels.texts = ForEachMember(
        sizes, [&](int64_t graph) { return texts->At(graph); }, reading_.workspace.folder);
  }
  nodes_.RequireCount(nodes_.labels.texts->size(), spec_.labels, "label");
}

void NodeFiles::ReadById() {
  for (NodeTable& side : tables_.sides) {
    if (side.id) JoinSideTable(side, spec_, reading_, nodes_);
  }
  if (HasJsonFeatures())
    nodes_.features.insert(nodes_.features.begin(),
                           ReadJsonFeatures(spec_.features, reading_, nodes_));
  nodes_.labels.no_label = spec_.no_label;
  ReadSplitFiles(spec_, reading_, nodes_);
}

}  // namespace mqgnn
