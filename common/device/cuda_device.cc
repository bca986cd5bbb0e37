#include "common/device/cuda_device.h"

#include <atomic>
#include <bit>
#include <map>
#include <mutex>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/kernels/cuda/status.h"

namespace mqgnn {
namespace {

constexpr int kLeastCapability = 75;

void Select(int index) { CheckCuda(cudaSetDevice(index), "select the GPU"); }

std::string Dotted(int version) { return Format("{}.{}", version / 1000, version % 1000 / 10); }

int DriverVersion() {
  int version = 0;  // Stays 0 without a driver.
  cudaDriverGetVersion(&version);
  return version;
}

// For what must not throw. Queued work may still use memory that is about to go.
void Quiesce(int index) {
  cudaSetDevice(index);
  cudaDeviceSynchronize();
}

class CudaMarker final : public Marker {
 public:
  explicit CudaMarker(int index) : index_(index) {
    // A thread that awaits it sleeps, and leaves its core to the samplers.
    CheckCuda(cudaEventCreateWithFlags(&event_, cudaEventBlockingSync), "create an event");
  }
  CudaMarker(const CudaMarker&) = delete;
  CudaMarker& operator=(const CudaMarker&) = delete;
  ~CudaMarker() override {
    cudaSetDevice(index_);
    cudaEventDestroy(event_);
  }

  // A thread that has selected no GPU would otherwise make a context on the first.
  cudaEvent_t Use() const {
    Select(index_);
    return event_;
  }

  bool Reached() const override {
    const cudaError_t status = cudaEventQuery(Use());
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
      return false;
    }
    CheckCuda(status, "run queued work");
    return true;
  }

  void Await() const override { CheckCuda(cudaEventSynchronize(Use()), "run queued work"); }

  double SecondsSince(const Marker& earlier) const override {
    float milliseconds = 0;
    CheckCuda(
        cudaEventElapsedTime(&milliseconds, static_cast<const CudaMarker&>(earlier).event_, Use()),
        "read a time");
    return milliseconds / 1000.0;
  }

 private:
  int index_;
  cudaEvent_t event_ = nullptr;
};

// What every stream does.
class CudaQueue : public FollowingStream {
 public:
  CudaQueue(Device& device, CudaStream stream) : device_(device), stream_(stream) {}

  void Follow(CudaStream other) override {
    if (other == stream_) return;
    const Event earlier = Record();
    stream_ = other;
    WaitFor(earlier);
  }

  Device& device() const override { return device_; }

  CudaStream Use() override {
    Select(device_.index());
    return stream_;
  }

  void CopyBytes(const void* from, void* to, size_t bytes) override {
    if (bytes == 0) return;
    CheckCuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, Use()), "start a copy");
  }

  void Zero(std::span<float> values) override {
    if (values.empty()) return;
    CheckCuda(cudaMemsetAsync(values.data(), 0, values.size_bytes(), Use()), "clear memory");
  }

  Event Record() override {
    CudaStream stream = Use();
    auto marker = std::make_shared<CudaMarker>(device_.index());
    CheckCuda(cudaEventRecord(marker->Use(), stream), "record an event");
    return marker;
  }

  void WaitFor(const Event& event) override {
    cudaEvent_t marker = static_cast<const CudaMarker&>(*event).Use();
    CheckCuda(cudaStreamWaitEvent(Use(), marker, cudaEventWaitDefault), "order two streams");
  }

 private:
  Device& device_;
  std::atomic<CudaStream> stream_;
};

class OwnQueue final : public CudaQueue {
 public:
  OwnQueue(Device& device, CudaStream stream) : CudaQueue(device, stream), own_(stream) {}
  OwnQueue(const OwnQueue&) = delete;
  OwnQueue& operator=(const OwnQueue&) = delete;
  ~OwnQueue() override {
    cudaSetDevice(device().index());
    cudaStreamDestroy(own_);  // Its work still runs.
  }

 private:
  CudaStream own_;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {}

  bool is_gpu() const override { return true; }
  int index() const override { return index_; }

  int64_t FreeMemory() const override {
    Select(index_);
    size_t free = 0;
    size_t total = 0;
    CheckCuda(cudaMemGetInfo(&free, &total), "read the free memory");
    return static_cast<int64_t>(free);
  }

  std::unique_ptr<Stream> NewStream(bool urgent) override {
    Select(index_);
    int least = 0;
    int greatest = 0;
    CheckCuda(cudaDeviceGetStreamPriorityRange(&least, &greatest), "read the stream priorities");
    CudaStream stream = nullptr;
    CheckCuda(
        cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least),
        "create a stream");
    return std::make_unique<OwnQueue>(*this, stream);
  }

  std::shared_ptr<void> Pin(std::span<const std::byte> memory) override {
    // The driver registers a range just once, for all GPUs of the process.
    static std::mutex mutex;
    static std::map<const void*, std::weak_ptr<void>> pinned;
    const std::scoped_lock lock(mutex);
    void* start = const_cast<std::byte*>(memory.data());
    if (std::shared_ptr<void> known = pinned[start].lock()) return known;
    Select(index_);
    std::shared_ptr<void> pin;
    constexpr unsigned kFlags =
        cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterReadOnly;
    if (cudaHostRegister(start, memory.size(), kFlags) == cudaSuccess)
      pin = Own(start, cudaHostUnregister);
    void* seen = nullptr;
    if (pin && cudaHostGetDevicePointer(&seen, start, 0) == cudaSuccess && seen == start) {
      pinned[start] = pin;
      return pin;
    }
    cudaGetLastError();
    return nullptr;
  }

  std::optional<SharedHandle> Share(const void* memory) override {
    Select(index_);
    cudaIpcMemHandle_t handle{};
    if (cudaIpcGetMemHandle(&handle, const_cast<void*>(memory)) == cudaSuccess) {
      return std::bit_cast<SharedHandle>(handle);
    }
    cudaGetLastError();
    return std::nullopt;
  }

  std::shared_ptr<void> Map(const SharedHandle& handle) override {
    Select(index_);
    void* memory = nullptr;
    if (cudaIpcOpenMemHandle(&memory, std::bit_cast<cudaIpcMemHandle_t>(handle),
                             cudaIpcMemLazyEnablePeerAccess) == cudaSuccess) {
      return Own(memory, cudaIpcCloseMemHandle);
    }
    cudaGetLastError();
    return nullptr;
  }

 private:
  std::shared_ptr<void> Own(void* memory, cudaError_t (*release)(void*)) const {
    return {memory, [index = index_, release](void* owned) {
              Quiesce(index);
              release(owned);
            }};
  }

  std::shared_ptr<void> AllocateBytes(int64_t bytes) override {
    Select(index_);
    void* memory = nullptr;
    if (const cudaError_t status = cudaMalloc(&memory, std::max<int64_t>(bytes, 1))) {
      throw Error(
          "cannot allocate {} on GPU {}: {}; lower --batch-size, --device-cache or --device-memory",
          FormatBytes(bytes), index_, CudaProblem(status));
    }
    return Own(memory, cudaFree);
  }

  std::shared_ptr<void> AllocatePinnedBytes(int64_t bytes) override {
    Select(index_);
    void* memory = nullptr;
    if (const cudaError_t status =
            cudaHostAlloc(&memory, std::max<int64_t>(bytes, 1), cudaHostAllocDefault)) {
      throw Error("cannot pin {} of host memory: {}; lower --batch-size or --queue-depth",
                  FormatBytes(bytes), CudaProblem(status));
    }
    return Own(memory, cudaFreeHost);
  }

  int index_;
};

int CountGpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  const std::string problem = CudaProblem(status == cudaSuccess ? cudaErrorNoDevice : status);
  if (DriverVersion() == 0) throw Error("no NVIDIA driver is installed");
  if (status == cudaErrorInsufficientDriver) {
    throw Error("the NVIDIA driver is for CUDA {}, and this build needs {}",
                Dotted(DriverVersion()), Dotted(CUDART_VERSION));
  }
  const std::optional<std::string> visible = GetEnvironment("CUDA_VISIBLE_DEVICES");
  throw Error("{}{}", problem,
              visible ? Format(", with CUDA_VISIBLE_DEVICES=\"{}\"", *visible) : "");
}

GpuInfo Describe(int index) {
  cudaDeviceProp gpu{};
  CheckCuda(cudaGetDeviceProperties(&gpu, index), "describe a GPU");
  return {.name = gpu.name,
          .bus_id = Format("{:04x}:{:02x}:{:02x}", gpu.pciDomainID, gpu.pciBusID, gpu.pciDeviceID),
          .capability = 10 * gpu.major + gpu.minor,
          .memory = static_cast<int64_t>(gpu.totalGlobalMem)};
}

}  // namespace

std::vector<GpuInfo> ListGpus() {
  const int count = CountGpus();
  std::vector<GpuInfo> gpus;
  for (int index = 0; index < count; ++index) {
    GpuInfo& gpu = gpus.emplace_back(Describe(index));
    for (int other = 0; other < count; ++other) {
      int reads = 0;
      if (other != index)
        CheckCuda(cudaDeviceCanAccessPeer(&reads, index, other), "read the links");
      if (reads != 0) gpu.peers.push_back(other);
    }
  }
  return gpus;
}

std::unique_ptr<Device> OpenGpu(int index) {
  const GpuInfo gpu = Describe(index);
  if (gpu.capability < kLeastCapability) {
    throw Error("GPU {} ({}) has compute capability {:.1f}, and 7.5 is needed", index, gpu.name,
                gpu.capability / 10.0);
  }
  // This makes the context, and so fails if the GPU is full, or in exclusive use.
  if (const cudaError_t status = cudaSetDevice(index)) {
    throw Error("cannot open GPU {} ({}): {}", index, gpu.name, CudaProblem(status));
  }
  return std::make_unique<CudaDevice>(index);
}

std::unique_ptr<FollowingStream> FollowStream(Device& gpu, CudaStream stream) {
  return std::make_unique<CudaQueue>(gpu, stream);
}

std::string CudaVersions() {
  return Format("runtime {}, {}", Dotted(CUDART_VERSION),
                DriverVersion() > 0 ? "driver " + Dotted(DriverVersion()) : "no driver");
}

}  // namespace mqgnn
