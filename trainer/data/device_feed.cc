#include "trainer/data/device_feed.h"

#include <bit>

#include "common/base/chunks.h"
#include "common/graph/node_index.h"

namespace mqgnn {
namespace {

// The distinct rows of one type that are not on the device yet.
class MissingRows {
 public:
  explicit MissingRows(const InputRows& given) : row_of_(given.addresses.size()) {
    // A null address stands for a row that nothing reads.
    const auto missing = [&](int64_t i) {
      return given.addresses[i] != nullptr && (i >= given.held.size() || given.held[i] == nullptr);
    };
    int64_t count = 0;
    for (int64_t i = 0; i < row_of_.size(); ++i) count += missing(i) ? 1 : 0;
    // Rows are told apart by address, since a server's sum belongs to no node.
    NodeIndex index(count);
    for (int64_t i = 0; i < row_of_.size(); ++i)
      row_of_[i] = missing(i) ? index.Insert(std::bit_cast<NodeId>(given.addresses[i])) : kInPlace;
    rows_ = index.TakeNodes();
    halves_ = std::ranges::count_if(given.held, [](const float* row) {
      return (std::bit_cast<uint64_t>(row) & kRowOfFloat16) != 0;
    });
  }

  int64_t size() const { return rows_.size(); }
  int64_t halves() const { return halves_; }  // Of the others, with repeats.

  void Send(BatchBuffer& buffer, InputRows& given) const {
    constexpr int64_t kAhead = 8;
    if (given.addresses.empty()) return;
    const int64_t width = given.width;
    const std::span<float> staged = buffer.TakePinned<float>(size() * width);
    for (int64_t i = 0; i < size(); ++i) {
      if (i + kAhead < size()) __builtin_prefetch(std::bit_cast<const float*>(rows_[i + kAhead]));
      std::copy_n(std::bit_cast<const float*>(rows_[i]), width, &staged[i * width]);
    }
    float* rows = buffer.Take<float>(size() * width).data();
    buffer.queue().Copy<float>(staged, rows);
    for (int64_t i = 0; i < row_of_.size(); ++i) {
      if (row_of_[i] != kInPlace) given.addresses[i] = rows + Index(row_of_[i]) * width;
    }
    given.addresses = buffer.Send<const float*>(given.addresses);
    if (halves_ > 0) BringRows(buffer, given.addresses, width);
  }

 private:
  static constexpr Row kInPlace{-1};

  Array<Row> row_of_;
  Array<NodeId> rows_;  // Their addresses, as numbers.
  int64_t halves_ = 0;
};

}  // namespace

void DeviceGraph::CacheAll(const DistGraph& graph) {
  if (graph.WidestFeatures() == 0) return;
  const Range all{0, graph.info().nodes()};
  cache = graph.info().feature_width() > 0
              ? DeviceCache(computing, graph)
              : DeviceCache(computing, graph, NodesIn(graph.WithFeatures({&all, 1})));
  cache.IndexAll(computing, graph);
  caches_all = true;
}

int64_t DeviceGraph::BytesOfAll(const DistGraph& graph) {
  const Range all{0, graph.info().nodes()};
  int64_t bytes = graph.info().feature_width() > 0 ? 0 : 8 * all.size();
  for (const Range ids : graph.WithFeatures({&all, 1}))
    bytes += ids.size() * DeviceCache::RowBytes(graph, graph.FeatureWidth(NodeId{ids.begin}));
  return bytes;
}

void DeviceFeed::Ship(Shipment& shipment, int64_t depth, Inputs& inputs, Traffic& traffic,
                      const std::function<void(BatchBuffer&)>& send_rest) {
  std::vector<MissingRows> missing;
  shipment.size.features = inputs.brought_bytes.value_or(0);
  for (InputRows& rows : inputs.brought_bytes ? std::span<InputRows>() : inputs.types) {
    const MissingRows& own = missing.emplace_back(rows);
    shipment.size.features += (own.size() + std::min(own.halves(), cache.size())) * rows.width * 4;
    traffic.bus_bytes += own.size() * rows.width * 4;
    traffic.device_hits += rows.held.size() - std::ranges::count(rows.held, nullptr);
    rows.held = {};
  }
  shipment.size.RequireOnDevice(depth, memory);
  if (shipment.buffer == nullptr) shipment.buffer = &buffers.Acquire();
  for (size_t type = 0; type < missing.size(); ++type)
    missing[type].Send(*shipment.buffer, inputs.types[type]);
  inputs.received.clear();
  send_rest(*shipment.buffer);
  shipment.sent = shipment.buffer->queue().Record();
}

void SendRows(BatchBuffer& buffer, Inputs& inputs) {
  for (InputRows& rows : inputs.types) MissingRows(rows).Send(buffer, rows);
}

void DeviceFeed::BeginUse(const Shipment& shipment) const {
  if (shipment.buffer == nullptr) return;
  computing.WaitFor(shipment.sent);
}

void DeviceFeed::EndUse(const Shipment& shipment) {
  if (shipment.buffer != nullptr) buffers.Release(*shipment.buffer);
}

}  // namespace mqgnn
