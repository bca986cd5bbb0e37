#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "trainer/pipeline/device_cache.h"

namespace mqgnn {

// The rows of the nodes that a sampler favours, epoch by epoch: on a GPU all of them, and on the
// host the remote ones. Safe to call from many threads.
class FavouriteRows {
 public:
  FavouriteRows(const DistGraph& graph, Device& device)
      : graph_(graph), stream_(device.NewStream(false)) {}

  struct Found {
    std::shared_ptr<const DeviceCache> cache;
    int64_t loaded_rows = 0;  // This and the next are 0 but for the call that filled it.
    int64_t remote_bytes = 0;
  };

  // The first call of an epoch looks at the degree of every node, and loads the rows.
  Found Get(const NodeLottery& lottery);

 private:
  struct Epoch {
    uint64_t key;
    std::shared_ptr<const DeviceCache> cache;
  };

  const DistGraph& graph_;
  std::unique_ptr<Stream> stream_;
  std::mutex mutex_;
  std::list<Epoch> epochs_;  // Oldest first.
};

}  // namespace mqgnn
