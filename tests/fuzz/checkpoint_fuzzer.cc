// Any bytes, read as a checkpoint and as a model.

#include <sys/mman.h>

#include <cstdlib>

#include "common/base/error.h"
#include "trainer/run/checkpoint.h"
#include "trainer/run/model_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace mqgnn;
  static const Descriptor memory(memfd_create("input", 0));
  const Path file = PathThrough(memory);
  FileWriter writer(file);
  writer.Write(std::as_bytes(std::span(data, size)));
  writer.Flush();
  try {
    Checkpoint checkpoint;
    const TensorFile opened = checkpoint.Open(file);
    std::vector<float> values(3 * checkpoint.spec.Parameters().back().values.end);
    opened.Read(0, std::span(values));
    if (checkpoint.run.step < 0 || checkpoint.run.metrics_bytes < 0) std::abort();
    checkpoint.Encode();
    return 0;
  } catch (const InputError&) {
    try {
      const TrainedModel model = LoadModel(file);
      if (std::ssize(model.weights) != model.spec.Parameters().back().values.end) std::abort();
    } catch (const InputError&) {
      return 0;
    }
  }
  return 0;
}
