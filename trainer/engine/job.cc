#include "trainer/engine/job.h"

namespace mqgnn {

std::vector<Slice> Job::OwnSlices(const std::function<int64_t(const PartInfo&)>& count) const {
  std::vector<int64_t> counts;
  std::ranges::transform(graph.info().parts, std::back_inserter(counts), count);
  return DivideItems(counts, homes, comm.size())[comm.rank()];
}

LabelledItems Job::OwnItems(Split split) const {
  std::vector<ItemRange> ranges;
  for (const auto& [part, range] :
       OwnSlices([=](auto& part) { return part.items[Index(split)]; })) {
    ranges.push_back({.part = part, .split = split, .range = range});
  }
  LabelledItems own{.items = graph.List(ranges)};
  own.labels = Array<int32_t>::CopyOf(graph.Read(own.items.nodes, kLabelColumn).As<int32_t>());
  return own;
}

}  // namespace mqgnn
