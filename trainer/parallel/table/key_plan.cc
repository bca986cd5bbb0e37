#include "trainer/parallel/table/key_plan.h"

#include <ranges>

#include "common/comm/lists.h"

namespace mqgnn {
namespace {

template <class T>
Array<T> SwapRows(Executor& executor, Communicator& comm, const Array<T>& sent, int64_t width,
                  const std::vector<int64_t>& sent_starts,
                  const std::vector<int64_t>& received_starts) {
  Array<T> received = executor.Take<T>(received_starts.back() * width);
  comm.AllToAll(RowExchange(sent.data(), sent_starts, received.data(), received_starts, width,
                            OwnerOfBoth(sent, received)))
      .get();
  return received;
}

}  // namespace

KeyPlan::KeyPlan(Executor& executor, Communicator& comm, Communicator& lane,
                 const KeyRoutes& routes, Array<Key> keys)
    : owned_(std::move(keys)) {
  for (const auto& by_rank : routes.next) {
    const int64_t count = owned_.size();
    const Array<Row> by_owner = executor.Send<Row>(by_rank[comm.rank()]);
    Array<Row> next = executor.Take<Row>(count);
    executor.Each(count, NextRanks{owned_.data(), static_cast<uint64_t>(comm.size()),
                                   by_owner.data(), next.data()});
    const SparseMatrix sorted = executor.Transposed(executor.Selection(next, comm.size()));
    Stage stage{.order = executor.Take<Row>(count)};
    Array<Key> sent = executor.Take<Key>(count);
    executor.Each(count,
                  OrderKeys{sorted.entries.data(), owned_.data(), stage.order.data(), sent.data()});
    stage.sent_starts = Download<int64_t>(executor.stream(), sorted.offsets);
    stage.received_starts = SwapStarts(lane, stage.sent_starts);

    KeyIndex distinct(executor);
    stage.merged = distinct.Insert(
        executor, SwapRows(executor, comm, sent, 1, stage.sent_starts, stage.received_starts));
    stage.merging = executor.Transposed(executor.Selection(stage.merged, distinct.size()));
    owned_ = distinct.TakeKeys();
    stages_.push_back(std::move(stage));
  }
}

Array<float> KeyPlan::Pull(Executor& executor, Communicator& comm, Array<float> rows,
                           int64_t width) const {
  for (const Stage& stage : stages_ | std::views::reverse) {
    const Array<float> received = SwapRows(
        executor, comm,
        executor.Pick(stage.merged.size(), {rows.data(), width, stage.merged.data()}, width), width,
        stage.received_starts, stage.sent_starts);
    rows = executor.Take<float>(received.size());
    executor.EachRow(
        stage.order.size(),
        CopyRows{{received.data(), width}, {rows.data(), width, stage.order.data()}, width});
  }
  return rows;
}

Array<float> KeyPlan::Push(Executor& executor, Communicator& comm, Array<float> gradient,
                           int64_t width) const {
  for (const Stage& stage : stages_) {
    const Array<float> received = SwapRows(
        executor, comm,
        executor.Pick(stage.order.size(), {gradient.data(), width, stage.order.data()}, width),
        width, stage.sent_starts, stage.received_starts);
    gradient = executor.Multiply(stage.merging, received.data(), width);
  }
  return gradient;
}

void KeyPlan::CountSent(std::span<int64_t> by_rank) const {
  for (const Stage& stage : stages_) {
    for (size_t rank = 0; rank < by_rank.size(); ++rank)
      by_rank[rank] += stage.sent_starts[rank + 1] - stage.sent_starts[rank];
  }
}

int64_t KeyPlan::bytes() const {
  int64_t total = 0;
  for (const Stage& stage : stages_)
    total += stage.order.bytes() + stage.merged.bytes() + stage.merging.bytes();
  return total;
}

}  // namespace mqgnn
