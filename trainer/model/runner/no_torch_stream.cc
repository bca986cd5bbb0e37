// In a build without CUDA, no stream is a GPU's.

#include "common/base/error.h"
#include "trainer/model/runner/torch_stream.h"

namespace mqgnn {

void QueueTorchWork(Stream&, const std::function<void(int)>&) {
  throw Error("this build has no CUDA");
}

}  // namespace mqgnn
