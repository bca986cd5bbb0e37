#include "partition/prepare/edge_examples.h"

#include <algorithm>
#include <cmath>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/prepare/labels.h"
#include "partition/prepare/links.h"

namespace mqgnn {
namespace {

constexpr int64_t kRowsAtOnce = 1 << 15;
constexpr double kLatest = std::numeric_limits<double>::max();

std::optional<size_t> FindExampleType(const ReadGraph& read, const Recipe& recipe, bool timed) {
  std::vector<size_t> found;
  std::vector<std::string> names;
  const auto find = [&](auto matches) {
    found.clear();
    names.clear();
    for (size_t i = 0; i < read.edges.size(); ++i) {
      if (read.edges[i].of_rows || !matches(read.edges[i].list.values, read.edges[i].type))
        continue;
      found.push_back(i);
      names.push_back(read.edges[i].type.name);
    }
    return !found.empty();
  };
  if (find([](const EdgeValues& values, const EdgeType&) {
        return values.labels.texts || (values.events && !values.times);
      })) {
    if (found.size() > 1)
      throw InputError("only one type of edge may have labels, and {} do", Join(names, " and "));
    if (timed && !read.edges[found[0]].list.values.times) {
      throw InputError(
          "the labelled edges have no times, and the graph has; give them a column of times, or "
          "pass --time-column none");
    }
    if (!recipe.link_type.empty() && recipe.link_type != names[0])
      throw InputError("the labelled edges are the ones that are split; leave out --link-type");
    return found[0];
  }
  if (!recipe.link_type.empty()) {
    find([](const EdgeValues&, const EdgeType& type) { return !type.name.empty(); });
    if (timed && !names.empty() && std::ranges::count(names, recipe.link_type) == 0)
      throw InputError("--link-type must name one of {}", Join(names, ", "));
    find([&](const EdgeValues& values, const EdgeType& type) {
      return values.events && type.name == recipe.link_type;
    });
    return found.empty() ? std::nullopt : std::optional(found[0]);
  }
  if (std::ranges::any_of(read.edges, &ReadEdges::holds_out)) return std::nullopt;
  const bool given =
      find([](const EdgeValues& values, const EdgeType&) { return values.splits != nullptr; });
  if (!given) find([](const EdgeValues& values, const EdgeType&) { return values.events; });
  if (found.size() > 1 && (given || recipe.link_split))
    throw InputError("one type of edge is split, so --link-type must name one of {}",
                     Join(names, ", "));
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

// A model of another task has seen the labels too, as outcomes.
std::optional<KnownLabels> KnownOf(const ReadEdges& edges, const Recipe& recipe) {
  if (!recipe.like) return std::nullopt;
  if (recipe.like->edge_labels) return recipe.like->edge_labels;
  const Transform* outcomes = recipe.like->Find(kEdgeOutcomes, edges.type.name);
  if (outcomes == nullptr || outcomes->names.empty()) return std::nullopt;
  const bool classes = outcomes->names.back().find('=') != std::string::npos;
  return KnownLabels{classes ? LabelKind::kClass : LabelKind::kNumber};
}

class ExampleBuilder {
 public:
  ExampleBuilder(const ReadGraph& read, size_t index, const std::optional<Timeline>& timeline,
                 const Recipe& recipe, const Workspace& workspace)
      : read_(read),
        edges_(read.edges[index]),
        values_(edges_.list.values),
        clock_(timeline ? timeline->clock : Clock{}),
        recipe_(recipe),
        workspace_(workspace),
        examples_{index, std::make_shared<Spool>(workspace.folder)},
        transform_{std::string(kEdgeSplit), edges_.type.name} {}

  EdgeExamples Build(std::vector<Transform>& transforms) {
    if (values_.labels.texts) Encode();
    const bool labelled_nodes = std::ranges::any_of(
        read_.nodes, [](const NodeSet& nodes) { return nodes.labels.texts != nullptr; });
    std::optional<SplitShares> shares = recipe_.link_split;
    if (!shares && (examples_.label || !labelled_nodes)) shares = recipe_.split;
    std::string how = "as the input has them";
    if (values_.splits && !shares && (recipe_.split_at.empty() || !values_.times)) {
      TakeGiven();
    } else if (values_.times) {
      SplitByTime(shares);
      how = "by time";
    } else {
      SplitByHash(shares.value_or(SplitShares{0.8, 0.1, 0.1}));
      how = "at random";
    }
    LogInfo("split the edges {}: {} train, {} valid, {} test", how, FormatCount(counts_[0]),
            FormatCount(counts_[1]), FormatCount(counts_[2]));
    if (!transform_.values.empty()) examples_.training_end = transform_.values[0];
    transforms.push_back(transform_);
    return examples_;
  }

 private:
  int64_t count() const { return edges_.list.count(); }

  void Encode() {
    const auto name_of = [this](int64_t row) {
      const Edge edge = edges_.list.At(row);
      return Format("from {} to {}", read_.nodes[edges_.type.source].IdOf(edge.source),
                    read_.nodes[edges_.type.target].IdOf(edge.target));
    };
    std::optional<EncodedLabels> encoded =
        EncodeLabels(values_.labels, {count(), "edge", name_of, FirstNodes(read_).back()},
                     KnownOf(edges_, recipe_), workspace_);
    if (!encoded && recipe_.like) return;
    if (!encoded) {
      throw InputError("{}: no edge has a label in \"{}\"; name another in --edge-label-column",
                       values_.labels.origin, values_.label_name);
    }
    labelled_ = std::move(encoded->labelled);
    examples_.labelled = std::ranges::count(labelled_, true);
    Column& column = examples_.label.emplace(encoded->column);
    column.name = kLabelColumn;
    examples_.labels = std::make_shared<Spool>(workspace_.folder);
    const std::vector unknown(column.width, kUnknownLabel);
    encoded->scan([&](const RowBlock& block) {
      if (column.label_kind() != LabelKind::kSeveral) return examples_.labels->Append(block.data);
      for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
        examples_.labels->Append(
            labelled_[row]
                ? block.data.subspan((row - block.rows.begin) * column.width, column.width)
                : std::as_bytes(std::span(unknown)));
      }
    });
  }

  std::vector<double> TimesOf(Range rows) const {
    std::vector<double> times(rows.size());
    if (values_.times) values_.times->Read(rows.begin, times, clock_.per_second);
    return times;
  }

  void Add(int8_t split) {
    if (split != kNoSplit) ++counts_[split];
    examples_.splits->Append(std::array{split});
  }

  // Where no row says train, those that say nothing are to train on.
  void TakeGiven() {
    std::vector<int8_t> splits;
    const auto read = [&](Range rows) {
      splits.resize(rows.size());
      values_.splits->Read<int8_t>(rows.begin, splits);
    };
    int8_t blank = Index(Split::kTrain);
    for (const Range rows : Chunks(count(), kRowsAtOnce)) {
      read(rows);
      if (std::ranges::count(splits, Index(Split::kTrain)) > 0) blank = kNoSplit;
    }
    std::array<double, 3> first = {INFINITY, INFINITY, INFINITY};
    std::array<double, 3> last = {-INFINITY, -INFINITY, -INFINITY};
    for (const Range rows : Chunks(count(), kRowsAtOnce)) {
      read(rows);
      for (size_t i = 0; const double time : TimesOf(rows)) {
        const int8_t split = splits[i] == kNoSplit ? blank : splits[i];
        ++i;
        Add(split);
        if (split == kNoSplit) continue;
        first[split] = std::min(first[split], time);
        last[split] = std::max(last[split], time);
      }
    }
    if (!values_.times || last[0] >= first[1] || last[1] >= first[2] || first[1] >= first[2] ||
        !std::isfinite(first[2]))
      return;
    transform_.values = {first[1], first[2]};
    if (counts_[0] > 0 && counts_[0] + counts_[1] + counts_[2] == count())
      transform_.values.insert(transform_.values.end(), {kLatest, first[0]});
  }

  // The shares are of the labelled edges, if there are labels.
  void SplitByTime(const std::optional<SplitShares>& shares) {
    const TimeScan scan = [&](const auto& visit) {
      for (const Range rows : Chunks(count(), kRowsAtOnce)) {
        std::vector<double> times = TimesOf(rows);
        size_t kept = 0;
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          if (labelled_.empty() || labelled_[row]) times[kept++] = times[row - rows.begin];
        }
        visit(std::span(times).first(kept));
      }
    };
    TimeSplit split(scan, shares, recipe_, clock_);
    if (!shares || (*shares)[0] + (*shares)[1] + (*shares)[2] > 1 - 1e-6) split.ends[2] = INFINITY;
    for (const Range rows : Chunks(count(), kRowsAtOnce)) {
      for (const double time : TimesOf(rows)) Add(split.Of(time));
    }
    double first = kLatest;
    scan([&](std::span<const double> times) {
      for (const double time : times) first = std::min(first, time);
    });
    transform_.values = {split.ends[0], split.ends[1], std::min(split.ends[2], kLatest), first};
  }

  void SplitByHash(const SplitShares& shares) {
    const std::function<double(Edge)> draw_of = LinkDraws(read_, recipe_.seed);
    transform_.names = {std::to_string(recipe_.seed), Join(shares, ",")};
    const double all = shares[0] + shares[1] + shares[2];
    const std::array ends = {shares[1], shares[1] + shares[2], all > 1 - 1e-6 ? 1 : all};
    constexpr std::array<int8_t, 4> kInTurn = {Index(Split::kValid), Index(Split::kTest),
                                               Index(Split::kTrain), kNoSplit};
    edges_.AsSet(FirstNodes(read_)).scan([&](std::span<const Edge> edges, std::span<const float>) {
      for (const Edge edge : edges)
        Add(kInTurn[std::ranges::upper_bound(ends, draw_of(edge)) - ends.begin()]);
    });
  }

  const ReadGraph& read_;
  const ReadEdges& edges_;
  const EdgeValues& values_;
  Clock clock_;
  const Recipe& recipe_;
  const Workspace& workspace_;
  EdgeExamples examples_;
  Transform transform_;
  std::vector<bool> labelled_;
  std::array<int64_t, 3> counts_{};
};

}  // namespace

std::optional<EdgeExamples> EdgeExamples::Of(const ReadGraph& read,
                                             const std::optional<Timeline>& timeline,
                                             const Recipe& recipe, const Workspace& workspace,
                                             std::vector<Transform>& transforms) {
  const std::optional<size_t> index = FindExampleType(read, recipe, timeline.has_value());
  if (!index) return std::nullopt;
  for (const ReadEdges& edges : read.edges) {
    if (!edges.holds_out()) continue;
    throw InputError(
        "one type of edge is split, and both {} and {} would be; take the held-out links or the "
        "split from the first, or pass --time-column none",
        edges.type.name, read.edges[*index].type.name);
  }
  return ExampleBuilder(read, *index, timeline, recipe, workspace).Build(transforms);
}

std::vector<float> EdgeExamples::LabelValues(Range edges) const {
  std::vector<float> values(edges.size(), NAN);
  if (!label || label->label_kind() == LabelKind::kSeveral) return values;
  labels->Read<float>(edges.begin, values);
  if (label->label_kind() == LabelKind::kClass) std::ranges::for_each(values, AsClassValue);
  return values;
}

}  // namespace mqgnn
