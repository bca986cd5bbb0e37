// LibTorch's CPU operations stand in for its CUDA ones. They run on the stream's thread, in turn.
// Their tensors take device memory, and one that views any other is refused.

#include "trainer/model/runner/torch_stream.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>

#include <mutex>

#include "common/base/error.h"
#include "tests/emulation/emulation.h"

namespace mqgnn {
namespace {

thread_local bool on_stream = false;
thread_local int open_operations = 0;
thread_local std::string refusal;  // LibTorch drops what an observer throws.

class TensorAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (!on_stream) return host_->allocate(bytes);
    void* memory = emulation::AllocateForTorch(bytes);
    if (memory == nullptr) throw Error("LibTorch has run out of the GPU's memory");
    return {memory, memory, emulation::ReleaseForTorch, c10::Device(c10::kCPU)};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  c10::Allocator* host_ = c10::GetCPUAllocator();
};

bool IsOperation(const at::RecordFunction& call) {
  return std::string_view(call.name()).starts_with("aten::");
}

bool Computes(const at::RecordFunction& call) {
  const std::optional<c10::FunctionSchema> schema = call.operator_schema();
  if (!schema || schema->name().starts_with("aten::empty")) return false;
  const c10::AliasInfo* alias =
      schema->returns().empty() ? nullptr : schema->returns()[0].alias_info();
  return alias == nullptr || alias->isWrite();
}

std::unique_ptr<at::ObserverContext> BeginOperation(const at::RecordFunction& call) {
  if (!IsOperation(call) || open_operations++ > 0) return nullptr;
  if (Computes(call)) emulation::Add(&emulation::Counts::torch_operations);
  for (const c10::IValue& input : call.inputs()) {
    if (input.isTensor() && input.toTensor().defined() && input.toTensor().numel() > 0 &&
        !emulation::IsDeviceMemory(input.toTensor().const_data_ptr()))
      refusal = Format("{} was given a tensor that is not on the GPU", call.name());
  }
  return nullptr;
}

void EndOperation(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  open_operations -= IsOperation(call) ? 1 : 0;
}

void AdoptThread() {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  at::set_num_threads(1);  // Every stream would otherwise start a team.
  at::addThreadLocalCallback(at::RecordFunctionCallback(BeginOperation, EndOperation)
                                 .needsInputs(true)
                                 .scopes({at::RecordScope::FUNCTION}));
}

}  // namespace

void QueueTorchWork(Stream& stream, const std::function<void(int cuda_index)>& work) {
  static std::once_flag installed;
  std::call_once(installed, [] { c10::SetCPUAllocator(new TensorAllocator, 2); });
  emulation::Enqueue(stream.Use(), [work] {
    if (!std::exchange(on_stream, true)) AdoptThread();
    work(-1);
    if (!refusal.empty()) throw Error("{}", std::exchange(refusal, {}));
  });
}

}  // namespace mqgnn
