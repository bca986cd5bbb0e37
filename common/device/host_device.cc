#include <cstring>

#include "common/base/clock.h"
#include "common/base/host.h"
#include "common/device/device.h"

namespace mqgnn {
namespace {

class Moment final : public Marker {
 public:
  bool Reached() const override { return true; }
  void Await() const override {}
  double SecondsSince(const Marker& earlier) const override {
    return Seconds(time_ - static_cast<const Moment&>(earlier).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

class ImmediateStream final : public Stream {
 public:
  explicit ImmediateStream(Device& host) : host_(host) {}

  Device& device() const override { return host_; }
  void CopyBytes(const void* from, void* to, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void Zero(std::span<float> values) override { std::ranges::fill(values, 0.0F); }
  Event Record() override { return std::make_shared<Moment>(); }
  void WaitFor(const Event& event) override { event->Await(); }
  CudaStream Use() override { return nullptr; }

 private:
  Device& host_;
};

class Host final : public Device {
 public:
  bool is_gpu() const override { return false; }
  int index() const override { return -1; }
  int64_t FreeMemory() const override { return AvailableMemory(); }
  std::unique_ptr<Stream> NewStream(bool /*urgent*/) override {
    return std::make_unique<ImmediateStream>(*this);
  }

 private:
  std::shared_ptr<void> AllocateBytes(int64_t bytes) override {
    return {PoolAllocate(bytes), PoolRelease};
  }
  std::shared_ptr<void> AllocatePinnedBytes(int64_t bytes) override { return AllocateBytes(bytes); }
};

}  // namespace

Stream& HostStream() {
  static Host host;
  static ImmediateStream stream(host);
  return stream;
}

}  // namespace mqgnn
