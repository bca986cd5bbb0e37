#include "partition/prepare/splits.h"

#include <algorithm>
#include <cmath>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

std::vector<int8_t> SplitAtRandom(const NodeSet& nodes, const std::vector<bool>& labelled,
                                  const SplitShares& shares, int64_t seed) {
  const auto graphs = nodes.texts.find(kGraphColumn);
  std::vector<Vertex> item_of(nodes.count(), kNoVertex);
  Vertex items = 0;
  if (graphs == nodes.texts.end()) {
    for (int64_t node = 0; node < nodes.count(); ++node)
      item_of[node] = labelled[node] ? items++ : kNoVertex;
  } else {
    IdIndex index;
    graphs->second->ForEach([&](int64_t node, std::string_view graph) {
      if (!labelled[node]) return;
      const IdIndex::Key key = IdIndex::KeyOf(graph);
      if (index.Find(key) == kNoVertex) index.Add(key, items++);
      item_of[node] = index.Find(key);
    });
  }
  std::vector<int8_t> item_splits(items, kNoSplit);
  const Permutation shuffle(items, RandomKey::For(Purpose::kSplit, seed));
  double share = 0;
  int64_t next = 0;
  for (const Split split : kSplits) {
    share += shares[Index(split)];
    const int64_t end = std::min<int64_t>(items, std::llround(share * items));
    for (; next < end; ++next) item_splits[shuffle(next)] = static_cast<int8_t>(split);
  }
  if (items > 0)
    LogInfo("split the labelled {} at random, {}", graphs == nodes.texts.end() ? "nodes" : "graphs",
            Join(shares, "/"));
  std::vector<int8_t> splits(nodes.count());
  std::ranges::transform(item_of, splits.begin(), [&](Vertex item) {
    return item == kNoVertex ? kNoSplit : item_splits[item];
  });
  return splits;
}

std::vector<int8_t> LabelledPart(const NodeSet& nodes, const std::vector<bool>& labelled) {
  std::vector<int8_t> splits = nodes.splits;
  splits.resize(nodes.count(), kNoSplit);
  for (const Split split : kSplits) {
    int64_t first = 0;
    int64_t count = 0;
    for (int64_t node = 0; node < nodes.count(); ++node) {
      if (splits[node] != Index(split) || labelled[node]) continue;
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

std::vector<int8_t> PrepareSplits(const NodeSet& nodes, const std::vector<bool>& labelled,
                                  const Recipe& recipe) {
  if (nodes.has_split && !recipe.split) return LabelledPart(nodes, labelled);
  return SplitAtRandom(nodes, labelled, recipe.split.value_or(SplitShares{0.8, 0.1, 0.1}),
                       recipe.seed);
}

}  // namespace mqgnn
