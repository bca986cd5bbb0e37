#include "trainer/model/runner/runtime.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/mm.h>
#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <torch/version.h>

#include "common/base/memory_pool.h"
#include "common/base/parallel.h"
#include "trainer/model/runner/forward.h"

namespace mqgnn {
namespace {

class PoolAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = PoolAllocate(bytes);
    return {memory, memory, PoolRelease, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return PoolRelease; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void ConfigureCompute(int threads) {
  static PoolAllocator allocator;
  c10::SetCPUAllocator(&allocator, 1);
  // Messages and small arrays come from the heap, which must then keep what is freed.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  at::set_num_threads(threads);
  SetParallelThreads(threads);
}

void MultiplyByTranspose(Stream& stream, MatrixView<const float> left,
                         MatrixView<const float> right, float* out) {
  RunOn(stream, [=](const Place& place) {
    if (place.gpu != nullptr) at::globalContext().setAllowTF32CuBLAS(false);
    at::Tensor product = place.View(out, {left.rows, right.rows});
    at::mm_out(product, place.View(left.data, {left.rows, left.columns}),
               place.View(right.data, {right.rows, right.columns}).t());
  });
}

std::string TorchVersion() { return TORCH_VERSION; }

}  // namespace mqgnn
