// LibTorch's CPU operations stand in for its CUDA ones. They run on the stream's thread, in turn.

#include "trainer/model/runner/torch_stream.h"

#include <ATen/Parallel.h>

#include <mutex>

#include "tests/emulation/emulation.h"

namespace mqgnn {

void QueueTorchWork(Stream& stream, const std::function<void(int cuda_index)>& work) {
  emulation::Enqueue(stream.Use(), [work] {
    static std::mutex mutex;
    thread_local bool alone = false;
    if (!std::exchange(alone, true)) {
      const std::scoped_lock lock(mutex);
      at::set_num_threads(1);  // Every stream would otherwise start a team.
    }
    work(-1);
  });
}

}  // namespace mqgnn
