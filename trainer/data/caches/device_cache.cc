#include "trainer/data/caches/device_cache.h"

#include "common/base/chunks.h"
#include "common/graph/node_types.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesAtOnce = int64_t{16} << 20;
constexpr int64_t kFloatsPerId = sizeof(NodeId) / sizeof(float);

bool AllFloat16(const GraphInfo& graph) {
  return std::ranges::all_of(graph.columns, [&](const Column& column) {
    return !HoldsFeatures(graph, column) || column.sparse() || column.dtype == kFloat16Type;
  });
}

const float* WithMarks(const void* row, uint64_t marks) {
  return std::bit_cast<const float*>(std::bit_cast<uint64_t>(row) | marks);
}

// What a rank tells the others.
struct Offer {
  Device::SharedHandle handle{};
  bool shared = false;
  int64_t rows = 0;
  int64_t values = 0;
};

Offer OfferOf(Device& device, const void* memory, int64_t rows = 0, int64_t values = 0) {
  const std::optional<Device::SharedHandle> handle = device.Share(memory);
  return {handle.value_or(Device::SharedHandle()), handle.has_value(), rows, values};
}

}  // namespace

int64_t DeviceCache::RowBytes(const DistGraph& graph, int64_t width) {
  return 4 * (AllFloat16(graph.info()) ? CeilDiv(width, 2) : width);
}

int64_t DeviceCache::FloatsOf(const DistGraph& graph, NodeId node) const {
  return CeilDiv(graph.FeatureWidth(node), halves_ ? 2 : 1);
}

int64_t DeviceCache::FloatsOf(const DistGraph& graph, std::span<const NodeId> nodes) const {
  int64_t floats = 0;
  for (const NodeId node : nodes) floats += FloatsOf(graph, node);
  return floats;
}

const float* DeviceCache::Marked(const float* rows) const {
  return WithMarks(rows, halves_ ? kRowOfFloat16 : 0);
}

// To the start of `own_`, one after another.
void DeviceCache::UploadRows(Stream& stream, const DistGraph& graph,
                             std::span<const NodeId> nodes) {
  if (nodes.empty()) return;
  const int64_t width = graph.WidestFeatures();
  const int64_t at_once = std::min(std::ssize(nodes), CeilDiv(kBytesAtOnce, 4 * width));
  Array<float> staged = stream.device().AllocatePinned<float>(at_once * width);
  Array<float> wide(halves_ ? staged.size() : 0);
  for (float* to = own_.data(); const Range some : Chunks(std::ssize(nodes), at_once)) {
    const std::span<const NodeId> few = Within(nodes, some);
    graph.CopyFeatures(few, halves_ ? wide.data() : staged.data());
    const float* from = wide.data();
    float* row = staged.data();
    for (const NodeId node : halves_ ? few : few.first(0)) {
      const std::span values(from, graph.FeatureWidth(node));
      std::ranges::transform(values, reinterpret_cast<Float16*>(row), NarrowWidened);
      from += values.size();
      row += FloatsOf(graph, node);
    }
    const int64_t floats = FloatsOf(graph, few);
    stream.Copy<float>(staged.span().first(floats), std::exchange(to, to + floats));
    stream.Finish();
  }
}

void DeviceCache::MakeIndex(const DistGraph& graph, std::span<const FeatureCache::Shard> shards) {
  index_ = FeatureCache(shards, [&](NodeId node) { return FloatsOf(graph, node); });
}

DeviceCache::DeviceCache(Stream& stream, const DistGraph& graph)
    : halves_(AllFloat16(graph.info())), nodes_(graph.info().nodes()) {
  const int64_t floats = FloatsOf(graph, NodeId{0});
  own_ = stream.device().Allocate<float>(nodes_ * floats);
  table_ = {.data = Marked(own_.data()), .width = floats};
  UploadRows(stream, graph, NodesIn(Range{0, nodes_}));
}

DeviceCache::DeviceCache(Stream& stream, const DistGraph& graph, std::span<const NodeId> nodes)
    : halves_(stream.on_gpu() && AllFloat16(graph.info())),
      own_(stream.device().Allocate<float>(FloatsOf(graph, nodes))) {
  UploadRows(stream, graph, nodes);
  MakeIndex(graph, std::array{FeatureCache::Shard{nodes, Marked(own_.data())}});
}

// A shard holds its rows, and then their nodes.
DeviceCache::DeviceCache(Communicator& comm, Stream& stream, const DistGraph& graph,
                         std::span<const NodeId> own, const std::vector<int>& sharers)
    : halves_(AllFloat16(graph.info())) {
  const int64_t values = FloatsOf(graph, own);
  const int64_t count = std::ssize(own);
  own_ = stream.device().Allocate<float>(values + count * kFloatsPerId);
  UploadRows(stream, graph, own);
  Offer offer;
  if (sharers.size() > 1) {
    stream.CopyBytes(own.data(), own_.data() + values, own.size_bytes());
    stream.Finish();
    offer = OfferOf(stream.device(), own_.data(), count, values);
    kept_ = new Array<float>(own_.owner(), own_.span());
  }
  const std::vector<Offer> offers = GatherValues(comm, offer);
  std::vector<std::vector<NodeId>> nodes;
  std::vector<FeatureCache::Shard> shards = {{own, Marked(own_.data())}};
  for (const int rank : sharers) {
    if (rank == comm.rank()) continue;
    const Offer& other = offers[rank];
    const auto* rows = static_cast<const float*>(
        mapped_.emplace_back(other.shared ? stream.device().Map(other.handle) : nullptr).get());
    if (rows == nullptr) {
      throw Error("cannot map the device cache of rank {}; pass --shard-cache off", rank);
    }
    std::vector<NodeId>& ids = nodes.emplace_back(other.rows);
    stream.CopyBytes(rows + other.values, ids.data(), std::span(ids).size_bytes());
    shards.push_back({ids, Marked(rows)});
  }
  stream.Finish();
  MakeIndex(graph, shards);
}

bool DeviceCache::has_all(const DistGraph& graph) const {
  int64_t rows = 0;
  for (const Range ids : graph.WithFeatures(std::array{Range{0, INT64_MAX}})) rows += ids.size();
  return size() == rows;
}

void DeviceCache::IndexAll(Stream& stream, const DistGraph& graph) {
  const int64_t nodes = graph.info().nodes();
  const std::vector<Range> featured = graph.WithFeatures(std::array{Range{0, nodes}});
  const bool lacks = !has_all(graph);
  if (by_node() || (lacks && (!graph.all_mapped() || graph.paged()))) return;
  std::vector<std::shared_ptr<void>> pins;
  for (const Range ids : lacks ? featured : std::vector<Range>()) {
    if (!pins.emplace_back(stream.device().Pin(graph.MappedFeatures(ids)))) return;
  }
  pins_ = std::move(pins);
  addresses_ = stream.device().Allocate<const float*>(nodes);
  for (const Range ids : featured) {
    const Column& column = graph.FeaturesOf(NodeId{ids.begin});
    const uint64_t marks = kRowOnHost | (column.dtype == kFloat16Type ? kRowOfFloat16 : 0);
    for (const Range some : Chunks(ids, kBytesAtOnce / 8)) {
      Array<const float*> found = Locate(NodesIn(some));
      const std::byte* rows = lacks ? graph.MappedFeatures(some).data() : nullptr;
      for (int64_t i = 0; i < found.size(); ++i) {
        if (found[i] == nullptr) found[i] = WithMarks(rows + i * column.row_bytes(), marks);
      }
      stream.Copy<const float*>(found, addresses_.data() + some.begin);
      stream.Finish();
    }
  }
}

std::vector<int> DeviceCache::FindSharers(Communicator& comm, Device& device,
                                          const std::vector<int>& candidates) {
  const Array<float> probe = device.Allocate<float>(1);
  const std::vector<Offer> offers =
      GatherValues(comm, candidates.size() > 1 ? OfferOf(device, probe.data()) : Offer());
  const auto maps = [&](int rank) {
    return rank == comm.rank() || (offers[rank].shared && device.Map(offers[rank].handle));
  };
  const std::vector<char> able = GatherValues<char>(comm, std::ranges::all_of(candidates, maps));
  const bool all = std::ranges::all_of(candidates, [&](int rank) { return able[rank] != 0; });
  return all ? candidates : std::vector{comm.rank()};
}

void DeviceCache::Close(Communicator& comm) {
  if (!mapped_.empty()) {
    index_ = {};
    addresses_ = {};
  }
  mapped_.clear();
  Barrier(comm);
  delete std::exchange(kept_, nullptr);
}

Array<const float*> DeviceCache::Locate(std::span<const NodeId> nodes) const {
  Array<const float*> addresses(std::ssize(nodes), nullptr);
  if (table_.data == nullptr) {
    index_.Locate(nodes, addresses.span());
    return addresses;
  }
  for (int64_t i = 0; i < addresses.size(); ++i) addresses[i] = table_.row(Index(nodes[i]));
  return addresses;
}

}  // namespace mqgnn
