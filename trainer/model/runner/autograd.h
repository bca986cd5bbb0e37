#pragma once

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/custom_function.h>

#include <bit>

#include "trainer/model/runner/ops.h"

// For the files that define operations. It is slow to compile.
namespace mqgnn {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Kernels take their scratch memory from LibTorch, which reuses it in the stream's order.
class TorchGpu final : public Gpu {
 public:
  explicit TorchGpu(const Place& place) : place_(place) {}

  // Null on the host.
  Gpu* get() { return place_.gpu != nullptr ? this : nullptr; }

  CudaStream stream() override { return place_.gpu->Use(); }

 private:
  void* TakeBytes(int64_t bytes) override {
    return scratch_.emplace_back(at::empty({bytes}, place_.floats.dtype(at::kByte))).data_ptr();
  }

  const Place& place_;
  std::vector<at::Tensor> scratch_;
};

template <class... Arguments>
void RunAt(const Place& place, const Arguments&... arguments) {
  TorchGpu gpu(place);
  gpu.get() != nullptr ? Run(gpu, arguments...) : Run(arguments...);
}

template <class T>
void SavePointer(AutogradContext* context, const char* name, const T* pointer) {
  context->saved_data[name] = std::bit_cast<int64_t>(pointer);
}

template <class T>
const T& SavedPointer(AutogradContext* context, const char* name) {
  return *std::bit_cast<const T*>(context->saved_data[name].toInt());
}

}  // namespace mqgnn
