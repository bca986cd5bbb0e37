// Any bytes, read as a checkpoint and as a model.

#include <cstdlib>

#include "common/base/error.h"
#include "trainer/run/checkpoint.h"
#include "trainer/run/model_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace mqgnn;
  const std::string_view content(reinterpret_cast<const char*>(data), size);
  try {
    const Checkpoint checkpoint = DecodeCheckpoint(content, "input");
    if (checkpoint.moments.size() != 2 * checkpoint.weights.size() || checkpoint.step < 0 ||
        checkpoint.metrics_bytes < 0) {
      std::abort();
    }
    EncodeCheckpoint(checkpoint);
    return 0;
  } catch (const InputError&) {
    try {
      const TrainedModel model = DecodeModel(content, "input");
      if (std::ssize(model.weights) != model.spec.Parameters().back().values.end) std::abort();
    } catch (const InputError&) {
      return 0;
    }
  }
  return 0;
}
