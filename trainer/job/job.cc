#include "trainer/job/job.h"

namespace mqgnn {

std::vector<Slice> Job::OwnSlices(const std::function<int64_t(const PartInfo&)>& count) const {
  std::vector<int64_t> counts;
  std::ranges::transform(graph.info().parts, std::back_inserter(counts), count);
  return DivideItems(counts, homes, comm.size())[comm.rank()];
}

Items Job::OwnItems(Split split) const {
  std::vector<ItemRange> ranges;
  for (const auto& [part, range] :
       OwnSlices([=](auto& part) { return part.items[Index(split)]; })) {
    ranges.push_back({.part = part, .split = split, .range = range});
  }
  return graph.List(ranges);
}

std::vector<Range> Job::OwnIds(int node_type) const {
  const GraphInfo& info = graph.info();
  const int type = info.node_types.size() > 1 ? node_type : kAllTypes;
  std::vector<Range> ids;
  for (const auto& [part, range] : OwnSlices([=](const PartInfo& part) {
         return type == kAllTypes ? part.nodes : part.nodes_by_type[type];
       })) {
    const int64_t first = graph.ranges().range(part).begin + info.SlotsOfType(part, type).begin;
    ids.push_back({first + range.begin, first + range.end});
  }
  return ids;
}

}  // namespace mqgnn
