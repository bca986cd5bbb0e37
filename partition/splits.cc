#include "partition/splits.h"

#include <algorithm>
#include <cmath>

#include "common/base/error.h"
#include "common/base/random.h"
#include "common/base/text.h"

namespace mqgnn {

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

void SplitAtRandom(const SplitShares& shares, int64_t seed, InputGraph& graph) {
  std::vector<Vertex> labelled;
  for (size_t node = 0; node < graph.labels.size(); ++node) {
    if (graph.labels[node] != kNoLabel) labelled.push_back(static_cast<Vertex>(node));
  }
  const int64_t count = std::ssize(labelled);
  const Permutation shuffle(count, RandomKey::For(Purpose::kSplit, seed));
  graph.splits = {};
  double share = 0;
  int64_t next = 0;
  for (size_t split = 0; split < shares.size(); ++split) {
    share += shares[split];
    const int64_t end = std::min<int64_t>(count, std::llround(share * static_cast<double>(count)));
    for (; next < end; ++next) graph.splits[split].push_back(labelled[shuffle(next)]);
  }
  if (count > 0) {
    graph.notes.push_back(Format("split the labelled nodes at random, {}", Join(shares, "/")));
  }
}

void NormalizeSplits(InputGraph& graph) {
  const auto unlabelled = [&](Vertex node) {
    return graph.labels.empty() || graph.labels[node] == kNoLabel;
  };
  std::vector<int8_t> split_of(graph.nodes, -1);
  for (const Split split : kSplits) {
    std::vector<Vertex>& members = graph.splits[Index(split)];
    const std::string_view name = kSplitNames[Index(split)];
    std::ranges::sort(members);
    members.erase(std::ranges::unique(members).begin(), members.end());
    const auto first = std::ranges::find_if(members, unlabelled);
    if (split == Split::kTrain && first != members.end()) {
      throw InputError(
          "training node \"{}\" has no label ({}); label it, or take it out of the split",
          graph.UserId(*first),
          FormatCount(std::ranges::count_if(members, unlabelled), "such node"));
    }
    if (const auto dropped = static_cast<int64_t>(std::erase_if(members, unlabelled))) {
      graph.notes.push_back(
          Format("left {} out of the {} split", FormatCount(dropped, "unlabelled node"), name));
    }
    for (const Vertex node : members) {
      if (split_of[node] >= 0) {
        throw InputError("node \"{}\" is in both the {} and the {} split; keep it in one",
                         graph.UserId(node), kSplitNames[split_of[node]], name);
      }
      split_of[node] = static_cast<int8_t>(split);
    }
  }
}

}  // namespace mqgnn
