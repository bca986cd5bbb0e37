#include "trainer/embed/metapaths.h"

#include <ranges>

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

// One step of a path as the user means it: along an edge type, or against it.
struct Leg {
  int type;
  bool along;
};

std::optional<int> FindEdgeType(const GraphInfo& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.edge_types, name, &EdgeType::name);
  if (found == graph.edge_types.end()) return std::nullopt;
  return static_cast<int>(found - graph.edge_types.begin());
}

// PGLBox calls the reverse of u2click2i i2click2u.
std::optional<Leg> FindLeg(const GraphInfo& graph, const std::string& name) {
  if (const std::optional<int> type = FindEdgeType(graph, name)) return Leg{*type, true};
  for (int type = 0; type < std::ssize(graph.edge_types); ++type) {
    const EdgeType& edges = graph.edge_types[type];
    const std::string& source = graph.node_types[edges.source];
    const std::string& target = graph.node_types[edges.target];
    if (name == "rev_" + edges.name) return Leg{type, false};
    if (edges.name.size() <= source.size() + target.size() || !edges.name.starts_with(source) ||
        !edges.name.ends_with(target)) {
      continue;
    }
    const std::string middle =
        edges.name.substr(source.size(), edges.name.size() - source.size() - target.size());
    if (name == Format("{}{}{}", target, middle, source)) return Leg{type, false};
  }
  return std::nullopt;
}

// A type's name may itself have dashes.
std::vector<Leg> LegsOf(const GraphInfo& graph, const std::string& path) {
  std::vector<Leg> legs;
  std::string name;
  for (const std::string& word : SplitText(path, '-')) {
    name += (name.empty() ? "" : "-") + word;
    if (const std::optional<Leg> leg = FindLeg(graph, name)) {
      legs.push_back(*leg);
      name.clear();
    }
  }
  if (name.empty() && !legs.empty()) return legs;
  throw InputError(R"(the metapath "{}" has no known edge type at "{}"; the dataset has {})", path,
                   name, Join(NamesOf(graph.edge_types), ", "));
}

int FromOf(const GraphInfo& graph, Leg leg) {
  return leg.along ? graph.edge_types[leg.type].source : graph.edge_types[leg.type].target;
}
int ToOf(const GraphInfo& graph, Leg leg) { return FromOf(graph, {leg.type, !leg.along}); }

// A node has only its in-edges, so a step along a type needs that type's reverse.
std::optional<Metapath> Follow(const GraphInfo& graph, const std::vector<Leg>& legs) {
  Metapath path{.starts = OrdinalsOfType(graph, FromOf(graph, legs[0])),
                .repeats = FromOf(graph, legs[0]) == ToOf(graph, legs.back())};
  for (const Leg leg : legs) {
    const std::optional<int> type = leg.along ? ReverseOf(graph, leg.type) : leg.type;
    if (!type) return std::nullopt;
    path.types.push_back(*type);
  }
  return path;
}

Metapath ParsePath(const GraphInfo& graph, const std::string& text) {
  std::vector<Leg> legs = LegsOf(graph, text);
  for (size_t i = 1; i < legs.size(); ++i) {
    if (ToOf(graph, legs[i - 1]) == FromOf(graph, legs[i])) continue;
    throw InputError(R"(step {} of the metapath "{}" ends at {}, but the next starts at {})", i,
                     text, graph.node_types[ToOf(graph, legs[i - 1])],
                     graph.node_types[FromOf(graph, legs[i])]);
  }
  if (const std::optional<Metapath> path = Follow(graph, legs)) return *path;
  std::ranges::reverse(legs);
  for (Leg& leg : legs) leg.along = !leg.along;
  if (const std::optional<Metapath> from_its_end = Follow(graph, legs)) return *from_its_end;
  throw InputError(
      "the metapath \"{}\" goes both along and against directed edges; partition them as "
      "undirected",
      text);
}

}  // namespace

Metapath AnyPath(const GraphInfo& graph) { return {{0, graph.nodes()}, {kAllTypes}}; }

std::vector<Metapath> ParseMetapaths(const GraphInfo& graph, const std::string& text) {
  if (graph.edge_types.empty()) {
    if (text.empty()) return {AnyPath(graph)};
    throw InputError("--metapath names edge types, and the dataset has none");
  }
  std::vector<Metapath> paths;
  std::string list = text;
  std::ranges::replace(list, ';', ',');
  for (const std::string& path : SplitText(list, ',')) paths.push_back(ParsePath(graph, path));
  for (int type = 0; text.empty() && type < std::ssize(graph.edge_types); ++type) {
    const std::optional<int> reverse = ReverseOf(graph, type);
    if (!reverse) paths.push_back(Follow(graph, {{type, false}}).value());
    if (reverse >= type) paths.push_back(Follow(graph, {{type, true}, {type, false}}).value());
  }
  return paths;
}

}  // namespace mqgnn
