#include "partition/prepare/links.h"

#include <algorithm>
#include <set>

#include "common/base/checksum.h"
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

// By the user's ids, so that a link stays in its split as the graph grows. Otherwise a model that
// starts from yesterday's would be tested on links that it has learned.
SplitOf ByHash(const ReadGraph& read, const SplitShares& shares, int64_t seed) {
  const RandomKey key = RandomKey::For(Purpose::kSplit, seed).With(1);
  const auto hashes = std::make_shared<std::vector<Vertex>>();
  for (const NodeSet& nodes : read.nodes) {
    const uint64_t type = WideHash(nodes.name())[0];
    hashes->reserve(hashes->size() + nodes.count());
    nodes.ForEachId([&](std::string_view id) {
      hashes->push_back(static_cast<Vertex>(WideHash(id)[0] ^ type));
    });
  }
  return [=](Edge edge) {
    const uint64_t pair = PairOf({(*hashes)[edge.source], (*hashes)[edge.target]});
    const double draw = key.Uniform(static_cast<int64_t>(pair));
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

Edge FirstOf(const EdgeType& type, const InputGraph& graph) {
  if (graph.type_starts.empty()) return {0, 0};
  return {static_cast<Vertex>(graph.type_starts[type.source]),
          static_cast<Vertex>(graph.type_starts[type.target])};
}

// Exports of other libraries often list a relation's reverse as a type of its own.
void WarnOfCopies(const ReadGraph& read, const ReadEdges& links, const EdgeSet& held,
                  const InputGraph& graph) {
  constexpr size_t kSample = 10'000;
  std::set<uint64_t> sample;
  for (const ReadEdges& other : read.edges) {
    if (&other == &links || std::minmax(other.type.source, other.type.target) !=
                                std::minmax(links.type.source, links.type.target)) {
      continue;
    }
    if (sample.empty()) {
      held.scan([&](std::span<const Edge> edges, std::span<const float>) {
        for (size_t i = 0; i < edges.size() && sample.size() < kSample; ++i) {
          sample.insert(PairOf(edges[i]));
        }
      });
    }
    std::set<uint64_t> unseen = sample;
    other.list.AsSet(FirstOf(other.type, graph))
        .scan([&](std::span<const Edge> edges, std::span<const float>) {
          for (const Edge edge : edges) unseen.erase(PairOf(edge));
        });
    if (2 * unseen.size() >= sample.size()) continue;
    LogWarning(
        "the edges of type {0} join most pairs that are held out of {1}, and would give the "
        "answers "
        "away; if {0} is the reverse of {1}, leave it out and make {1} undirected",
        other.type.name, links.type.name);
  }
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

void HoldOutLinks(const ReadGraph& read, const ReadEdges& edges, const Recipe& recipe,
                  const Workspace& workspace, EdgeSet& set, InputGraph& graph) {
  const Edge first = FirstOf(edges.type, graph);
  bool any_held = false;
  std::array<EdgeSet, 3> sets = {set, set, set};
  for (const Split split : {Split::kValid, Split::kTest}) {
    if (recipe.link_split) break;
    const std::optional<EdgeList>& given = edges.held_out[Index(split)];
    sets[Index(split)] = given ? given->AsSet(first) : EdgeSet{.scan = [](const EdgeVisitor&) {}};
  }
  const SplitOf split_of =
      recipe.link_split ? ByHash(read, *recipe.link_split, recipe.seed) : ByLists(sets);
  set = Only(Split::kTrain, split_of, set);
  for (const Split split : {Split::kValid, Split::kTest}) {
    EdgeSet held = Only(split, split_of, sets[Index(split)]);
    if (held.count > 0 && !std::exchange(any_held, true)) WarnOfCopies(read, edges, held, graph);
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
  if (!any_held) LogWarning("no link is held out, so --task link will have nothing to score");
}

}  // namespace mqgnn
