#include "common/graph/edge_data.h"

#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "common/graph/sample_options.h"

namespace mqgnn {
namespace {

const std::vector<double>& TwoValuesOf(const GraphInfo& graph, std::string_view kind) {
  const Transform* found = FindTransform(graph.transforms, kind);
  if (found == nullptr || found->values.size() != 2)
    throw InputError("the dataset does not describe its times");
  return found->values;
}

}  // namespace

EdgeColumnList EdgeColumnList::Of(const GraphInfo& graph,
                                  const std::vector<std::string_view>& names) {
  EdgeColumnList list;
  for (const std::string_view name : names) {
    const Column* column = graph.FindEdgeColumn(name);
    if (column == nullptr) continue;
    list.names.push_back(column->name);
    list.bytes += column->row_bytes();
  }
  return list;
}

EdgeFields::EdgeFields(const GraphInfo& graph, int type) {
  const int given = GivenTypeOf(graph, type);
  const auto count = [&](std::string_view kind) {
    const Transform* fields = FindTransform(
        graph.transforms, kind, graph.edge_types.empty() ? "" : graph.edge_types[given].name);
    return fields == nullptr ? 0 : std::ssize(fields->names);
  };
  features = count(kEdgeFeatures);
  outcomes = count(kEdgeOutcomes);
  if (size() > graph.edge_feature_width())
    throw InputError("the dataset names more features of edges than it has");
}

Clock Clock::Of(const GraphInfo& graph) {
  const std::vector<double>& values = TwoValuesOf(graph, kTimes);
  return {values[0], values[1]};
}

double AfterAllEvents(const GraphInfo& graph) {
  return std::nextafter(TwoValuesOf(graph, kTimeSpan)[1], INFINITY);
}

std::optional<Period> PeriodOf(const GraphInfo& graph, Split split) {
  const Transform* found = FirstOfKind(graph.transforms, kEdgeSplit);
  if (found == nullptr || found->values.size() != 4) return std::nullopt;
  return Period{found->values[(Index(split) + 3) % 4], found->values[Index(split)]};
}

double FirstTime(const GraphInfo& graph) { return TwoValuesOf(graph, kTimeSpan)[0]; }

std::optional<std::string> GivenOption(const GraphInfo& graph, std::string_view option) {
  const std::string key = Format("{}=", option);
  const Transform* given = FindTransform(graph.transforms, kGivenOptions);
  for (const std::string& each : given != nullptr ? given->names : std::vector<std::string>()) {
    // A number is a place in another table.
    if (each.starts_with(key) && !ParseInteger(each.substr(key.size())))
      return each.substr(key.size());
  }
  return std::nullopt;
}

std::vector<std::string> TimeNamesOf(const GraphInfo& graph) {
  std::vector<std::string> names(kUsualTimeNames.begin(), kUsualTimeNames.end());
  const std::optional<std::string> given = GivenOption(graph, "time-column");
  if (given && graph.timed()) names.insert(names.begin(), *given);
  return names;
}

void RefuseTimes(const GraphInfo& graph, std::string_view what) {
  if (!graph.timed()) return;
  throw InputError(
      "the dataset has times, and {} would see each example's future; for that, partition the "
      "edges up to some moment with --time-column none",
      what);
}

std::optional<int> SplitEdgeType(const GraphInfo& graph) {
  const Transform* found = FirstOfKind(graph.transforms, kEdgeSplit);
  if (found == nullptr) return std::nullopt;
  return found->column.empty() ? 0 : EdgeTypeNamed(graph, found->column);
}

}  // namespace mqgnn
