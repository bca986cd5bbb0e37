#include "partition/edge_order.h"

#include <algorithm>
#include <tuple>

namespace mqgnn {
namespace {

template <class Project>
void SortBy(std::span<EdgeOrder::Key> keys, Project project) {
  if (!std::ranges::is_sorted(keys, {}, project)) std::ranges::sort(keys, {}, project);
}

}  // namespace

EdgeOrder::EdgeOrder(std::span<const EdgeSet> sets, const EdgeRow& row)
    : row_bytes_(row.bytes()),
      time_(row[kTimeColumn]),
      row_(row[kRowColumn]),
      reversed_(row[kReversedColumn]) {
  for (const EdgeSet& set : sets) {
    for (const size_t type : {set.type, set.reverse_type.value_or(set.type)}) {
      rules_.resize(std::max(rules_.size(), type + 1));
      if (!set.implied) rules_[type] = {!set.parallel, set.reverse_type && !set.events};
      if (set.implied && !set.events) rules_[type].yields = true;
    }
  }
}

// Leaves out repeats that are merged into the earliest, and added edges that the input has itself.
int64_t EdgeOrder::Thin(std::vector<Key>& keys) const {
  const auto rest = std::ranges::partition(keys, [&](const Key& key) {
    return !rules_[key.entry.type].merges && !rules_[key.entry.type].yields;
  });
  SortBy(rest, [](const Key& key) {
    return std::tuple(key.entry.type, key.entry.source, key.added, key.time, key.row,
                      key.entry.place);
  });
  int64_t repeats = 0;
  auto end = rest.begin();
  for (const Key& key : rest) {
    if (end != rest.begin() && end[-1].entry.type == key.entry.type &&
        end[-1].entry.source == key.entry.source) {
      const Rule rule = rules_[key.entry.type];
      const bool dropped = end[-1].added == key.added ? rule.merges : rule.yields;
      repeats += dropped && !key.added ? 1 : 0;
      if (dropped) continue;
    }
    *end++ = key;
  }
  keys.erase(end, keys.end());
  return repeats;
}

EdgeOrder::Result EdgeOrder::Sort(std::span<ParallelEntry> list, int64_t given,
                                  const std::byte* rows, uint32_t* by_source,
                                  std::vector<Key>& keys) const {
  keys.clear();
  keys.reserve(list.size());
  for (const ParallelEntry& entry : list) {
    const std::byte* row = rows + entry.place * row_bytes_;
    keys.push_back({entry, time_.Get<double>(row), row_.Get<int64_t>(row),
                    reversed_.Get<uint8_t>(row) != 0, std::ssize(keys) >= given});
  }
  const int64_t repeats = Thin(keys);
  if (timed()) {
    SortBy(keys, [](const Key& key) {
      return std::tuple(key.entry.type, key.reversed, key.time, key.row, key.entry.place);
    });
  } else {
    SortBy(keys, [](const Key& key) {
      return std::tuple(key.entry.type, key.entry.source, key.row, key.entry.place);
    });
  }
  for (uint32_t position = 0; Key& key : keys) {
    list[position] = key.entry;
    key.entry.place = position++;
  }
  if (timed()) {
    SortBy(keys, [](const Key& key) {
      return std::tuple(key.entry.type, key.reversed, key.entry.source, key.entry.place);
    });
    for (const Key& key : keys) *by_source++ = key.entry.place;
  }
  return {std::ssize(keys), repeats};
}

}  // namespace mqgnn
