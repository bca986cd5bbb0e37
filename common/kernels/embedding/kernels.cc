#include "common/kernels/embedding/kernels.h"

#include "common/base/parallel.h"

namespace mqgnn {

void RunItems(const ItemKernel& kernel, int64_t count) {
  constexpr int64_t kItemsAtOnce = 4096;
  std::visit(
      [&](const auto& given) {
        ParallelFor(count, kItemsAtOnce, [&](Range items) {
          const auto own = given;  // Which no store can alias.
          for (int64_t i = items.begin; i < items.end; ++i) own(i);
        });
      },
      kernel);
}

int64_t InsertKeys(const KeyTable& table, int64_t held, std::span<const Key> keys, Row* rows) {
  constexpr size_t kAhead = 16;
  auto next = static_cast<unsigned>(held);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + kAhead < keys.size()) __builtin_prefetch(&table.slots[table.Home(keys[i + kAhead])]);
    KeyTable::Slot& slot = table.SlotOf(keys[i]);
    if (slot.key != keys[i]) {
      table.keys[next] = keys[i];
      slot = {keys[i], next++};
    }
    rows[i] = static_cast<Row>(slot.row);
  }
  return next - held;
}

}  // namespace mqgnn
