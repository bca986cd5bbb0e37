#include "trainer/pipeline/favourite_rows.h"

#include "common/graph/scan.h"

namespace mqgnn {

FavouriteRows::Found FavouriteRows::Get(const NodeLottery& lottery) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(epochs_, lottery.key.value, &Epoch::key);
  if (known != epochs_.end()) return {known->cache};
  // Freed here and not by their last batch, because on a GPU that waits for all queued work.
  epochs_.remove_if([&](const Epoch& epoch) {
    return &epoch != &epochs_.back() && epoch.cache.use_count() == 1;
  });

  Found found;
  std::vector<NodeId> chosen;
  const int64_t row_bytes = graph_.info().GetColumn(kFeatureColumn).row_bytes();
  for (int part = 0; part < graph_.info().num_parts(); ++part) {
    const Range ids = graph_.ranges().range(part);
    const bool mapped = graph_.IsMapped(NodeId{ids.begin});
    if (mapped && !stream_->on_gpu()) continue;
    ScanNeighbors(graph_, ids, {.fanout = 0}, [&](auto nodes, const Neighbors& sizes) {
      found.remote_bytes += sizes.remote_bytes;
      for (int64_t i = 0; i < std::ssize(nodes); ++i) {
        if (!lottery.Has(sizes.ordinals[i], sizes.degrees[i])) continue;
        chosen.push_back(nodes[i]);
      }
    });
  }
  const FeatureRows here = graph_.LocateFeaturesHere(chosen);
  found.loaded_rows = here.remote_rows - here.cached_rows;
  found.remote_bytes += found.loaded_rows * row_bytes;
  found.cache = std::make_shared<DeviceCache>(*stream_, graph_, chosen);
  epochs_.push_back({lottery.key.value, found.cache});
  return found;
}

}  // namespace mqgnn
