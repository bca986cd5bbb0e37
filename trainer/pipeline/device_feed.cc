#include "trainer/pipeline/device_feed.h"

#include <bit>

#include "common/graph/node_index.h"

namespace mqgnn {
namespace {

void Send(DeviceSlot& slot, std::initializer_list<SparseMatrix*> matrices) {
  for (SparseMatrix* matrix : matrices) {
    if (matrix->offsets.empty()) continue;
    matrix->offsets = slot.Send<int64_t>(matrix->offsets);
    matrix->entries = slot.Send<SparseMatrix::Entry>(matrix->entries);
  }
}

}  // namespace

void DeviceFeed::BeginUse(const Batch& batch) const {
  if (batch.slot == nullptr) return;
  computing.WaitFor(batch.sent);
}

void DeviceFeed::EndUse(const Batch& batch) {
  if (batch.slot != nullptr) slots.Release(*batch.slot);
}

std::vector<Aggregation> PlanAggregations(Gpu& gpu, std::span<const Block> blocks,
                                          std::span<const LayerShape> shapes) {
  std::vector<Aggregation> plans(blocks.size());
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    Aggregation& plan = plans[layer];
    plan.order = PlannedOrder(blocks, shapes, layer);
    plan.forward = AggregationMatrix(gpu, blocks[layer], shapes[layer].rule, plan.order);
    if (layer > 0) plan.backward = Transpose(gpu, plan.forward);
  }
  return plans;
}

void SendStructure(Batch& batch) {
  DeviceSlot& slot = *batch.slot;
  for (Block& block : batch.blocks) block.ordinals = slot.Send<Ordinal>(block.ordinals);
  for (Aggregation& plan : batch.aggregations) Send(slot, {&plan.forward, &plan.backward});
  Send(slot, {&batch.gather});
  for (TypedRows& rows : batch.typed) {
    rows = {slot.Send<int64_t>(rows.positions), slot.Send<int64_t>(rows.numbers),
            slot.Send<float>(rows.features)};
  }
}

void SendExamples(Batch& batch) {
  batch.labels = batch.slot->Send<int64_t>(batch.labels);
  batch.targets = batch.slot->Send<float>(batch.targets);
  Send(*batch.slot, {&batch.readout.forward, &batch.readout.backward});
}

MissingRows::MissingRows(std::span<const float* const> addresses,
                         std::span<const float* const> held)
    : addresses_(addresses), row_of_(std::ssize(addresses)) {
  const auto missing = [&](size_t i) {
    return addresses[i] != nullptr && (i >= held.size() || held[i] == nullptr);
  };
  int64_t count = 0;
  for (size_t i = 0; i < addresses.size(); ++i) count += missing(i) ? 1 : 0;
  // Rows are told apart by address, since a server's sum belongs to no node.
  NodeIndex index(count);
  for (int64_t i = 0; i < row_of_.size(); ++i) {
    row_of_[i] = missing(i) ? index.Insert(std::bit_cast<NodeId>(addresses[i])) : kInPlace;
  }
  rows_ = index.TakeNodes();
}

Array<const float*> MissingRows::Send(DeviceSlot& slot, int64_t width) const {
  constexpr int64_t kAhead = 8;
  const std::span<float> staged = slot.TakePinned<float>(size() * width);
  for (int64_t i = 0; i < size(); ++i) {
    if (i + kAhead < size()) __builtin_prefetch(std::bit_cast<const float*>(rows_[i + kAhead]));
    std::copy_n(std::bit_cast<const float*>(rows_[i]), width, &staged[i * width]);
  }
  float* rows = slot.gpu().Take<float>(size() * width).data();
  slot.stream().Copy<float>(staged, rows);

  Array<const float*> addresses(row_of_.size());
  for (int64_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = row_of_[i] == kInPlace ? addresses_[i] : rows + Index(row_of_[i]) * width;
  }
  return slot.Send<const float*>(addresses);
}

}  // namespace mqgnn
