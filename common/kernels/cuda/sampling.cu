#include <bit>
#include <cub/device/device_scan.cuh>

#include "common/graph/draw.h"
#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

struct Drawing {
  Topology graph;
  const NodeId* destinations;
  int64_t count;
  int fanout;
  RandomKey key;
  Ordinal* ordinals;
  uint32_t* degrees;
  int64_t* offsets;

  __device__ bool TakesAll(int64_t d) const { return fanout < 0 || degrees[d] <= int64_t{fanout}; }
};

Drawing DrawingOf(const Hop& hop, Block& block) {
  return {hop.graph, hop.destinations.data(), std::ssize(hop.destinations), hop.fanout,
          hop.key,   block.ordinals.data(),   block.degrees.data(),         block.offsets.data()};
}

__device__ uint32_t DegreeOf(const Topology& graph, int64_t node) {
  return static_cast<uint32_t>(graph.offsets[node + 1] - graph.offsets[node]);
}

__global__ void CountDraws(Drawing drawing) {
  const int64_t d = ThreadInGrid();
  if (d == drawing.count) drawing.offsets[d] = 0;
  if (d >= drawing.count) return;
  const int64_t node = Index(drawing.destinations[d]);
  drawing.ordinals[d] = drawing.graph.ordinals[node];
  drawing.degrees[d] = DegreeOf(drawing.graph, node);
  drawing.offsets[d] = drawing.TakesAll(d) ? int64_t{drawing.degrees[d]} : drawing.fanout;
}

// A thread to a destination: its work is bounded by the fan-out, whatever its degree.
__global__ void ChooseEdges(Drawing drawing, NodeId* nodes, int64_t* chosen) {
  const int64_t d = ThreadInGrid();
  if (d >= drawing.count) return;
  nodes[d] = drawing.destinations[d];
  if (drawing.TakesAll(d)) return;
  DrawSmallSubset(drawing.degrees[d], drawing.key.With(Index(drawing.ordinals[d])),
                  chosen + drawing.offsets[d], drawing.fanout);
}

// A thread to an edge.
__global__ void ReadSources(Drawing drawing, const int64_t* chosen, NodeId* nodes, Row* sources,
                            uint32_t* source_degrees) {
  const int64_t e = ThreadInGrid();
  if (e >= drawing.offsets[drawing.count]) return;
  const int64_t d = RowOf(drawing.offsets, drawing.count, e);
  const int64_t position = drawing.TakesAll(d) ? e - drawing.offsets[d] : chosen[e];
  const int64_t source =
      drawing.graph.sources[drawing.graph.offsets[Index(drawing.destinations[d])] + position];
  nodes[drawing.count + e] = NodeId{source};
  sources[e] = static_cast<Row>(drawing.count + e);
  if (source_degrees != nullptr) source_degrees[e] = DegreeOf(drawing.graph, source);
}

constexpr unsigned kNone = ~0U;

// A hash table of where each node first appears. Which slot a node gets depends on timing, but its
// first position does not, and that alone decides its row.
struct Relabelling {
  struct Slot {
    unsigned node;
    unsigned first;
  };

  const NodeId* nodes;
  int64_t count;
  Slot* slots;
  int slot_bits;
  unsigned* slot_of;  // By position.
  int64_t* rows;  // By position, and one more: whether it is a first, then the firsts before it.

  __device__ int64_t FirstOf(int64_t i) const { return slots[slot_of[i]].first; }
};

__global__ void InsertNodes(Relabelling table) {
  const int64_t i = ThreadInGrid();
  if (i >= table.count) return;
  const auto node = static_cast<unsigned>(table.nodes[i]);
  uint64_t at = MixBits(node) >> (64 - table.slot_bits);
  for (;; at = (at + 1) & ((uint64_t{1} << table.slot_bits) - 1)) {
    const unsigned found = atomicCAS(&table.slots[at].node, kNone, node);
    if (found == kNone || found == node) break;
  }
  atomicMin(&table.slots[at].first, static_cast<unsigned>(i));
  table.slot_of[i] = static_cast<unsigned>(at);
}

__global__ void MarkFirsts(Relabelling table) {
  const int64_t i = ThreadInGrid();
  if (i <= table.count) table.rows[i] = i < table.count && table.FirstOf(i) == i ? 1 : 0;
}

__global__ void WriteRows(Relabelling table, int64_t destinations, NodeId* distinct, Row* sources) {
  const int64_t i = ThreadInGrid();
  if (i >= table.count) return;
  const int64_t row = table.rows[table.FirstOf(i)];
  if (table.FirstOf(i) == i) distinct[row] = table.nodes[i];
  if (i >= destinations) sources[i - destinations] = static_cast<Row>(row);
}

__global__ void LocateRows(const NodeId* nodes, int64_t count, RowsView table,
                           const float** addresses) {
  if (ThreadInGrid() < count) addresses[ThreadInGrid()] = table.row(Index(nodes[ThreadInGrid()]));
}

}  // namespace

void AddUp(Gpu& gpu, Array<int64_t>& counts) {
  size_t bytes = 0;
  const auto scan = [&](void* scratch) {
    CheckCuda(cub::DeviceScan::ExclusiveSum(scratch, bytes, counts.data(), counts.data(),
                                            counts.size(), gpu.stream()),
              "start a prefix sum");
  };
  scan(nullptr);  // Only asks for the size.
  scan(gpu.Take<std::byte>(static_cast<int64_t>(bytes) + 1).data());
}

Block CountEdges(Gpu& gpu, const Hop& hop) {
  const int64_t count = std::ssize(hop.destinations);
  Block block{.ordinals = gpu.Take<Ordinal>(count),
              .degrees = gpu.Take<uint32_t>(count),
              .offsets = gpu.Take<int64_t>(count + 1)};
  LaunchEach(gpu, count + 1, CountDraws, DrawingOf(hop, block));
  AddUp(gpu, block.offsets);
  return block;
}

void DrawEdges(Gpu& gpu, const Hop& hop, int64_t edges, Block& block) {
  const Drawing drawing = DrawingOf(hop, block);
  block.nodes = gpu.Take<NodeId>(drawing.count + edges);
  block.sources = gpu.Take<Row>(edges);
  if (hop.source_degrees) block.source_degrees = gpu.Take<uint32_t>(edges);
  int64_t* chosen = gpu.Take<int64_t>(hop.fanout < 0 ? 0 : edges).data();
  LaunchEach(gpu, drawing.count, ChooseEdges, drawing, block.nodes.data(), chosen);
  LaunchEach(gpu, edges, ReadSources, drawing, chosen, block.nodes.data(), block.sources.data(),
             block.source_degrees.data());
}

const int64_t* Relabel(Gpu& gpu, Block& block) {
  const int64_t count = block.nodes.size();
  const int slot_bits = std::bit_width<uint64_t>(2 * count + 1);
  Array<Relabelling::Slot> slots = gpu.Take<Relabelling::Slot>(int64_t{1} << slot_bits);
  Array<int64_t> rows = gpu.Take<int64_t>(count + 1);
  const Relabelling table{.nodes = block.nodes.data(),
                          .count = count,
                          .slots = slots.data(),
                          .slot_bits = slot_bits,
                          .slot_of = gpu.Take<unsigned>(count).data(),
                          .rows = rows.data()};
  CheckCuda(cudaMemsetAsync(slots.data(), 0xFF, slots.bytes(), gpu.stream()), "clear memory");
  LaunchEach(gpu, count, InsertNodes, table);
  LaunchEach(gpu, count + 1, MarkFirsts, table);
  AddUp(gpu, rows);
  block.nodes = gpu.Take<NodeId>(count);
  LaunchEach(gpu, count, WriteRows, table, block.num_destinations(), block.nodes.data(),
             block.sources.data());
  return rows.data() + count;
}

Array<const float*> RowAddresses(Gpu& gpu, std::span<const NodeId> nodes, RowsView table) {
  Array<const float*> addresses = gpu.Take<const float*>(std::ssize(nodes));
  LaunchEach(gpu, addresses.size(), LocateRows, nodes.data(), addresses.size(), table,
             addresses.data());
  return addresses;
}

}  // namespace mqgnn
