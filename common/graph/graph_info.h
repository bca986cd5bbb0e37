#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/dtype.h"
#include "common/base/ids.h"

namespace mqgnn {

enum class Split : uint8_t { kTrain, kValid, kTest };
inline constexpr std::array kSplits = {Split::kTrain, Split::kValid, Split::kTest};
inline constexpr std::array<std::string_view, 3> kSplitNames = {"train", "valid", "test"};

// docs/formats.md says what each column holds. With several node types, all but the first two
// have their type's name in front, as in "paper.features".
inline constexpr std::string_view kOrdinalColumn = "ordinal";
inline constexpr std::string_view kIdColumn = "id";
inline constexpr std::string_view kFeatureColumn = "features";
inline constexpr std::string_view kLabelColumn = "label";
inline constexpr std::string_view kTextColumn = "text";
inline constexpr std::string_view kPathColumn = "path";
inline constexpr std::string_view kGraphColumn = "graph";
inline constexpr int32_t kNoLabel = -1;
inline constexpr uint8_t kUnknownLabel = 2;  // Among several labels, beside 0 and 1.
inline constexpr int kAllTypes = -1;
inline constexpr DType kFloat16Type{.kind = 'f', .size = 2};

enum class LabelKind : uint8_t { kClass, kSeveral, kNumber };

// A named value of every node, or of every node of one type.
struct Column {
  std::string name;
  DType dtype;
  int64_t width = 1;                     // Elements per node.
  bool ragged = false;                   // Bytes of any length per node, such as text.
  std::vector<std::string> field_names;  // One per element, if the input named them.
  std::vector<std::string> categories;   // The names that an integer column's values stand for.
  std::vector<int64_t> counts;           // The nodes in each category, if known.
  int node_type = kAllTypes;

  // Whether it has `width` floats, of which only those that are not zero are stored: see
  // sparse_rows.h.
  bool sparse() const { return ragged && dtype.kind == 'f'; }
  DType stored_type() const { return sparse() ? DType() : dtype; }  // Of its file.
  int64_t row_bytes() const { return width * dtype.size; }
  LabelKind label_kind() const;  // For a column of labels.
};

// The column of the user's table that a feature such as COLUMN[2] was made of, or COLUMN=VALUE for
// one of the `categorical` ones.
inline std::string_view ColumnOfFeature(std::string_view name,
                                        std::span<const std::string> categorical = {}) {
  for (const std::string& column : categorical) {
    if (name.starts_with(column + "=")) return name.substr(0, column.size());
  }
  return name.substr(0, name.ends_with(']') ? name.rfind('[') : name.npos);
}

struct EdgeType {
  std::string name;
  int source = 0;  // Node types.
  int target = 0;
  bool directed = false;
  // Whether its reverses are a type of their own even within one type of node. Both have it set.
  bool oriented = false;
};

// The kinds of Transform, in the order in which they apply.
inline constexpr std::string_view kCategoricalColumns = "categorical-columns";
inline constexpr std::string_view kFillMissing = "fill-missing";
inline constexpr std::string_view kStandardize = "standardize";
inline constexpr std::string_view kNormalizeRows = "normalize-rows";
inline constexpr std::string_view kToFloat16 = "float16";
inline constexpr std::string_view kEncode = "encode";
inline constexpr std::string_view kSelfLoops = "self-loops";
// These change nothing that a model reads. They say how a newer graph is to be read and split.
inline constexpr std::string_view kDrawnSplit = "split";
inline constexpr std::string_view kDrawnLinkSplit = "link-split";
inline constexpr std::string_view kGivenOptions = "options";
// Its column is the type of edge that is split. If that is by time, its values are the ends of the
// three splits, and the first time; or only two ends, if a given split leaves edges out. If it is
// drawn, its names are the seed and the shares.
inline constexpr std::string_view kEdgeSplit = "edge-split";
// Of nodes that are split by time: the first and last time of training, then of the other splits.
inline constexpr std::string_view kTimeSplit = "time-split";
inline constexpr std::string_view kTimeSpan = "time-span";  // The first and the last time.

// A step by which the input was prepared, with what it learnt from it.
struct Transform {
  std::string kind;    // The option that asks for it, without the dashes.
  std::string column;  // Or the type of edge.
  std::vector<std::string> names;
  std::vector<double> values;

  bool operator==(const Transform&) const = default;

  bool changes_inputs() const {
    return kind != kDrawnSplit && kind != kDrawnLinkSplit && kind != kGivenOptions &&
           kind != kEdgeSplit && kind != kTimeSplit && kind != kTimeSpan;
  }
};

// Null if there is none.
const Transform* FindTransform(std::span<const Transform> transforms, std::string_view kind,
                               std::string_view column = "");
inline const Transform* FirstOfKind(std::span<const Transform> transforms, std::string_view kind) {
  const auto found = std::ranges::find(transforms, kind, &Transform::kind);
  return found != transforms.end() ? &*found : nullptr;
}

// Of in-edges.
struct DegreeSummary {
  int64_t least = 0;
  int64_t median = 0;
  int64_t percentile_99 = 0;
  int64_t most = 0;
  int64_t none = 0;  // How many nodes have no in-edge.
};

struct PartInfo {
  int64_t nodes = 0;
  int64_t edges = 0;                             // In-edges of its nodes.
  int64_t cut_edges = 0;                         // Those of them that start in another part.
  std::array<int64_t, 3> items{};                // By Split.
  std::map<std::string, std::string> checksums;  // By file name.
  int64_t bytes = 0;                             // Of its files, if known.
  std::vector<int64_t> nodes_by_type;            // Which lie in this order.
  std::vector<int64_t> edges_by_type;
};

// What every process knows about a dataset, whichever parts it holds.
struct GraphInfo {
  std::string fingerprint;
  bool directed = false;
  std::string method;  // How it was partitioned.
  std::vector<Column> columns;
  std::vector<PartInfo> parts;
  std::vector<std::string> node_types;  // Both are empty for a graph without types.
  std::vector<EdgeType> edge_types;
  bool weighted = false;
  std::vector<Transform> transforms;
  std::optional<DegreeSummary> degrees;
  std::string content;  // A digest of the graph, whatever its parts. Format version 1 has none.
  std::vector<Column> edge_columns;  // Those of edge_data.h, with features and labels.

  // Equal for two datasets on which a job does the same.
  const std::string& identity() const { return content.empty() ? fingerprint : content; }

  int num_parts() const { return static_cast<int>(parts.size()); }
  int64_t nodes() const;
  int64_t edges() const;
  int64_t items(Split split) const;
  double edge_cut() const;         // The share of edges between parts.
  double train_imbalance() const;  // Training nodes of the largest part over the mean.
  int64_t feature_width() const;   // 0 without features.
  int64_t edge_feature_width() const;
  bool timed() const;       // If so, a node's edges lie by type, direction, time and row.
  int64_t classes() const;  // 0 unless each node has one class.

  const Column* FindColumn(std::string_view name) const;  // Null if absent.
  const Column& GetColumn(std::string_view name) const;   // Throws if absent.
  const Column* FindEdgeColumn(std::string_view name) const;

  // Which of a part's nodes, counted from its first, have that type.
  Range SlotsOfType(int part, int node_type) const;
  int64_t NodesOfType(int node_type) const;
};

// Maps internal ids to the parts that own them.
class PartRanges {
 public:
  explicit PartRanges(const GraphInfo& info);
  // With T types of node, range T p + t has the nodes of type t in part p.
  static PartRanges ByType(const GraphInfo& info);

  Range range(int part) const { return {.begin = starts_[part], .end = starts_[part + 1]}; }
  bool Contains(NodeId node) const { return Index(node) >= 0 && Index(node) < starts_.back(); }

  // A binary search without branches: owners of sampled nodes are unpredictable.
  int Owner(NodeId node) const {
    int first = 0;
    for (int count = static_cast<int>(starts_.size()) - 1; count > 1; count -= count / 2) {
      first += starts_[first + count / 2] <= Index(node) ? count / 2 : 0;
    }
    return first;
  }

 private:
  std::vector<int64_t> starts_;
};

}  // namespace mqgnn
