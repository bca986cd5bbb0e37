// In a build without CUDA, no stream is a GPU's.

#include "common/base/error.h"
#include "trainer/ops/torch_stream.h"

namespace mqgnn {

void QueueTorchWork(Stream&, std::function<void(int)>) {  // NOLINT(performance-*)
  throw Error("this build has no CUDA");
}

}  // namespace mqgnn
