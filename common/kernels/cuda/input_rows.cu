// Finds a batch's input rows without the host.

#include "common/base/float16.h"
#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

constexpr uint64_t kMarks = kRowOnHost | kRowOfFloat16;

// A warp to a row, so that the bus is asked for whole lines. The key 0 stands for no row.
__global__ void CopyMarkedRows(const NodeId* keys, MatrixView<float> out) {
  if (WarpInGrid() >= out.rows) return;
  const uint64_t key = Index(keys[WarpInGrid()]);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const void* __restrict from = reinterpret_cast<const void*>(key & ~kMarks);
  float* __restrict to = out.row(WarpInGrid());
#pragma unroll 4
  for (int64_t column = Lane(); key != 0 && column < out.columns; column += kLanes) {
    to[column] = (key & kRowOfFloat16) != 0 ? WidenFinite(static_cast<const Float16*>(from)[column])
                                            : static_cast<const float*>(from)[column];
  }
}

}  // namespace

TypedNodes SortByType(WaitingGpu& gpu, GraphEdges graph, std::span<const NodeId> nodes,
                      std::span<const int64_t> firsts) {
  const int64_t count = std::ssize(nodes);
  const int64_t types = std::ssize(firsts);
  const int64_t* first = gpu.Send(firsts).data();
  uint32_t* type_of = gpu.Take<uint32_t>(count).data();
  int64_t* number_of = gpu.Take<int64_t>(count).data();
  SparseMatrix::Entry* unsorted = gpu.Take<SparseMatrix::Entry>(count).data();
  ForEach(gpu, count, [=] __device__(int64_t i) {
    const PartEdges& part = graph.PartOf(nodes[i]);
    const int64_t ordinal = Index(part.ordinals[Index(nodes[i]) - part.first]);
    type_of[i] = static_cast<uint32_t>(RowOf(first, types, ordinal));
    number_of[i] = ordinal - first[type_of[i]];
    unsorted[i] = {static_cast<Row>(i), 1};
  });
  const SparseMatrix by_type = SortIntoRows(gpu, type_of, {unsorted, nodes.size()}, types);
  TypedNodes out{{}, gpu.Take<NodeId>(count), gpu.Take<int64_t>(count), gpu.Take<int64_t>(count)};
  const SparseMatrix::Entry* sorted = by_type.entries.data();
  NodeId* members = out.nodes.data();
  int64_t* positions = out.positions.data();
  int64_t* numbers = out.numbers.data();
  ForEach(gpu, count, [=] __device__(int64_t i) {
    positions[i] = Index(sorted[i].column);
    members[i] = nodes[positions[i]];
    numbers[i] = number_of[positions[i]];
  });
  const std::span<const int64_t> starts = gpu.Receive<int64_t>(by_type.offsets);
  out.starts.assign(starts.begin(), starts.end());
  return out;
}

Array<const float*> RowAddresses(Gpu& gpu, std::span<const NodeId> nodes, RowsView table,
                                 const Row* places) {
  Array<const float*> addresses = gpu.Take<const float*>(std::ssize(nodes));
  const float** out = addresses.data();
  ForEach(gpu, addresses.size(), [=] __device__(int64_t i) {
    out[i] = table.row(places != nullptr ? Index(places[Index(nodes[i])]) : Index(nodes[i]));
  });
  return addresses;
}

BroughtRows BringRows(WaitingGpu& gpu, std::span<const float*> addresses, int64_t width) {
  const int64_t count = std::ssize(addresses);
  if (count == 0) return {};
  NodeId* keys = gpu.Take<NodeId>(count).data();
  ForEach(gpu, count, [=] __device__(int64_t i) {
    const auto address = reinterpret_cast<uint64_t>(addresses[i]);
    keys[i] = static_cast<NodeId>((address & kMarks) != 0 ? address : 0);
  });
  Row* rows = gpu.Take<Row>(count).data();
  const Array<NodeId> found = Relabel(gpu, {keys, addresses.size()}, 0, rows);
  const NodeId* distinct = found.data();
  const MatrixView<float> copies{gpu.Take<float>(found.size() * width).data(), found.size(), width};
  // One sum counts two things: the addresses on the host, and in its upper half their rows.
  Array<int64_t> sums = gpu.Take<int64_t>(count + 1);
  int64_t* counts = sums.data();
  ForEach(gpu, count + 1, [=] __device__(int64_t i) {
    counts[i] = i < count && (Index(keys[i]) & kRowOnHost) != 0 ? 1 : 0;
    if (i < copies.rows && (Index(distinct[i]) & kRowOnHost) != 0) counts[i] += int64_t{1} << 32;
    if (i < count && Index(keys[i]) != 0) addresses[i] = copies.row(Index(rows[i]));
  });
  AddUp(gpu, sums);
  const int64_t both = gpu.ReceiveCount(counts + count);
  Launch(gpu, CeilDiv(copies.rows, kWarps), 1, CopyMarkedRows, distinct, copies);
  return {.rows = copies.rows, .from_host = both >> 32, .misses = both & UINT32_MAX};
}

}  // namespace mqgnn
