#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/embedding/kernels.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

// Neighbouring lanes take neighbouring columns.
struct WarpTeam {
  template <class Body>
  __device__ void Each(int64_t count, Body body) const {
    for (int64_t i = Lane(); i < count; i += kLanes) body(i);
  }
  template <class Body>
  __device__ void Apart(int64_t count, Body body) const {
    Each(count, body);
  }
  template <class Body>
  __device__ float Total(int64_t count, Body body) const {
    float sum = 0;
    Each(count, [&](int64_t i) { sum += body(i); });
    for (int bit = kLanes / 2; bit > 0; bit /= 2) sum += __shfl_xor_sync(0xFFFFFFFF, sum, bit);
    return sum;
  }
  template <class Body>
  __device__ float Largest(int64_t count, Body body) const {
    float top = -INFINITY;
    Each(count, [&](int64_t i) { top = fmaxf(top, body(i)); });
    for (int bit = kLanes / 2; bit > 0; bit /= 2)
      top = fmaxf(top, __shfl_xor_sync(0xFFFFFFFF, top, bit));
    return top;
  }
  template <class Body>
  __device__ void Once(Body body) const {
    Sync();
    if (Lane() == 0) body();
  }
  __device__ void Sync() const { __syncwarp(); }

  __device__ float Dot(const float* one, const float* other, int64_t count) const {
    float sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += one[i] * other[i];
    return sum;
  }
  template <class Term>
  __device__ void Sum(float* out, int64_t width, int64_t terms, Term term) const {
    Each(width, [&](int64_t column) {
      float sum = 0;
      for (int64_t j = 0; j < terms; ++j) {
        const Weighted next = term(j);
        if (next.weight != 0) sum += next.weight * next.row[column];
      }
      out[column] = sum;
    });
  }
};

template <class Kernel>
__global__ void ThreadToAnItem(Kernel kernel, int64_t count) {
  if (ThreadInGrid() < count) kernel(ThreadInGrid());
}

template <class Kernel>
__global__ void WarpToAnItem(Kernel kernel, int64_t count) {
  if (WarpInGrid() < count) kernel(WarpTeam(), WarpInGrid());
}

template <size_t kIndex = 0>
void LaunchItems(Gpu& gpu, const ItemKernel& kernel, int64_t count) {
  if (const auto* one = std::get_if<kIndex>(&kernel)) {
    LaunchEach(gpu, count, ThreadToAnItem<std::variant_alternative_t<kIndex, ItemKernel>>, *one,
               count);
  }
  if constexpr (kIndex + 1 < std::variant_size_v<ItemKernel>)
    LaunchItems<kIndex + 1>(gpu, kernel, count);
}

template <size_t kIndex = 0>
void LaunchTeams(Gpu& gpu, const TeamKernel& kernel, int64_t count) {
  if (const auto* one = std::get_if<kIndex>(&kernel)) {
    LaunchEach(gpu, count * kLanes, WarpToAnItem<std::variant_alternative_t<kIndex, TeamKernel>>,
               *one, count);
  }
  if constexpr (kIndex + 1 < std::variant_size_v<TeamKernel>)
    LaunchTeams<kIndex + 1>(gpu, kernel, count);
}

// While keys go in, a new one's slot holds `held` plus its first position. Which slot it gets
// depends on timing, but that position does not, and it alone decides the row.
struct Insertion {
  KeyTable table;
  int64_t held;
  const Key* keys;
  int64_t count;
  int64_t* firsts;  // By position, and one more: whether it is a first, then the firsts before it.
  Row* rows;
};

__global__ void ClaimSlots(Insertion all) {
  const int64_t i = ThreadInGrid();
  if (i >= all.count || all.keys[i] == kNoKey) return;
  const unsigned long long key = all.keys[i];
  int64_t at = all.table.Home(key);
  for (;; at = all.table.After(at)) {
    const unsigned long long found = atomicCAS(&all.table.slots[at].key, ~0ULL, key);
    if (found == kNoKey || found == key) break;
  }
  atomicMin(&all.table.slots[at].row, static_cast<unsigned>(all.held + i));
}

__global__ void MarkNewKeys(Insertion all) {
  const int64_t i = ThreadInGrid();
  if (i < all.count) all.rows[i] = all.table.Find(all.keys[i]);
  if (i <= all.count) all.firsts[i] = i < all.count && Index(all.rows[i]) == all.held + i ? 1 : 0;
}

__global__ void NumberNewKeys(Insertion all) {
  const int64_t i = ThreadInGrid();
  if (i >= all.count || Index(all.rows[i]) < all.held) return;
  const int64_t first = Index(all.rows[i]) - all.held;
  const int64_t row = all.held + all.firsts[first];
  all.rows[i] = static_cast<Row>(row);
  if (first != i) return;
  all.table.keys[row] = all.keys[i];
  all.table.SlotOf(all.keys[i]).row = static_cast<unsigned>(row);
}

}  // namespace

void RunItems(Gpu& gpu, const ItemKernel& kernel, int64_t count) {
  LaunchItems(gpu, kernel, count);
}

void RunTeams(Gpu& gpu, const TeamKernel& kernel, int64_t count) {
  LaunchTeams(gpu, kernel, count);
}

const int64_t* InsertKeys(Gpu& gpu, const KeyTable& table, int64_t held, std::span<const Key> keys,
                          Row* rows) {
  const int64_t count = std::ssize(keys);
  Array<int64_t> firsts = gpu.Take<int64_t>(count + 1);
  const Insertion all{table, held, keys.data(), count, firsts.data(), rows};
  LaunchEach(gpu, count, ClaimSlots, all);
  LaunchEach(gpu, count + 1, MarkNewKeys, all);
  AddUp(gpu, firsts);
  LaunchEach(gpu, count, NumberNewKeys, all);
  return firsts.data() + count;
}

void SetAllBits(Gpu& gpu, std::span<std::byte> bytes) {
  CheckCuda(cudaMemsetAsync(bytes.data(), 0xFF, bytes.size(), gpu.stream()), "clear memory");
}

}  // namespace mqgnn
