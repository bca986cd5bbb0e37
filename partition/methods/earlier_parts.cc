#include "partition/methods/earlier_parts.h"

#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/readers/id_index.h"
#include "partition/readers/stored_ids.h"

namespace mqgnn {
namespace {

// The one type of a graph needs no name.
IdIndex::Key KeyOfNode(const GraphInfo& info, int64_t type, std::string_view id) {
  return IdIndex::KeyOf(
      Format("{}\t{}", info.node_types.size() > 1 ? info.node_types[type] : "", id));
}

IdIndex IndexByTypeAndId(const InputGraph& graph) {
  IdIndex index;
  const NodeColumn& ids = graph.columns[0];
  ids.scan([&](const RowBlock& block) {
    for (int64_t node = block.rows.begin; node < block.rows.end; ++node) {
      const int64_t type =
          std::ranges::upper_bound(graph.type_starts, node) - graph.type_starts.begin() - 1;
      index.Add(KeyOfNode(graph.info, type, IdInBlock(ids, block, node)),
                static_cast<Vertex>(node));
    }
  });
  return index;
}

std::string IdInPart(const StoredPart::ColumnData& ids, int64_t slot) {
  const char* data = reinterpret_cast<const char*>(ids.data.data());
  if (ids.offsets.empty()) return std::to_string(reinterpret_cast<const int64_t*>(data)[slot]);
  return std::string(std::string_view(data, ids.data.size())
                         .substr(ids.offsets[slot], ids.offsets[slot + 1] - ids.offsets[slot]));
}

}  // namespace

Assignment EarlierParts(const Dataset& earlier, const InputGraph& graph) {
  const GraphInfo& info = earlier.info();
  const IdIndex index = IndexByTypeAndId(graph);
  Assignment assignment(graph.nodes, kNoPart);
  for (const int part : earlier.AllParts()) {
    const std::vector<StoredPart> mapped = earlier.Map(std::array{part});
    const StoredPart::ColumnData& ids = mapped[0].columns.at(std::string(kIdColumn));
    const bool typed = info.node_types.size() > 1;
    for (int type = 0; type < (typed ? std::ssize(info.node_types) : 1); ++type) {
      for (auto [slot, end] = info.SlotsOfType(part, typed ? type : kAllTypes); slot < end;
           ++slot) {
        const Vertex node = index.Find(KeyOfNode(info, type, IdInPart(ids, slot)));
        if (node != kNoVertex) assignment[node] = part;
      }
    }
  }
  const int64_t known = graph.nodes - std::ranges::count(assignment, kNoPart);
  if (known == 0)
    throw InputError("{} has none of this graph's nodes; leave out --keep-parts",
                     earlier.folder().string());
  LogInfo("{} of {} are in {}", FormatCount(known), FormatCount(graph.nodes, "node"),
          earlier.folder().string());
  return assignment;
}

}  // namespace mqgnn
