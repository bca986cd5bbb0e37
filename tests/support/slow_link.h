#pragma once

#include <thread>

#include "common/comm/communicator.h"

namespace mqgnn {

// Delivers every result late, and by another delay on each rank.
class SlowLink : public Communicator {
 public:
  explicit SlowLink(Communicator& inner) : inner_(inner) {}
  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }
  std::future<void> AllReduce(std::span<const float> values, std::span<float> sums) override {
    return Late(inner_.AllReduce(values, sums));
  }
  std::future<void> Broadcast(std::span<std::byte> bytes, int root) override {
    return Late(inner_.Broadcast(bytes, root));
  }
  std::future<void> AllGather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    return Late(inner_.AllGather(mine, all));
  }
  std::future<void> AllToAll(const Exchange& exchange) override {
    return Late(inner_.AllToAll(exchange));
  }

 private:
  std::future<void> Late(std::future<void> result) const {
    return std::async(std::launch::async,
                      [delay = 4 + 3 * rank(), result = std::move(result)]() mutable {
                        result.get();
                        std::this_thread::sleep_for(std::chrono::milliseconds(delay));
                      });
  }

  Communicator& inner_;
};

}  // namespace mqgnn
