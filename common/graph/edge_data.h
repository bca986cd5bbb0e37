#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include "common/graph/graph_info.h"

// What edges carry beside their ends, types and weights. docs/formats.md describes each column.
namespace mqgnn {

// A time is a double, in the unit of the dataset's Clock. An edge or node without one has always
// been there.
inline constexpr double kAlways = -INFINITY;

// Float64: from when the edge is visible, which is the later of its own time and its source's.
// Timed nodes have a column of this name too.
inline constexpr std::string_view kTimeColumn = "time";
// Float64, only where some nodes have times: the edge's own.
inline constexpr std::string_view kOwnTimeColumn = "own_time";
// Uint8: 1 for an edge that was added as the reverse of one in the input.
inline constexpr std::string_view kReversedColumn = "reversed";
// Int64: its position among all edges of the input. An added reverse has that of its edge.
inline constexpr std::string_view kRowColumn = "row";
// Int8: a Split, or -1. Only edges of the type that kEdgeSplit names have one, and no reverse does.
inline constexpr std::string_view kSplitColumn = "split";
// Uint32, with times: the positions in a node's list, by type, direction, source and position.
inline constexpr std::string_view kBySourceColumn = "by_source";

// Kinds of Transform, whose `column` is an edge type. Each has a name, NAME or NAME=CATEGORY, for
// each field, and its mean and scale in turn. A row of the edges' features has those of its type,
// then its outcomes, then zeros.
inline constexpr std::string_view kEdgeFeatures = "edge-features";
inline constexpr std::string_view kEdgeOutcomes = "edge-outcomes";
// The column of the transform kFillMissing of an edge type's features is this and the type's name.
inline constexpr std::string_view kFilledEdges = "edges:";

// How many of each an edge type has, or the type whose reverse it is.
struct EdgeFields {
  EdgeFields(const GraphInfo& graph, int type);

  int64_t size() const { return features + outcomes; }

  int64_t features = 0;
  int64_t outcomes = 0;  // Known only `label_delay` after the edge. Its label is among them.
};

// How a timed dataset counts time. It is stored as the transform kTimes.
inline constexpr std::string_view kTimes = "times";
struct Clock {
  static Clock Of(const GraphInfo& graph);
  Transform AsTransform() const {
    return {.kind = std::string(kTimes), .values = {per_second, label_delay}};
  }

  double per_second = 0;  // Its units since 1970, or 0 if the times are plain numbers.
  double label_delay = 0;
};

// The first moment at which all of a timed dataset's edges and nodes are visible.
double AfterAllEvents(const GraphInfo& graph);
double FirstTime(const GraphInfo& graph);

struct Period {
  bool Contains(double time) const { return time >= begin && time < end; }

  double begin = kAlways;
  double end = INFINITY;
};

// Nothing unless the edges are split by time.
std::optional<Period> PeriodOf(const GraphInfo& graph, Split split);

// The value of an option of `partition`, such as time-column, unless it is a number.
std::optional<std::string> GivenOption(const GraphInfo& graph, std::string_view option);

// It is among those if the graph is made of tables with references.
inline constexpr std::string_view kTablesOption = "tables";
// Under --like: the input had weights, but all are 1, so none are stored.
inline constexpr std::string_view kUnitWeightsOption = "weights";

inline constexpr std::array kUsualTimeNames = {"time", "timestamp", "ts", "date"};

// What a column of times may be called: as --time-column said, and then by the usual names.
std::vector<std::string> TimeNamesOf(const GraphInfo& graph);

// Throws InputError if the graph has times, which `what` cannot honour.
void RefuseTimes(const GraphInfo& graph, std::string_view what);

// The type of edge that has labels or is split. Nothing if there is none.
std::optional<int> SplitEdgeType(const GraphInfo& graph);

}  // namespace mqgnn
