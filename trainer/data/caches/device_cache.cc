#include "trainer/data/caches/device_cache.h"

#include "common/base/chunks.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesAtOnce = int64_t{16} << 20;
constexpr int64_t kFloatsPerId = sizeof(NodeId) / sizeof(float);

// Copies the rows of some nodes to consecutive rows of the device.
void UploadRows(Stream& stream, const DistGraph& graph, std::span<const NodeId> nodes, float* to) {
  if (nodes.empty()) return;
  const int64_t width = graph.WidestFeatures();
  const int64_t at_once = std::min(std::ssize(nodes), CeilDiv(kBytesAtOnce, 4 * width));
  Array<float> staged = stream.device().AllocatePinned<float>(at_once * width);
  for (const Range some : Chunks(std::ssize(nodes), at_once)) {
    const int64_t values = graph.CountFeatureValues(Within(nodes, some));
    graph.CopyFeatures(Within(nodes, some), staged.data());
    stream.Copy<float>(staged.span().first(values), std::exchange(to, to + values));
    stream.Finish();
  }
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

DeviceCache::DeviceCache(Stream& stream, const DistGraph& graph)
    : own_(stream.device().Allocate<float>(graph.info().nodes() * graph.info().feature_width())),
      table_{.data = own_.data(), .width = graph.info().feature_width()},
      nodes_(graph.info().nodes()) {
  UploadRows(stream, graph, NodesIn(Range{0, nodes_}), own_.data());
}

DeviceCache::DeviceCache(Stream& stream, const DistGraph& graph, std::span<const NodeId> nodes)
    : own_(stream.device().Allocate<float>(graph.CountFeatureValues(nodes))) {
  UploadRows(stream, graph, nodes, own_.data());
  const FeatureCache::Shard shard{nodes, own_.data()};
  index_ = FeatureCache(std::span(&shard, 1), std::bind_front(&DistGraph::FeatureWidth, &graph));
}

// A shard holds its rows, and then their nodes.
DeviceCache::DeviceCache(Communicator& comm, Stream& stream, const DistGraph& graph,
                         std::span<const NodeId> own, const std::vector<int>& sharers) {
  const int64_t values = graph.CountFeatureValues(own);
  const int64_t count = std::ssize(own);
  own_ = stream.device().Allocate<float>(values + count * kFloatsPerId);
  UploadRows(stream, graph, own, own_.data());
  Offer offer;
  if (sharers.size() > 1) {
    stream.CopyBytes(own.data(), own_.data() + values, own.size_bytes());
    stream.Finish();
    offer = OfferOf(stream.device(), own_.data(), count, values);
    kept_ = new Array<float>(own_.owner(), own_.span());
  }
  const std::vector<Offer> offers = GatherValues(comm, offer);
  std::vector<std::vector<NodeId>> nodes;
  std::vector<FeatureCache::Shard> shards = {{own, own_.data()}};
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
    shards.push_back({ids, rows});
  }
  stream.Finish();
  index_ = FeatureCache(shards, std::bind_front(&DistGraph::FeatureWidth, &graph));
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
  if (!mapped_.empty()) index_ = {};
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
