#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "trainer/data/caches/device_cache.h"
#include "trainer/data/step_work.h"

namespace mqgnn {

// The rows of the nodes that a sampler favours, epoch by epoch: on a GPU all of them, and on the
// host the remote ones. Safe to call from many threads.
class FavouriteRows {
 public:
  // The first call of an epoch looks at the degree of every node among `ids`, and loads the rows
  // onto the device of `like`. All calls but for the lottery must be alike.
  std::shared_ptr<const DeviceCache> Get(const DistGraph& graph, std::span<const Range> ids,
                                         Stream& like, const NodeLottery& lottery,
                                         Traffic& traffic);

 private:
  struct Epoch {
    uint64_t key;
    std::shared_ptr<const DeviceCache> cache;
  };

  std::mutex mutex_;
  std::unique_ptr<Stream> stream_;
  std::list<Epoch> epochs_;  // Oldest first.
};

}  // namespace mqgnn
