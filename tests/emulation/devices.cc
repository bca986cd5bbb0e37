// The list of GPUs, the settings, and the texts of errors.

#include <cuda_runtime.h>

#include <mutex>
#include <numeric>
#include <vector>

#include "common/base/format.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "tests/emulation/emulation.h"

namespace mqgnn::emulation {
namespace {

std::mutex settings_mutex;
thread_local int current_device = 0;

Settings& Current() {
  static Settings settings{
      .gpus = std::stoi(GetEnvironment("MQGNN_EMULATED_GPUS").value_or("1")),
      .pins = !GetEnvironment("MQGNN_EMULATED_NO_PINS"),
      .delay = Seconds(std::stod(GetEnvironment("MQGNN_EMULATED_DELAY").value_or("2")) / 1000),
      .link =
          GetEnvironment("MQGNN_EMULATED_BAD_LINK") ? Link::kBreaksInBroadcast : Link::kWorking};
  return settings;
}

// As in CUDA, the list ends at the first entry that names no GPU.
std::vector<int> VisibleGpus() {
  std::vector<int> gpus(GetSettings().gpus);
  std::iota(gpus.begin(), gpus.end(), 0);
  const std::optional<std::string> list = GetEnvironment("CUDA_VISIBLE_DEVICES");
  if (!list) return gpus;
  std::vector<int> visible;
  for (const std::string& entry : SplitText(*list, ',')) {
    const int64_t gpu = ParseInteger(entry).value_or(-1);
    if (gpu < 0 || gpu >= std::ssize(gpus)) break;
    visible.push_back(gpus[gpu]);
  }
  return visible;
}

}  // namespace

Settings GetSettings() {
  const std::scoped_lock lock(settings_mutex);
  return Current();
}

void SetSettings(const Settings& settings) {
  const std::scoped_lock lock(settings_mutex);
  Current() = settings;
}

}  // namespace mqgnn::emulation

using namespace mqgnn::emulation;

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "emulated"; }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  if (error == cudaErrorInvalidDevicePointer) return "it was given pageable memory";
  if (error == cudaErrorNotReady) return "device not ready";
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "failure";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(VisibleGpus().size());
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "emulated GPU",
                 .totalGlobalMem = static_cast<size_t>(GetSettings().memory),
                 .major = 9,
                 .pciBusID = VisibleGpus().at(device)};
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  *can = GetSettings().peer_access ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}
