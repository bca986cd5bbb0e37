#include "partition/prepare/links.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/graph/held_out_links.h"
#include "partition/edge_sorter.h"
#include "partition/prepare/splits.h"

namespace mqgnn {
namespace {

using SplitOf = std::function<Split(Edge)>;

// The same for an edge and its reverse.
uint64_t PairOf(Edge edge) {
  return uint64_t{std::min(edge.source, edge.target)} << 32 | std::max(edge.source, edge.target);
}

SplitOf ByHash(const SplitShares& shares, int64_t seed) {
  const RandomKey key = RandomKey::For(Purpose::kSplit, seed).With(1);
  return [=](Edge edge) {
    const double draw = key.Uniform(static_cast<int64_t>(PairOf(edge)));
    if (edge.source == edge.target || draw >= shares[1] + shares[2]) return Split::kTrain;
    return draw < shares[1] ? Split::kValid : Split::kTest;
  };
}

SplitOf ByLists(const std::array<EdgeSet, 3>& sets) {
  const auto pairs = std::make_shared<std::array<std::vector<uint64_t>, 3>>();
  for (const Split split : {Split::kValid, Split::kTest}) {
    std::vector<uint64_t>& listed = (*pairs)[Index(split)];
    sets[Index(split)].scan([&](std::span<const Edge> edges, std::span<const float>) {
      std::ranges::transform(edges, std::back_inserter(listed), PairOf);
    });
    std::ranges::sort(listed);
  }
  return [pairs](Edge edge) {
    for (const Split split : {Split::kTest, Split::kValid}) {
      if (std::ranges::binary_search((*pairs)[Index(split)], PairOf(edge))) return split;
    }
    return Split::kTrain;
  };
}

EdgeSet Only(Split split, const SplitOf& split_of, EdgeSet set) {
  set.weighted &= split == Split::kTrain;
  set.scan = [=, all = set.scan, weighted = set.weighted](const EdgeVisitor& visit) {
    all([&](std::span<const Edge> edges, std::span<const float> weights) {
      std::vector<Edge> kept;
      std::vector<float> kept_weights;
      for (size_t i = 0; i < edges.size(); ++i) {
        if (split_of(edges[i]) != split) continue;
        kept.push_back(edges[i]);
        if (weighted && !weights.empty()) kept_weights.push_back(weights[i]);
      }
      visit(kept, kept_weights);
    });
  };
  set.count = 0;
  set.scan(
      [&](std::span<const Edge> edges, std::span<const float>) { set.count += std::ssize(edges); });
  return set;
}

void ScanLists(const Adjacency& lists, const RowVisitor& visit) {
  lists.Scan("writing links", [&](const ListBlock& block) {
    const std::vector<int64_t> ordinals(block.neighbors.begin(), block.neighbors.end());
    std::vector<int64_t> offsets = {0};
    for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
      offsets.push_back(block.span(node).end * int64_t{sizeof(int64_t)});
    }
    visit({block.nodes, std::as_bytes(std::span(ordinals)), offsets});
  });
}

}  // namespace

SplitShares ParseLinkShares(const std::string& text) {
  const SplitShares shares = ParseSplitShares(text);
  if (shares[0] + shares[1] + shares[2] < 1 - 1e-6) {
    throw InputError("expected three shares that add up to 1, such as 0.85,0.05,0.1");
  }
  return shares;
}

std::optional<size_t> FindLinkSet(const ReadGraph& read, const Recipe& recipe) {
  std::vector<size_t> found;
  std::vector<std::string> names;
  for (size_t i = 0; i < read.edges.size(); ++i) {
    const auto& [list, type, held_out] = read.edges[i];
    const bool given = held_out[Index(Split::kValid)] || held_out[Index(Split::kTest)];
    if (given && recipe.link_split) {
      throw InputError("give either --link-split, or --valid-edges and --test-edges");
    }
    const bool named = recipe.link_type.empty() || recipe.link_type == type.name;
    if (given || (recipe.link_split && named)) found.push_back(i);
    names.push_back(type.name);
  }
  if (found.size() == 1) return found[0];
  if (found.empty() && !recipe.link_split) return std::nullopt;
  if (!recipe.link_split) throw InputError("links can be held out of one type of edge only");
  if (names.size() == 1 && names[0].empty())
    throw InputError("--link-type needs a graph with types");
  throw InputError("--link-type must name one of {}", Join(names, ", "));
}

void HoldOutLinks(const ReadEdges& edges, Edge first, const Recipe& recipe,
                  const Workspace& workspace, EdgeSet& set, InputGraph& graph) {
  std::array<EdgeSet, 3> sets = {set, set, set};
  for (const Split split : {Split::kValid, Split::kTest}) {
    if (recipe.link_split) break;
    const std::optional<EdgeList>& given = edges.held_out[Index(split)];
    sets[Index(split)] = given ? given->AsSet(first) : EdgeSet{.scan = [](const EdgeVisitor&) {}};
  }
  const SplitOf split_of =
      recipe.link_split ? ByHash(*recipe.link_split, recipe.seed) : ByLists(sets);
  set = Only(Split::kTrain, split_of, set);
  for (const Split split : {Split::kValid, Split::kTest}) {
    EdgeSet held = Only(split, split_of, sets[Index(split)]);
    held.type = 0;
    held.reverse_type = edges.type.directed ? std::nullopt : std::optional(0);
    const auto lists = std::make_shared<Adjacency>(
        SortEdges({&held, 1}, {.nodes = graph.nodes, .activity = "sorting links"}, workspace)
            .adjacency);
    LogInfo("held out {} for the {} split",
            FormatCount(lists->edges() / (edges.type.directed ? 1 : 2), "link"),
            kSplitNames[Index(split)]);
    Column column{.name = std::string(kLinkColumns[Index(split)]), .ragged = true};
    if (!edges.type.name.empty()) column.field_names = {edges.type.name};
    graph.columns.push_back({column, [lists](const RowVisitor& visit) { ScanLists(*lists, visit); },
                             lists->edges() * int64_t{sizeof(int64_t)}});
  }
}

}  // namespace mqgnn
