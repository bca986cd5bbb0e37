#include "partition/prepare/splits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/tables/cells.h"

namespace mqgnn {
namespace {

// A draw is in the first split whose threshold is above it.
using Thresholds = std::array<double, 3>;
using SplitCounts = std::array<int64_t, 3>;

constexpr int64_t kCommonClass = 1000;  // With so many items, chance gives each split its share.

// A labelled node, or a graph of such.
struct SplitItem {
  double draw;
  int32_t stratum;  // Its class; or one past the last, if it has not just one.
};

struct SplitItems {
  std::vector<SplitItem> all;
  std::vector<Vertex> of_node;
};

SplitItems ListItems(const NodeSet& nodes, const Labels& labels, int32_t classes, int64_t seed) {
  const RandomKey key = RandomKey::For(Purpose::kSplit, seed);
  const auto graphs = nodes.texts.find(kGraphColumn);
  SplitItems items{.of_node = std::vector(nodes.count(), kNoVertex)};
  IdIndex index;
  const auto add = [&](int64_t node, std::string_view id) {
    if (!labels.labelled[node]) return;
    const int32_t stratum = classes > 0 ? static_cast<int32_t>(labels.values[node]) : 0;
    const std::optional<std::string> whole = WholeNumberIn(id);  // 7 may be 7.0 tomorrow.
    const IdIndex::Key hash = IdIndex::KeyOf(whole ? *whole : id);
    Vertex& item = items.of_node[node] = index.Find(hash);
    if (item == kNoVertex) {
      item = static_cast<Vertex>(items.all.size());
      items.all.push_back({key.Uniform(static_cast<int64_t>(hash.low)), stratum});
      if (graphs != nodes.texts.end()) index.Add(hash, item);
    }
    if (items.all[item].stratum != stratum) items.all[item].stratum = classes;
  };
  if (graphs != nodes.texts.end()) {
    graphs->second->ForEach(add);
  } else {
    nodes.ForEachId([&add, node = int64_t{0}](std::string_view id) mutable { add(node++, id); });
  }
  return items;
}

// Each split that has a share gets an item, if there are enough.
SplitCounts CountsFor(int64_t items, const Thresholds& usual) {
  SplitCounts counts{};
  std::vector<size_t> wanted;
  for (size_t split = 0; split < counts.size(); ++split) {
    const double below = split == 0 ? 0 : usual[split - 1];
    counts[split] = std::llround(usual[split] * static_cast<double>(items)) -
                    std::llround(below * static_cast<double>(items));
    if (usual[split] > below) wanted.push_back(split);
  }
  for (const size_t split : wanted) {
    if (counts[split] > 0 || items < std::ssize(wanted)) continue;
    if (std::reduce(counts.begin(), counts.end()) == items) --*std::ranges::max_element(counts);
    counts[split] = 1;
  }
  return counts;
}

// The nearest to the usual ones that give each split its share of the ascending draws. A class that
// is not `rare` keeps the usual ones, unless those are off by a factor of two.
Thresholds FitThresholds(std::span<const SplitItem> items, const Thresholds& usual, bool rare) {
  const SplitCounts wanted = CountsFor(std::ssize(items), usual);
  Thresholds fitted = usual;
  bool off = rare;
  for (int64_t split = 0, end = 0, before = 0; split < std::ssize(usual); ++split) {
    const int64_t below =
        std::ranges::lower_bound(items, usual[split], {}, &SplitItem::draw) - items.begin();
    const int64_t got = below - std::exchange(before, below);
    off |= 2 * got < wanted[split] || got > 2 * wanted[split];
    end += wanted[split];
    if (end < std::ssize(items)) fitted[split] = std::min(fitted[split], items[end].draw);
    if (end > 0) fitted[split] = std::max(fitted[split], std::nextafter(items[end - 1].draw, 1.0));
  }
  return off ? fitted : usual;
}

// Its names are the seed and some classes, and its values the usual thresholds and then theirs.
void FitClasses(std::vector<SplitItem> items, const std::vector<std::string>& names,
                Transform& split) {
  const Thresholds usual{split.values[0], split.values[1], split.values[2]};
  std::ranges::sort(items, {},
                    [](const SplitItem& item) { return std::pair(item.stratum, item.draw); });
  const int64_t classes = std::max<int64_t>(std::ssize(names) - 1, 1);
  for (int32_t stratum = 0; stratum < std::ssize(names); ++stratum) {
    const std::span<const SplitItem> own =
        std::ranges::equal_range(items, stratum, {}, &SplitItem::stratum);
    const bool rare =
        std::ssize(own) < kCommonClass && 2 * classes * std::ssize(own) < std::ssize(items);
    const Thresholds fitted = FitThresholds(own, usual, rare);
    if (fitted == usual) continue;
    split.names.push_back(names[stratum]);
    split.values.insert(split.values.end(), fitted.begin(), fitted.end());
  }
}

}  // namespace

SplitShares ParseSplitShares(const std::string& text) {
  const std::vector<std::string> pieces = SplitText(text, ',');
  SplitShares shares{};
  bool valid = pieces.size() == shares.size();
  for (size_t i = 0; valid && i < shares.size(); ++i) {
    shares[i] = ParseNumber(pieces[i]).value_or(-1);
    valid = shares[i] >= 0;
  }
  if (!valid || shares[0] + shares[1] + shares[2] > 1 + 1e-6) {
    throw InputError("expected three shares that add up to at most 1, such as 0.8,0.1,0.1");
  }
  return shares;
}

std::vector<int8_t> GivenSplits(const NodeSet& nodes, const Labels& labels) {
  std::vector<int8_t> splits = nodes.splits;
  splits.resize(nodes.count(), kNoSplit);
  for (const Split split : kSplits) {
    int64_t first = 0;
    int64_t count = 0;
    for (int64_t node = 0; node < nodes.count(); ++node) {
      if (splits[node] != Index(split) || labels.labelled[node]) continue;
      if (count++ == 0) first = node;
      splits[node] = kNoSplit;
    }
    if (count == 0) continue;
    if (split == Split::kTrain) {
      throw InputError(
          "training node \"{}\" has no label ({}); label it, or take it out of the split",
          nodes.IdOf(first), FormatCount(count, "such node"));
    }
    LogInfo("left {} out of the {} split", FormatCount(count, "unlabelled node"),
            kSplitNames[Index(split)]);
  }
  return splits;
}

std::vector<int8_t> DrawSplits(const NodeSet& nodes, const Labels& labels, const Recipe& recipe,
                               std::vector<Transform>& transforms) {
  std::vector<int8_t> splits(nodes.count(), kNoSplit);
  if (!labels.column) return splits;
  const Column& column = labels.column->column;
  std::vector<std::string> names =
      labels.has_classes() ? column.categories : std::vector<std::string>();
  const SplitItems items =
      ListItems(nodes, labels, static_cast<int32_t>(names.size()), recipe.seed);
  names.emplace_back();
  const SplitShares shares = recipe.split.value_or(SplitShares{0.8, 0.1, 0.1});
  Transform& split = transforms.emplace_back(
      Transform{std::string(kDrawnSplit), column.name, {std::to_string(recipe.seed)}});
  std::partial_sum(shares.begin(), shares.end(), std::back_inserter(split.values));
  for (double& threshold : split.values) threshold = threshold > 1 - 1e-6 ? 1 : threshold;
  const Transform* earlier = recipe.like ? recipe.like->Find(kDrawnSplit, column.name) : nullptr;
  if (earlier != nullptr && earlier->names[0] == split.names[0] &&
      std::equal(split.values.begin(), split.values.end(), earlier->values.begin())) {
    split = *earlier;
  } else {
    FitClasses(items.all, names, split);
  }
  std::map<std::string_view, size_t> places;
  for (size_t place = 1; place < split.names.size(); ++place) places[split.names[place]] = place;
  std::vector<std::span<const double>> thresholds;
  thresholds.reserve(names.size());
  for (const std::string& name : names) thresholds.emplace_back(&split.values[3 * places[name]], 3);
  for (int64_t node = 0; node < nodes.count(); ++node) {
    if (items.of_node[node] == kNoVertex) continue;
    const auto [draw, stratum] = items.all[items.of_node[node]];
    const auto found =
        std::ranges::upper_bound(thresholds[stratum], draw) - thresholds[stratum].begin();
    splits[node] = found < std::ssize(kSplits) ? static_cast<int8_t>(found) : kNoSplit;
  }
  LogInfo("split the labelled {} at random, {}",
          nodes.texts.contains(kGraphColumn) ? "graphs" : "nodes", Join(shares, "/"));
  return splits;
}

std::vector<int8_t> SplitsByTime(std::span<const double> times, const Labels& labels,
                                 const Recipe& recipe, const Clock& clock,
                                 std::vector<Transform>& transforms) {
  std::vector<double> labelled;
  for (size_t node = 0; node < times.size(); ++node) {
    if (labels.labelled[node]) labelled.push_back(times[node]);
  }
  const TimeSplit split([&](const auto& visit) { visit(labelled); }, recipe.split, recipe, clock);
  std::vector<int8_t> splits(times.size(), kNoSplit);
  constexpr double kFar = std::numeric_limits<double>::max();  // A model's JSON has no infinity.
  std::vector spans = {kFar, -kFar, kFar, -kFar};
  for (size_t node = 0; node < times.size(); ++node) {
    if (labels.labelled[node]) splits[node] = split.Of(times[node]);
    if (splits[node] == kNoSplit) continue;
    const size_t at = splits[node] == Index(Split::kTrain) ? 0 : 2;
    spans[at] = std::clamp(times[node], -kFar, spans[at]);
    spans[at + 1] = std::max(spans[at + 1], times[node]);
  }
  transforms.push_back({std::string(kTimeSplit), labels.column.value().column.name, {}, spans});
  LogInfo("split the labelled nodes by time");
  return splits;
}

}  // namespace mqgnn
