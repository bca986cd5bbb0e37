#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "common/sampling/block.h"

namespace mqgnn {

// Keeps steps' blocks for the next epochs of the same round, while they fit a budget. Any others
// are drawn again, with the same result. Safe to call from many threads.
class KeptBlocks {
 public:
  explicit KeptBlocks(int64_t budget) : room_(budget) {}

  std::vector<Block> Get(int64_t round, int64_t within,
                         const std::function<std::vector<Block>()>& draw) {
    std::unique_lock lock(mutex_);
    if (const auto found = kept_.find(within); found != kept_.end()) {
      if (found->second.round == round) return Share(found->second.blocks);
      room_ += found->second.bytes;
      kept_.erase(found);
    }
    lock.unlock();
    std::vector<Block> blocks = draw();
    int64_t bytes = 0;
    for (const Block& block : blocks) bytes += block.bytes();
    lock.lock();
    if (bytes <= room_ && kept_.try_emplace(within, round, bytes, Share(blocks)).second)
      room_ -= bytes;
    return blocks;
  }

 private:
  struct Step {
    int64_t round;
    int64_t bytes;
    std::vector<Block> blocks;
  };

  static std::vector<Block> Share(std::vector<Block>& blocks) {
    std::vector<Block> shared(blocks.size());
    std::ranges::transform(blocks, shared.begin(), &Block::Share);
    return shared;
  }

  std::mutex mutex_;
  int64_t room_;
  std::unordered_map<int64_t, Step> kept_;
};

}  // namespace mqgnn
