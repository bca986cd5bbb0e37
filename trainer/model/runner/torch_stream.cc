#include "trainer/model/runner/torch_stream.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDAGuard.h>

#include "common/base/error.h"

namespace mqgnn {

void QueueTorchWork(Stream& stream, const std::function<void(int cuda_index)>& work) {
  const auto index = static_cast<c10::DeviceIndex>(stream.device().index());
  try {
    at::globalContext().lazyInitDevice(c10::kCUDA);
    const c10::cuda::CUDAStreamGuard guard(c10::cuda::getStreamFromExternal(stream.Use(), index));
    work(index);
  } catch (const c10::OutOfMemoryError&) {
    throw Error(
        "GPU {} ran out of memory in a step; lower --batch-size, --hidden or --device-cache",
        int{index});
  } catch (const c10::Error& error) {
    throw Error("LibTorch failed on GPU {}: {}", int{index}, error.what_without_backtrace());
  }
}

}  // namespace mqgnn
