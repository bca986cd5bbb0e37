#include "partition/prepare/links.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "common/base/checksum.h"
#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/graph/held_out_links.h"
#include "common/tables/cells.h"
#include "partition/edge_sorter.h"
#include "partition/prepare/splits.h"

namespace mqgnn {
namespace {

using SplitOf = std::function<Split(Edge)>;

// The same for an edge and its reverse.
uint64_t PairOf(Edge edge) {
  return uint64_t{std::min(edge.source, edge.target)} << 32 | std::max(edge.source, edge.target);
}

// The same by the user's ids, so in any order of the input, and as the graph grows.
using PairHash = std::function<uint64_t(Edge)>;

PairHash HashOfIds(const ReadGraph& read) {
  const auto hashes = std::make_shared<std::vector<Vertex>>();
  for (const NodeSet& nodes : read.nodes) {
    const uint64_t type = WideHash(nodes.name())[0];
    hashes->reserve(hashes->size() + nodes.count());
    nodes.ForEachId([&](std::string_view id) {
      const std::optional<std::string> whole = WholeNumberIn(id);
      hashes->push_back(static_cast<Vertex>(WideHash(whole ? *whole : id)[0] ^ type));
    });
  }
  return [hashes](Edge edge) { return PairOf({(*hashes)[edge.source], (*hashes)[edge.target]}); };
}

// So a model that starts from yesterday's is never tested on links that it has learned.
std::function<double(Edge)> DrawsOf(const PairHash& hash, int64_t seed) {
  const RandomKey key = RandomKey::For(Purpose::kSplit, seed).With(1);
  return [=](Edge edge) { return key.Uniform(static_cast<int64_t>(hash(edge))); };
}

SplitOf ByHash(const PairHash& hash, const SplitShares& shares, int64_t seed) {
  return [shares, draw_of = DrawsOf(hash, seed)](Edge edge) {
    const double draw = draw_of(edge);
    if (edge.source == edge.target || draw >= shares[1] + shares[2]) return Split::kTrain;
    return draw < shares[1] ? Split::kValid : Split::kTest;
  };
}

// A relation may hold in one direction and be asked about in the other.
SplitOf ByLists(const std::array<EdgeSet, 3>& sets, bool ordered) {
  const auto key_of = [ordered](Edge edge) {
    return ordered ? uint64_t{edge.source} << 32 | edge.target : PairOf(edge);
  };
  const auto pairs = std::make_shared<std::array<std::vector<uint64_t>, 3>>();
  for (const Split split : {Split::kValid, Split::kTest}) {
    std::vector<uint64_t>& listed = (*pairs)[Index(split)];
    sets[Index(split)].scan([&](std::span<const Edge> edges, std::span<const float>) {
      std::ranges::transform(edges, std::back_inserter(listed), key_of);
    });
    std::ranges::sort(listed);
  }
  return [pairs, key_of](Edge edge) {
    for (const Split split : {Split::kTest, Split::kValid}) {
      if (std::ranges::binary_search((*pairs)[Index(split)], key_of(edge))) return split;
    }
    return Split::kTrain;
  };
}

EdgeSet Only(Split split, const SplitOf& split_of, EdgeSet set) {
  set.weighted &= split == Split::kTrain;
  const auto filter = [=, weighted = set.weighted](const EdgeRowVisitor& visit) {
    return [&visit, split, split_of, weighted](std::span<const Edge> edges,
                                               std::span<const float> weights,
                                               std::span<std::byte> rows) {
      std::vector<Edge> kept;
      std::vector<float> kept_weights;
      const size_t bytes = rows.empty() ? 0 : rows.size() / edges.size();
      for (size_t i = 0; i < edges.size(); ++i) {
        if (split_of(edges[i]) != split) continue;
        if (bytes > 0) std::memmove(&rows[kept.size() * bytes], &rows[i * bytes], bytes);
        kept.push_back(edges[i]);
        if (weighted && !weights.empty()) kept_weights.push_back(weights[i]);
      }
      visit(kept, kept_weights, rows.first(kept.size() * bytes));
    };
  };
  set.scan = [filter, all = set.scan](const EdgeVisitor& visit) {
    const EdgeRowVisitor plain = [&](auto edges, auto weights, auto) { visit(edges, weights); };
    all([some = filter(plain)](auto edges, auto weights) { some(edges, weights, {}); });
  };
  set.scan_rows = [filter, all = set.scan_rows](const EdgeRowVisitor& visit) {
    all(filter(visit));
  };
  set.count = 0;
  set.scan(
      [&](std::span<const Edge> edges, std::span<const float>) { set.count += std::ssize(edges); });
  return set;
}

void ScanLists(const Adjacency& lists, const RowVisitor& visit) {
  lists.Scan("writing links", [&](const ListBlock& block) {
    std::vector<int64_t> ordinals(block.neighbors.begin(), block.neighbors.end());
    for (size_t at = 0; at < block.types.size(); ++at)
      ordinals[at] = HeldOutEntry(Ordinal{ordinals[at]}, block.types[at]);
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

// With those that its input holds out.
std::vector<EdgeSet> AllOf(const ReadEdges& edges, const InputGraph& graph) {
  const Edge first = FirstOf(edges.type, graph);
  std::vector<EdgeSet> sets = {edges.list.AsSet(first)};
  for (const std::optional<EdgeList>& held : edges.held_out) {
    if (held) sets.push_back(held->AsSet(first));
  }
  return sets;
}

// Whether half of a sample of the pairs that `some` join are joined by `others` too.
bool MostlyAmong(std::span<const EdgeSet> some, std::span<const EdgeSet> others,
                 const PairHash& hash) {
  constexpr double kSample = 10'000;
  double count = 0;
  for (const EdgeSet& set : some) count += static_cast<double>(set.count);
  std::unordered_set<uint64_t> unseen;
  for (const EdgeSet& set : some) {
    set.scan([&](std::span<const Edge> edges, std::span<const float>) {
      for (const Edge edge : edges) {
        if (RandomKey{}.Uniform(static_cast<int64_t>(hash(edge))) * count < kSample)
          unseen.insert(PairOf(edge));
      }
    });
  }
  const size_t sampled = unseen.size();
  for (const EdgeSet& set : others) {
    set.scan([&](std::span<const Edge> edges, std::span<const float>) {
      for (const Edge edge : edges) unseen.erase(PairOf(edge));
    });
  }
  return sampled > 0 && 2 * unseen.size() <= sampled;
}

// Exports often list a relation's reverse, or a part of it, as a type of its own, under any name.
bool Mirrors(const ReadEdges& other, const ReadEdges& links, const InputGraph& graph,
             const PairHash& hash) {
  if (&other == &links || std::minmax(other.type.source, other.type.target) !=
                              std::minmax(links.type.source, links.type.target))
    return false;
  const std::vector<EdgeSet> theirs = AllOf(other, graph);
  const std::vector<EdgeSet> ours = AllOf(links, graph);
  return MostlyAmong(ours, theirs, hash) || MostlyAmong(theirs, ours, hash);
}

// Which of the graph's sets of edges have links held out: none, one, or all its relations. Throws
// if that is unclear.
std::vector<size_t> FindLinkSets(const ReadGraph& read, const Recipe& recipe) {
  std::vector<size_t> found;
  std::vector<size_t> relations;
  std::vector<std::string> names;
  bool any_given = false;
  for (size_t i = 0; i < read.edges.size(); ++i) {
    const ReadEdges& edges = read.edges[i];
    const bool given = edges.holds_out();
    if (given && recipe.link_split)
      throw InputError("give either --link-split, or --valid-edges and --test-edges");
    any_given |= given;
    if (edges.is_relation) relations.push_back(i);
    if (!given && (!recipe.link_split || edges.list.values.events)) continue;
    if (recipe.link_type.empty() || recipe.link_type == edges.type.name) found.push_back(i);
    names.push_back(edges.type.name);
  }
  const bool of_relations = !found.empty() && std::ranges::includes(relations, found);
  if (of_relations && recipe.link_type.empty()) return relations;
  if (found.size() == 1 || (names.empty() && recipe.link_type.empty())) return found;
  if (names.empty() && !recipe.link_split) throw InputError("--link-type goes with --link-split");
  if (names.empty() || names[0].empty()) throw InputError("--link-type needs a graph with types");
  throw InputError("{}--link-type must name one of {:.600}",
                   any_given ? "links can be held out of one type of edge only, so " : "",
                   Join(names, ", "));
}

// The edges among which those of each split are found.
std::array<EdgeSet, 3> ListedOf(const ReadEdges& edges, const EdgeSet& all, const Recipe& recipe,
                                const InputGraph& graph) {
  std::array<EdgeSet, 3> listed = {all, all, all};
  for (const Split split : {Split::kValid, Split::kTest}) {
    if (recipe.link_split) break;
    const std::optional<EdgeList>& given = edges.held_out[Index(split)];
    listed[Index(split)] = given ? given->AsSet(FirstOf(edges.type, graph))
                                 : EdgeSet{.scan = [](const EdgeVisitor&) {}};
  }
  return listed;
}

// Each node gets an even share of the pairs.
NodeColumn ColumnOfPairs(Split split, const ListedPairs& listed, int64_t nodes) {
  const auto scan = [&listed, nodes](const RowVisitor& visit) {
    const auto start_of = [&](int64_t node) {
      return listed
          .starts[node == nodes ? listed.starts.size() - 1
                                : EvenShare(std::ssize(listed.starts) - 1, nodes, node).begin];
    };
    for (int64_t begin = 0, end = 0; begin < nodes; begin = end) {
      std::vector<int64_t> offsets = {0};
      while (end < nodes && offsets.back() + 8 * std::ssize(offsets) < kBlockBytes)
        offsets.push_back(start_of(++end) - start_of(begin));
      std::vector<std::byte> bytes(offsets.back());
      listed.words->Read<std::byte>(start_of(begin), bytes);
      visit({{begin, end}, bytes, offsets});
    }
  };
  Column column{.name = std::string(kListedColumns[Index(split)]), .ragged = true};
  column.field_names = {listed.own_negatives ? "own" : "shared"};
  return {column, scan, listed.starts.back()};
}

// Returns how many entries it has.
int64_t AddLinkColumn(Column column, std::span<const EdgeSet> held, const Workspace& workspace,
                      InputGraph& graph) {
  const auto lists = std::make_shared<Adjacency>(
      SortEdges(held, {.nodes = graph.nodes, .activity = "sorting links"}, workspace).adjacency);
  graph.columns.push_back({std::move(column),
                           [lists](const RowVisitor& visit) { ScanLists(*lists, visit); },
                           lists->edges() * int64_t{sizeof(int64_t)}});
  return lists->edges();
}

}  // namespace

SplitShares ParseLinkShares(const std::string& text) {
  const SplitShares shares = ParseSplitShares(text);
  if (shares[0] + shares[1] + shares[2] < 1 - 1e-6) {
    throw InputError("expected three shares that add up to 1, such as 0.85,0.05,0.1");
  }
  return shares;
}

std::function<double(Edge)> LinkDraws(const ReadGraph& read, int64_t seed) {
  return DrawsOf(HashOfIds(read), seed);
}

std::vector<bool> DrawnOut(const ReadGraph& read, const Recipe& recipe, size_t index) {
  if (!recipe.link_split || std::ranges::count(FindLinkSets(read, recipe), index) == 0) return {};
  const SplitOf split_of = ByHash(HashOfIds(read), *recipe.link_split, recipe.seed);
  std::vector<bool> out;
  read.edges[index].AsSet(FirstNodes(read)).scan([&](std::span<const Edge> edges, auto) {
    for (const Edge edge : edges) out.push_back(split_of(edge) != Split::kTrain);
  });
  return out;
}

void HoldOutLinks(const ReadGraph& read, const Recipe& recipe, const Workspace& workspace,
                  std::span<EdgeSet> sets, InputGraph& graph) {
  const std::vector<size_t> indices = FindLinkSets(read, recipe);
  if (indices.empty()) return;
  const bool relations = read.edges[indices[0]].is_relation && recipe.link_type.empty();
  const PairHash hash = HashOfIds(read);
  if (const std::optional<SplitShares>& shares = recipe.link_split) {
    graph.info.transforms.push_back({std::string(kDrawnLinkSplit),
                                     "",
                                     {std::to_string(recipe.seed)},
                                     {shares->begin(), shares->end()}});
  }
  std::vector<std::string> types;
  std::array<std::vector<EdgeSet>, 3> held;
  for (const size_t index : indices) {
    const ReadEdges& edges = read.edges[index];
    if (relations && edges.type.directed)
      throw InputError("a relation keeps its direction anyway; leave out --directed");
    const std::array<EdgeSet, 3> listed = ListedOf(edges, sets[index], recipe, graph);
    const SplitOf split_of = recipe.link_split ? ByHash(hash, *recipe.link_split, recipe.seed)
                                               : ByLists(listed, relations);
    if (!read.listed[Index(Split::kTest)].words)
      sets[index] = Only(Split::kTrain, split_of, sets[index]);
    const EdgeSet& kept = sets[index];
    types.push_back(edges.type.name);
    for (size_t other = 0; other < sets.size() && !relations; ++other) {
      if (sets[other].events || !Mirrors(read.edges[other], edges, graph, hash)) continue;
      sets[other] = Only(Split::kTrain, split_of, sets[other]);
      LogInfo("{} mirrors {}, so the held-out links leave it too",
              types.emplace_back(read.edges[other].type.name), edges.type.name);
    }
    for (const Split split : {Split::kValid, Split::kTest}) {
      EdgeSet& own = held[Index(split)].emplace_back(Only(split, split_of, listed[Index(split)]));
      own.parallel = false;
      own.keeps_loops = kept.keeps_loops && relations;
      own.type = relations ? kept.type : 0;
      own.reverse_type = relations || !kept.reverse_type ? kept.reverse_type : 0;
    }
  }
  const EdgeType& first = read.edges[indices[0]].type;
  if (!relations && first.oriented)
    throw InputError("links are held out of all relations together; leave out --link-type");
  int64_t entries = 0;
  for (const Split split : {Split::kValid, Split::kTest}) {
    Column column{.name = std::string(kLinkColumns[Index(split)]), .ragged = true};
    if (!first.name.empty()) (relations ? column.categories : column.field_names) = types;
    const int64_t own = AddLinkColumn(column, held[Index(split)], workspace, graph);
    LogInfo("held out {}{} for the {} split", FormatCount(own / (first.directed ? 1 : 2), "link"),
            relations ? " of " + FormatCount(std::ssize(types), "relation") : "",
            kSplitNames[Index(split)]);
    entries += own;
    if (const ListedPairs& listed = read.listed[Index(split)]; listed.words)
      graph.columns.push_back(ColumnOfPairs(split, listed, graph.nodes));
  }
  if (entries == 0) LogWarning("no link is held out, so --task link will have nothing to score");
}

}  // namespace mqgnn
