#include "trainer/embed/slots.h"

#include <map>
#include <numeric>

#include "common/base/checksum.h"
#include "common/base/chunks.h"
#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "common/graph/slot_text.h"

namespace mqgnn {
namespace {

// One node's, as hashes of the slot and of the value, in order.
using SlotValues = std::vector<std::pair<uint64_t, uint64_t>>;
using SlotVisitor = std::function<void(Ordinal, int heat, const SlotValues&)>;
using WantedSlots = std::map<std::string, bool, std::less<>>;  // Whether each was seen.

constexpr int kHeats = 33;  // The bits of a degree; 0 for the most.
constexpr int64_t kEmptyListWords = 2;

void ParseSlots(std::string_view text, WantedSlots& wanted, SlotValues& values) {
  values.clear();
  ForEachSlotValue(text, [&](std::string_view slot, std::string_view value) {
    const auto found = wanted.find(slot);
    if (found != wanted.end()) found->second = true;
    if (found == wanted.end() && !wanted.empty()) return;
    const uint64_t name = WideHash(slot)[0];
    values.emplace_back(name, MixBits(name) ^ WideHash(value)[0]);
  });
  std::ranges::sort(values);
}

// Visits the nodes that have any.
void ScanSlots(const DistGraph& graph, WantedSlots& wanted, const SlotVisitor& visit) {
  constexpr int64_t kAtOnce = int64_t{1} << 16;
  const GraphInfo& info = graph.info();
  SlotValues values;
  for (int type = 0; type < CountNodeTypes(info); ++type) {
    const Column* column = info.FindColumn(ColumnNameOf(info, type, kSlotColumn));
    for (int part = 0; column != nullptr && part < info.num_parts(); ++part) {
      const Range slots = info.SlotsOfType(part, column->node_type);
      const int64_t start = graph.ranges().range(part).begin;
      for (const Range ids : Chunks({start + slots.begin, start + slots.end}, kAtOnce)) {
        const Array<NodeId> nodes = NodesIn(ids);
        const Neighbors sizes = graph.Sample(nodes, {.fanout = 0});
        const Rows texts = graph.Read(nodes, column->name);
        for (int64_t i = 0; i < nodes.size(); ++i) {
          ParseSlots({texts.As<char>().data() + texts.offsets[i],
                      static_cast<size_t>(texts.offsets[i + 1] - texts.offsets[i])},
                     wanted, values);
          if (!values.empty()) visit(sizes.ordinals[i], std::countl_zero(sizes.degrees[i]), values);
        }
      }
    }
  }
}

int64_t CountSlots(const SlotValues& values) {
  int64_t count = 0;
  for (size_t i = 0; i < values.size(); ++i)
    count += i == 0 || values[i].first != values[i - 1].first ? 1 : 0;
  return count;
}

void MakeDistinct(std::vector<uint64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace

Slots::Slots(const DistGraph& graph, const std::string& wanted, Device& device, int64_t memory)
    : nodes_(graph.info().nodes()) {
  if (wanted == "none") return;
  WantedSlots names;
  for (const std::string& name : SplitText(wanted == "all" ? "" : wanted, ',')) names[name] = false;
  std::array<int64_t, kHeats + 1> next = {kEmptyListWords};
  size_t distinct = 1 << 16;
  ScanSlots(graph, names, [&](Ordinal, int heat, const SlotValues& values) {
    most_slots_ = std::max(most_slots_, CountSlots(values));
    next[heat + 1] += 2 + CountSlots(values) + std::ssize(values);
    for (const auto& [slot, value] : values) values_.push_back(value);
    if (values_.size() < 2 * distinct) return;
    MakeDistinct(values_);
    distinct = std::max(distinct, values_.size());
  });
  for (const auto& [name, seen] : names) {
    if (!seen) throw InputError("no node of the dataset has the slot \"{}\"", name);
  }
  if (values_.empty()) return;
  MakeDistinct(values_);
  values_.shrink_to_fit();
  Narrow<uint32_t>(values_.size(), "the number of distinct slot values");
  std::partial_sum(next.begin(), next.end(), next.begin());
  if (const int64_t needed = 8 * (nodes_ + std::ssize(values_)) + 4 * next.back();
      needed > memory) {
    throw InputError(
        "the slots need {} bytes on each rank, and {} are available; raise --memory, or name fewer "
        "with --slots",
        FormatCount(needed), FormatCount(memory));
  }
  starts_ = device.AllocatePinned<int64_t>(nodes_);
  words_ = device.AllocatePinned<uint32_t>(next.back());
  std::ranges::fill(starts_, 0);
  words_[0] = words_[1] = 0;
  ScanSlots(graph, names, [&](Ordinal node, int heat, const SlotValues& values) {
    int64_t& at = next[heat];
    starts_[Index(node)] = at;
    words_[at++] = values.size();
    words_[at++] = CountSlots(values);
    for (size_t i = 0, count = 0; i < values.size(); ++i) {
      if (i == 0 || values[i].first != values[i - 1].first) words_[count = at++] = 0;
      ++words_[count];
      words_[at++] = std::ranges::lower_bound(values_, values[i].second) - values_.begin();
    }
  });
}

int64_t Slots::CopyTo(Stream& stream, int64_t budget) {
  if (values_.empty()) return 0;
  if (2 * starts_.bytes() <= budget) near_starts_ = Upload<int64_t>(stream, starts_);
  int64_t words = 0;  // Whole lists only.
  while (words < words_.size()) {
    const int64_t end = words + 2 + words_[words] + words_[words + 1];
    if (near_starts_.bytes() + 4 * end > budget) break;
    words = end;
  }
  if (words > 0) near_words_ = Upload<uint32_t>(stream, words_.span().first(words));
  return near_starts_.bytes() + near_words_.bytes();
}

SlotLists Slots::On(const Stream& stream) const {
  const bool near = stream.on_gpu();
  return {.starts = near && !near_starts_.empty() ? near_starts_.data() : starts_.data(),
          .words = words_.data(),
          .near = near_words_.data(),
          .near_words = near ? near_words_.size() : 0,
          .most_slots = most_slots_,
          .first_key = static_cast<Key>(nodes_)};
}

}  // namespace mqgnn
