#include <bit>
#include <cub/device/device_scan.cuh>

#include "common/graph/draw.h"
#include "common/graph/sample_options.h"
#include "common/kernels/cuda/launch.cuh"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

struct Drawing {
  Hop hop;
  Ordinal* ordinals;
  uint32_t* degrees;
  int64_t* offsets;

  __device__ int64_t count() const { return static_cast<int64_t>(hop.destinations.size()); }
  __device__ int64_t NodeAt(int64_t d) const { return Index(hop.destinations.data()[d]); }
  __device__ int64_t fanout() const { return hop.fanout < 0 ? INT64_MAX : hop.fanout; }
  __device__ bool hides() const { return !hop.hidden.empty(); }
  // Whether a destination's edges are not simply all that it has.
  __device__ bool Chooses(int64_t d) const { return hides() || degrees[d] > fanout(); }

  __device__ uint32_t DegreeOf(int64_t node) const {
    return static_cast<uint32_t>(hop.graph.offsets[node + 1] - hop.graph.offsets[node]);
  }
  __device__ int64_t SourceOf(int64_t node, int64_t position) const {
    return hop.graph.sources[hop.graph.offsets[node] + position];
  }

  __device__ bool IsHidden(int64_t node, int64_t position) const {
    const Ordinal* all = hop.graph.ordinals;
    const int64_t bucket =
        BucketOfEdge(hop.hidden_key, hop.buckets, all[SourceOf(node, position)], all[node]);
    bool found = false;
    for (size_t i = 0; i < hop.hidden.size(); ++i) found |= hop.hidden.data()[i] == bucket;
    return found;
  }
  __device__ int64_t CountVisible(int64_t node, int64_t most) const {
    int64_t visible = 0;
    for (int64_t at = 0, end = DegreeOf(node); at < end && visible < most; ++at)
      visible += IsHidden(node, at) ? 0 : 1;
    return visible;
  }
};

Drawing DrawingOf(const Hop& hop, Block& block) {
  return {hop, block.ordinals.data(), block.degrees.data(), block.offsets.data()};
}

// A node with fewer visible edges than the fan-out has just those for its degree.
__global__ void CountDraws(Drawing drawing) {
  const int64_t d = ThreadInGrid();
  if (d == drawing.count()) drawing.offsets[d] = 0;
  if (d >= drawing.count()) return;
  const int64_t node = drawing.NodeAt(d);
  const int64_t stored = drawing.DegreeOf(node);
  const int64_t seen = drawing.hides() ? drawing.CountVisible(node, drawing.fanout()) : stored;
  drawing.ordinals[d] = drawing.hop.graph.ordinals[node];
  drawing.degrees[d] = static_cast<uint32_t>(seen < drawing.fanout() ? seen : stored);
  drawing.offsets[d] = seen < drawing.fanout() ? seen : drawing.fanout();
}

__device__ void Choose(int64_t population, RandomKey key, int64_t* positions, int64_t count) {
  if (population > count) return DrawSmallSubset(population, key, positions, count);
  for (int64_t i = 0; i < count; ++i) positions[i] = i;
}

// A thread to a destination: its work is bounded by the fan-out, whatever its degree. Only the few
// that draw a hidden edge go through all their edges, and draw again among the visible ones.
__global__ void ChooseEdges(Drawing drawing, NodeId* nodes, int64_t* chosen) {
  const int64_t d = ThreadInGrid();
  if (d >= drawing.count()) return;
  const int64_t node = drawing.NodeAt(d);
  nodes[d] = NodeId{node};
  if (!drawing.Chooses(d)) return;
  int64_t* positions = chosen + drawing.offsets[d];
  const int64_t count = drawing.offsets[d + 1] - drawing.offsets[d];
  const int64_t stored = drawing.DegreeOf(node);
  const RandomKey key = drawing.hop.key.With(Index(drawing.ordinals[d]));
  if (drawing.degrees[d] < stored) {
    for (int64_t at = 0; at < stored; ++at) {
      if (!drawing.IsHidden(node, at)) *positions++ = at;
    }
    return;
  }
  Choose(stored, key, positions, count);
  bool again = false;
  for (int64_t i = 0; drawing.hides() && i < count; ++i)
    again |= drawing.IsHidden(node, positions[i]);
  if (!again) return;
  Choose(drawing.CountVisible(node, INT64_MAX), key.With(-1), positions, count);
  for (int64_t at = 0; at < stored; ++at) {
    if (!drawing.IsHidden(node, at)) continue;
    for (int64_t i = 0; i < count; ++i) positions[i] += positions[i] >= at ? 1 : 0;
  }
}

// A thread to an edge.
__global__ void ReadSources(Drawing drawing, const int64_t* chosen, NodeId* nodes, Row* sources,
                            uint32_t* source_degrees) {
  const int64_t e = ThreadInGrid();
  if (e >= drawing.offsets[drawing.count()]) return;
  const int64_t d = RowOf(drawing.offsets, drawing.count(), e);
  const int64_t source =
      drawing.SourceOf(drawing.NodeAt(d), drawing.Chooses(d) ? chosen[e] : e - drawing.offsets[d]);
  nodes[drawing.count() + e] = NodeId{source};
  sources[e] = static_cast<Row>(drawing.count() + e);
  if (source_degrees != nullptr) source_degrees[e] = drawing.DegreeOf(source);
}

__global__ void ReadDegrees(const uint32_t* degrees, const Row* sources, int64_t edges,
                            uint32_t* source_degrees) {
  const int64_t e = ThreadInGrid();
  if (e < edges) source_degrees[e] = degrees[Index(sources[e])];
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

__global__ void LocateRows(const NodeId* nodes, int64_t count, RowsView table, const Row* places,
                           const float** addresses) {
  if (ThreadInGrid() >= count) return;
  const int64_t node = Index(nodes[ThreadInGrid()]);
  addresses[ThreadInGrid()] = table.row(places != nullptr ? Index(places[node]) : node);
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
  block.nodes = gpu.Take<NodeId>(block.num_destinations() + edges);
  block.sources = gpu.Take<Row>(edges);
  if (hop.source_degrees) block.source_degrees = gpu.Take<uint32_t>(edges);
  int64_t* chosen = gpu.Take<int64_t>(hop.fanout < 0 && hop.hidden.empty() ? 0 : edges).data();
  LaunchEach(gpu, block.num_destinations(), ChooseEdges, drawing, block.nodes.data(), chosen);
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

void AdoptDegrees(Gpu& gpu, const Block& below, Block& above) {
  LaunchEach(gpu, above.source_degrees.size(), ReadDegrees, below.degrees.data(),
             above.sources.data(), above.source_degrees.size(), above.source_degrees.data());
}

Array<const float*> RowAddresses(Gpu& gpu, std::span<const NodeId> nodes, RowsView table,
                                 const Row* places) {
  Array<const float*> addresses = gpu.Take<const float*>(std::ssize(nodes));
  LaunchEach(gpu, addresses.size(), LocateRows, nodes.data(), addresses.size(), table, places,
             addresses.data());
  return addresses;
}

}  // namespace mqgnn
