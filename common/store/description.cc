#include "common/store/description.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <span>

#include "common/base/format.h"
#include "common/graph/edge_data.h"
#include "common/graph/held_out_links.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"

namespace mqgnn {
namespace {

using nlohmann::ordered_json;

constexpr size_t kNamesShown = 8;
constexpr int kPartsShown = 16;

// "3 (a, b, c)", shortened if there are many names.
std::string CountAndNames(int64_t count, std::span<const std::string> names) {
  if (names.empty()) return FormatCount(count);
  return Format("{} ({}{})", FormatCount(count),
                Join(names.first(std::min(kNamesShown, names.size())), ", "),
                names.size() > kNamesShown ? ", ..." : "");
}

std::string DescribeFeatures(const Column* column) {
  if (column == nullptr) return "none";
  if (column->dtype == DType::Of<uint32_t>())
    return Format("signs, in {} bytes a node", column->row_bytes());
  return CountAndNames(column->width, column->field_names) + (column->sparse() ? ", sparse"
                                                              : column->dtype == kFloat16Type
                                                                  ? ", in 16 bits"
                                                                  : "");
}

std::string DescribeLabels(const Column* column) {
  if (column == nullptr) return "none";
  if (column->label_kind() == LabelKind::kNumber) return "none; each label is a number";
  std::vector<std::string> names = column->categories;
  for (size_t i = 0; i < std::min(names.size(), column->counts.size()); ++i)
    names[i] += ": " + FormatCount(column->counts[i]);
  return CountAndNames(std::ssize(names), names) +
         (column->label_kind() == LabelKind::kSeveral ? ", several each" : "");
}

const Column* ColumnOfType(const GraphInfo& info, size_t type, std::string_view name) {
  return info.FindColumn(ColumnNameOf(info, static_cast<int>(type), name));
}

int64_t EdgesOfType(const GraphInfo& info, size_t type) {
  int64_t edges = 0;
  for (const PartInfo& part : info.parts) edges += part.edges_by_type[type];
  return edges;
}

double Share(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// Its nodes over the mean.
double Balance(const GraphInfo& info, const PartInfo& part, int64_t nodes) {
  return Share(part.nodes, nodes) * info.num_parts();
}

bool IsOnEdges(const Transform& transform) {
  return transform.kind == kEdgeFeatures || transform.kind == kEdgeOutcomes;
}

std::string DescribeTimes(const GraphInfo& info, const Transform& span) {
  const Clock clock = Clock::Of(info);
  std::string text =
      Format("{} to {}", DescribeTime(span.values[0], clock), DescribeTime(span.values[1], clock));
  if (clock.per_second != 0) text += " UTC";
  if (info.FindEdgeColumn(kOwnTimeColumn) != nullptr) text += "; nodes have times";
  if (clock.label_delay > 0) {
    text += "; outcomes are known after " +
            (clock.per_second == 0 ? Format("{}", clock.label_delay)
                                   : FormatDuration(clock.label_delay / clock.per_second));
  }
  return text;
}

// Null unless it has two values or more.
const Transform* FindPair(const GraphInfo& info, std::string_view kind) {
  const Transform* found = FirstOfKind(info.transforms, kind);
  return found != nullptr && found->values.size() >= 2 ? found : nullptr;
}

// By Split. Empty unless edges are split.
std::vector<int64_t> EdgeSplitCounts(const GraphInfo& info) {
  const Column* column = info.FindEdgeColumn(kSplitColumn);
  return column != nullptr && column->counts.size() == kSplits.size() ? column->counts
                                                                      : std::vector<int64_t>();
}

template <class Line>
void DescribeEdgeValues(const GraphInfo& info, Line line) {
  const auto whose = [](const std::string& type) { return type.empty() ? "" : type + ": "; };
  if (const Transform* span = FindPair(info, kTimeSpan)) line("times", DescribeTimes(info, *span));
  for (const Transform& fields : info.transforms) {
    if (!IsOnEdges(fields)) continue;
    line(fields.kind == kEdgeFeatures ? "on edges" : "outcomes",
         whose(fields.column) + CountAndNames(std::ssize(fields.names), fields.names));
  }
  const std::vector<int64_t> counts = EdgeSplitCounts(info);
  if (counts.empty()) return;
  const std::string type =
      info.edge_types.empty() ? "" : info.edge_types[SplitEdgeType(info).value_or(0)].name;
  if (const Column* labels = info.FindEdgeColumn(kLabelColumn)) {
    line("edge labels",
         whose(type) +
             (labels->label_kind() == LabelKind::kNumber ? "numbers" : DescribeLabels(labels)));
  }
  std::array<std::string, 2> starts;
  for (size_t i = 0; i < starts.size(); ++i) {
    if (const Transform* split = FindPair(info, kEdgeSplit); split != nullptr && counts[i + 1] > 0)
      starts[i] = " from " + DescribeTime(split->values[i], Clock::Of(info));
  }
  line("edge split",
       Format("{}{} train, {} valid{}, {} test{}", whose(type), FormatCount(counts[0]),
              FormatCount(counts[1]), starts[0], FormatCount(counts[2]), starts[1]));
}

std::vector<std::string> TransformNames(const GraphInfo& info) {
  std::vector<std::string> names;
  for (const Transform& transform : info.transforms) {
    if (!transform.changes_inputs() || transform.kind == kTimes || IsOnEdges(transform)) continue;
    const std::string name = Format("{} {}", transform.kind, Join(transform.names, ","));
    const std::string whose =
        info.node_types.size() > 1 && !transform.column.empty() ? " on " + transform.column : "";
    names.push_back(
        (transform.names.empty() || transform.kind == kToBinary ? transform.kind : name) + whose);
  }
  return names;
}

std::string PartTable(const GraphInfo& info) {
  const auto row = [](const auto&... cells) {
    return Format("\n{:>6} {:>13} {:>15} {:>13} {:>8} {:>7} {:>11}", cells...);
  };
  std::string text = row("part", "nodes", "edges", "train", "balance", "cut", "size");
  for (int index = 0; index < std::min(info.num_parts(), kPartsShown); ++index) {
    const PartInfo& part = info.parts[index];
    text += row(index, FormatCount(part.nodes), FormatCount(part.edges),
                FormatCount(part.items[Index(Split::kTrain)]),
                Format("{:.2f}", Balance(info, part, info.nodes())),
                Format("{:.1f}%", 100 * Share(part.cut_edges, part.edges)),
                part.bytes > 0 ? FormatBytes(part.bytes) : "");
  }
  return info.num_parts() > kPartsShown ? text + "\n   ... --json lists them all" : text;
}

ordered_json LabelCounts(const Column* column) {
  // Built as a map first, as an ordered object is searched from its start for each new key.
  std::map<std::string, int64_t> counts;
  for (size_t i = 0;
       column != nullptr && i < std::min(column->categories.size(), column->counts.size()); ++i) {
    counts[column->categories[i]] = column->counts[i];
  }
  return counts;
}

void AddEdgeValues(const GraphInfo& info, ordered_json& report) {
  report["timed"] = info.timed();
  if (const Transform* span = FindPair(info, kTimeSpan)) {
    const Clock clock = Clock::Of(info);
    report["times"] = {{"first", span->values[0]},
                       {"last", span->values[1]},
                       {"per_second", clock.per_second},
                       {"label_delay", clock.label_delay}};
  }
  for (const Column& column : info.edge_columns) report["edge_columns"].push_back(column.name);
  for (const Transform& fields : info.transforms) {
    if (!IsOnEdges(fields)) continue;
    ordered_json& own = fields.column.empty() ? report : report["edge_types"][fields.column];
    own[fields.kind == kEdgeFeatures ? "edge_features" : "edge_outcomes"] = fields.names;
  }
  if (const Column* labels = info.FindEdgeColumn(kLabelColumn))
    report["edge_label_counts"] = LabelCounts(labels);
  for (size_t split = 0; const int64_t count : EdgeSplitCounts(info))
    report[Format("{}_edges", kSplitNames[split++])] = count;
  if (const Transform* split = FindPair(info, kEdgeSplit))
    report["split_at"] = {split->values[0], split->values[1]};
}

void AddTypes(const GraphInfo& info, ordered_json& report) {
  for (size_t type = 0; type < info.node_types.size(); ++type) {
    const Column* features = ColumnOfType(info, type, kFeatureColumn);
    report["node_types"][info.node_types[type]] = {
        {"nodes", info.NodesOfType(static_cast<int>(type))},
        {"features", features == nullptr ? 0 : features->width},
        {"label_counts", LabelCounts(ColumnOfType(info, type, kLabelColumn))}};
  }
  for (size_t index = 0; const EdgeType& type : info.edge_types) {
    report["edge_types"][type.name] = {{"source", info.node_types[type.source]},
                                       {"target", info.node_types[type.target]},
                                       {"edges", EdgesOfType(info, index++)}};
  }
}

}  // namespace

std::string DescribeTime(double time, const Clock& clock) {
  const double seconds = time / clock.per_second;
  if (clock.per_second == 0 || std::abs(seconds) > 2e11) return Format("{}", time);
  return std::format("{:%F %T}", std::chrono::sys_seconds(
                                     std::chrono::seconds(std::llround(std::floor(seconds)))));
}

std::string DescribeAsText(const GraphInfo& info) {
  std::string text;
  const auto line = [&](std::string_view name, const std::string& value) {
    text += Format("{:<12} {}\n", name, value);
  };
  line("nodes", FormatCount(info.nodes()));
  for (int type = 0; const std::string& name : info.node_types)
    line("  " + name, FormatCount(info.NodesOfType(type++)));
  line("edges", Format("{} ({}{})", FormatCount(info.edges()),
                       info.directed ? "directed" : "counting both directions",
                       info.weighted ? ", weighted" : ""));
  for (size_t index = 0; const EdgeType& type : info.edge_types) {
    line("  " + type.name, Format("{} from {} to {}", FormatCount(EdgesOfType(info, index++)),
                                  info.node_types[type.source], info.node_types[type.target]));
  }
  DescribeEdgeValues(info, line);
  if (const auto& degrees = info.degrees) {
    line("in-degrees",
         Format("{} to {}; median {}, 99% up to {}; {} without any", FormatCount(degrees->least),
                FormatCount(degrees->most), FormatCount(degrees->median),
                FormatCount(degrees->percentile_99), FormatCount(degrees->none, "node")));
  }
  for (size_t type = 0; type < std::max<size_t>(info.node_types.size(), 1); ++type) {
    const std::string whose = info.node_types.size() > 1 ? info.node_types[type] + ": " : "";
    line("features", whose + DescribeFeatures(ColumnOfType(info, type, kFeatureColumn)));
    const Column* labels = ColumnOfType(info, type, kLabelColumn);
    if (labels != nullptr || whose.empty()) line("classes", whose + DescribeLabels(labels));
    for (const std::string_view name : {kTextColumn, kPathColumn, kGraphColumn}) {
      if (ColumnOfType(info, type, name) != nullptr) line(name, whose + "for each node");
    }
  }
  const bool links = FindLinkColumn(info) != nullptr;
  if (links) line("links", "some are held out, for --task link");
  if (const auto names = TransformNames(info); !names.empty())
    line("transforms", Join(names, "; "));
  if ((!links && EdgeSplitCounts(info).empty()) ||
      info.items(Split::kTrain) + info.items(Split::kValid) + info.items(Split::kTest) > 0) {
    line("split",
         Format("{} train, {} valid, {} test", FormatCount(info.items(Split::kTrain)),
                FormatCount(info.items(Split::kValid)), FormatCount(info.items(Split::kTest))));
  }
  line("fingerprint", info.fingerprint);
  line("parts",
       Format("{} by {}; {:.1f}% of edges cut; training imbalance {:.2f}", info.num_parts(),
              info.method, 100 * info.edge_cut(), info.train_imbalance()));
  text.pop_back();
  return text + PartTable(info);
}

ordered_json DescribeAsJson(const GraphInfo& info) {
  ordered_json sizes = ordered_json::array();
  for (const int64_t nodes = info.nodes(); const PartInfo& part : info.parts) {
    sizes.push_back({{"nodes", part.nodes},
                     {"edges", part.edges},
                     {"train", part.items[Index(Split::kTrain)]},
                     {"balance", Balance(info, part, nodes)},
                     {"edge_cut", Share(part.cut_edges, part.edges)},
                     {"bytes", part.bytes}});
  }
  ordered_json report = {{"nodes", info.nodes()},
                         {"edges", info.edges()},
                         {"parts", info.num_parts()},
                         {"edge_cut", info.edge_cut()},
                         {"train_imbalance", info.train_imbalance()},
                         {"directed", info.directed},
                         {"weighted", info.weighted},
                         {"method", info.method},
                         {"features", CountFeatures(info)},
                         {"classes", info.classes()},
                         {"label_counts", LabelCounts(info.FindColumn(kLabelColumn))},
                         {"transforms", TransformNames(info)},
                         {"train_nodes", info.items(Split::kTrain)},
                         {"valid_nodes", info.items(Split::kValid)},
                         {"test_nodes", info.items(Split::kTest)},
                         {"part_sizes", sizes},
                         {"fingerprint", info.fingerprint}};
  if (const auto& degrees = info.degrees) {
    report["degrees"] = {{"least", degrees->least},
                         {"median", degrees->median},
                         {"percentile_99", degrees->percentile_99},
                         {"most", degrees->most},
                         {"none", degrees->none}};
  }
  AddTypes(info, report);
  AddEdgeValues(info, report);
  return report;
}

}  // namespace mqgnn
