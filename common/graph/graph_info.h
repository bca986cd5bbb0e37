#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/dtype.h"
#include "common/base/ids.h"

namespace mqgnn {

enum class Split : uint8_t { kTrain, kValid, kTest };
inline constexpr std::array kSplits = {Split::kTrain, Split::kValid, Split::kTest};
inline constexpr std::array<std::string_view, 3> kSplitNames = {"train", "valid", "test"};

inline constexpr std::string_view kOrdinalColumn = "ordinal";   // int64
inline constexpr std::string_view kIdColumn = "id";             // the user's: int64, or text
inline constexpr std::string_view kFeatureColumn = "features";  // float32; may be absent
inline constexpr std::string_view kLabelColumn = "label";       // int32; may be absent
inline constexpr int32_t kNoLabel = -1;

// A named value of every node.
struct Column {
  std::string name;
  DType dtype;
  int64_t width = 1;                     // Elements per node.
  bool ragged = false;                   // Bytes of any length per node, such as text.
  std::vector<std::string> field_names;  // One per element, if the input named them.
  std::vector<std::string> categories;   // The names that an integer column's values stand for.

  int64_t row_bytes() const { return width * dtype.size; }
};

struct PartInfo {
  int64_t nodes = 0;
  int64_t edges = 0;                             // In-edges of its nodes.
  int64_t cut_edges = 0;                         // Those of them that start in another part.
  std::array<int64_t, 3> items{};                // By Split.
  std::map<std::string, std::string> checksums;  // By file name.
};

// What every process knows about a dataset, whichever parts it holds.
struct GraphInfo {
  std::string fingerprint;
  bool directed = false;
  std::string method;  // How it was partitioned.
  std::vector<Column> columns;
  std::vector<PartInfo> parts;

  int num_parts() const { return static_cast<int>(parts.size()); }
  int64_t nodes() const;
  int64_t edges() const;
  int64_t items(Split split) const;
  double edge_cut() const;         // The share of edges between parts.
  double train_imbalance() const;  // Training nodes of the largest part over the mean.
  int64_t feature_width() const;   // 0 without features.
  int64_t classes() const;         // 0 without labels.

  const Column* FindColumn(std::string_view name) const;  // Null if absent.
  const Column& GetColumn(std::string_view name) const;   // Throws if absent.
};

// Maps internal ids to the parts that own them.
class PartRanges {
 public:
  explicit PartRanges(const GraphInfo& info);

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
