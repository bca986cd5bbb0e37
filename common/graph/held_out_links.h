#pragma once

#include "common/graph/graph_info.h"
#include "common/graph/part.h"

namespace mqgnn {

// Edges that are kept out of the graph, to validate and test link prediction. Each column is
// ragged, and lists for every node the int64 ordinals of the sources that it would have had. In a
// typed graph, its field names are that of the edge type, and then those of the types that mirror
// it.
inline constexpr std::array<std::string_view, 3> kLinkColumns = {"", "valid_links", "test_links"};

// With links of many relations, the columns' categories name those instead, and each entry has the
// number of the edge type that it would have had above its ordinal.
inline constexpr int kLinkTypeShift = 47;

constexpr int64_t HeldOutEntry(Ordinal source, int type) {
  return Index(source) | int64_t{type} << kLinkTypeShift;
}
constexpr Ordinal SourceOfLink(int64_t entry) {
  return Ordinal{entry & ((int64_t{1} << kLinkTypeShift) - 1)};
}
constexpr int TypeOfLink(int64_t entry) { return static_cast<uint16_t>(entry >> kLinkTypeShift); }

// Where a split comes with negatives, it is scored on exactly the pairs that it lists. These ragged
// columns spread those over the nodes in no order. Each ListedPair is followed by its `others`, as
// uint32 ordinals. The one field name is "own" if any has some, and else "shared".
inline constexpr std::array<std::string_view, 3> kListedColumns = {"", "valid_pairs", "test_pairs"};

struct ListedPair {
  enum class Kind : uint32_t {
    kAgainstTargets = 0,  // A link, which is ranked against the same with each other as its target.
    kAgainstSources = 1,
    kNegative = 2  // Of all links that have no others.
  };

  Kind kind;
  uint32_t relation;
  uint32_t source;
  uint32_t target;
  uint32_t others;
};

// Those of one node, among rows of such a column.
inline std::span<const int64_t> HeldOutAt(const Rows& rows, int64_t i) {
  return rows.As<int64_t>().subspan(rows.offsets[i] / 8,
                                    (rows.offsets[i + 1] - rows.offsets[i]) / 8);
}

// Null if it holds none out.
inline const Column* FindLinkColumn(const GraphInfo& graph) {
  return graph.FindColumn(kLinkColumns[Index(Split::kTest)]);
}

// Empty unless the held-out links have relations.
inline std::vector<std::string> RelationsOfLinks(const GraphInfo& graph) {
  const Column* column = FindLinkColumn(graph);
  return column != nullptr ? column->categories : std::vector<std::string>();
}

}  // namespace mqgnn
