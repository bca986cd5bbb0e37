#include "trainer/data/caches/favourite_rows.h"

#include "common/graph/scan.h"

namespace mqgnn {

std::shared_ptr<const DeviceCache> FavouriteRows::Get(const DistGraph& graph,
                                                      std::span<const Range> ids, Stream& like,
                                                      const NodeLottery& lottery,
                                                      Traffic& traffic) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(epochs_, lottery.key.value, &Epoch::key);
  if (known != epochs_.end()) return known->cache;
  // Freed here and not by their last batch, because on a GPU that waits for all queued work.
  epochs_.remove_if([&](const Epoch& epoch) {
    return &epoch != &epochs_.back() && epoch.cache.use_count() == 1;
  });

  if (!stream_) stream_ = like.device().NewStream(false);
  std::vector<NodeId> chosen;
  for (const Range some : graph.WithFeatures(ids)) {
    if (graph.IsMapped(NodeId{some.begin}) && !like.on_gpu()) continue;
    const size_t before = chosen.size();
    ScanNeighbors(graph, some, {.fanout = 0}, [&](auto nodes, const Neighbors& sizes) {
      traffic.remote_bytes += sizes.remote_bytes;
      for (int64_t i = 0; i < std::ssize(nodes); ++i) {
        if (lottery.Has(sizes.ordinals[i], sizes.degrees[i])) chosen.push_back(nodes[i]);
      }
    });
    const FeatureRows here = graph.LocateFeaturesHere(std::span(chosen).subspan(before));
    const int64_t fetched = here.remote_rows - here.cached_rows;
    traffic.fetched_rows += fetched;
    traffic.remote_bytes += fetched * graph.FeaturesOf(NodeId{some.begin}).row_bytes();
  }
  return epochs_
      .emplace_back(lottery.key.value, std::make_shared<DeviceCache>(*stream_, graph, chosen))
      .cache;
}

}  // namespace mqgnn
