#include "trainer/infer/known_links.h"

#include "common/graph/held_out_links.h"
#include "common/graph/node_types.h"
#include "trainer/data/tasks/links.h"

namespace mqgnn {

KnownLinks::KnownLinks(const DistGraph& graph, std::span<const NodeId> by_ordinal,
                       std::array<int, 2> types, std::span<const Ordinal> sources)
    : graph_(graph), by_ordinal_(by_ordinal), types_(types), sources_(sources) {}

void KnownLinks::Add(const Reader& read, bool from_targets, Lists& lists) const {
  constexpr int64_t kAtOnce = 4096;
  const Range targets = OrdinalsOfType(graph_.info(), types_[1]);
  const int64_t count = from_targets && !sources_.empty() ? targets.size() : std::ssize(sources_);
  std::vector<std::pair<Ordinal, size_t>> places;
  for (size_t i = 0; from_targets && i < sources_.size(); ++i) places.emplace_back(sources_[i], i);
  std::ranges::sort(places);
  for (int64_t first = 0; first < count; first += kAtOnce) {
    std::vector<NodeId> nodes;
    for (int64_t i = first; i < std::min(count, first + kAtOnce); ++i)
      nodes.push_back(by_ordinal_[from_targets ? targets.begin + i : Index(sources_[i])]);
    read(nodes, [&](int64_t node, Ordinal other) {
      if (!from_targets && Contains(targets, other)) lists[first + node].push_back(other);
      for (const auto& [source, place] :
           std::ranges::equal_range(places, other, {}, &std::pair<Ordinal, size_t>::first))
        lists[place].push_back(Ordinal{targets.begin + first + node});
    });
  }
  for (std::vector<Ordinal>& list : lists) std::ranges::sort(list);
}

void KnownLinks::AddEdges(Lists& lists) const {
  const GraphInfo& info = graph_.info();
  std::optional<LinkType> asked;
  if (info.FindColumn(kLinkColumns[Index(Split::kTest)]) != nullptr) asked.emplace(info);
  if (asked &&
      std::minmax(asked->source_type, asked->target_type) != std::minmax(types_[0], types_[1]))
    asked.reset();
  for (const bool directed : {false, true}) {
    SampleOptions options;
    for (int index = 0; index < std::ssize(info.edge_types); ++index) {
      const EdgeType& type = info.edge_types[index];
      const bool joins =
          type.source == types_[directed ? 0 : 1] && type.target == types_[directed ? 1 : 0];
      const bool counts = !asked || index == asked->type || index == asked->reverse_type;
      options.by_type.push_back(joins && counts && type.directed == directed ? kAllNeighbors : 0);
    }
    if (info.edge_types.empty() ? info.directed != directed : options.MostEdges() == 0) continue;
    const auto read = [&](std::span<const NodeId> nodes, const Visit& visit) {
      const Neighbors all = graph_.Sample(nodes, options);
      const Rows ordinals = graph_.Read(all.sources, kOrdinalColumn);
      for (int64_t i = 0; i < std::ssize(nodes); ++i) {
        for (int64_t edge = all.offsets[i]; edge < all.offsets[i + 1]; ++edge)
          visit(i, ordinals.As<Ordinal>()[edge]);
      }
    };
    Add(read, directed, lists);
  }
}

void KnownLinks::AddHeldOut(Split split, Lists& lists) const {
  const std::string_view column = kLinkColumns[Index(split)];
  if (graph_.info().FindColumn(column) == nullptr) return;
  const auto read = [&](std::span<const NodeId> nodes, const Visit& visit) {
    const Rows rows = graph_.Read(nodes, column);
    for (int64_t i = 0; i < std::ssize(nodes); ++i) {
      for (int64_t at = rows.offsets[i] / 8; at < rows.offsets[i + 1] / 8; ++at)
        visit(i, rows.As<Ordinal>()[at]);
    }
  };
  Add(read, LinkType(graph_.info()).directed, lists);
}

}  // namespace mqgnn
