#pragma once

#include <algorithm>
#include <ranges>
#include <span>

#include "common/base/array.h"
#include "common/base/ids.h"

namespace mqgnn {

// `all`, cut into consecutive ranges of `size`, or of 1 if that is less. The last may be shorter.
inline auto Chunks(Range all, int64_t size) {
  size = std::max<int64_t>(size, 1);
  const auto chunk = [=](int64_t i) {
    const int64_t begin = all.begin + i * size;
    return Range{begin, begin + std::min(size, all.end - begin)};
  };
  return std::views::iota(int64_t{0}, CeilDiv(all.size(), size)) | std::views::transform(chunk);
}
inline auto Chunks(int64_t count, int64_t size) { return Chunks(Range{0, count}, size); }

auto Within(auto&& values, Range some) {
  return std::span(values).subspan(some.begin, some.size());
}

// The nodes with these internal ids, in turn.
inline Array<NodeId> NodesIn(std::span<const Range> all) {
  int64_t count = 0;
  for (const Range ids : all) count += ids.size();
  Array<NodeId> nodes(count);
  for (NodeId* next = nodes.data(); const Range ids : all) {
    for (int64_t id = ids.begin; id < ids.end; ++id) *next++ = NodeId{id};
  }
  return nodes;
}
inline Array<NodeId> NodesIn(Range ids) { return NodesIn(std::span(&ids, 1)); }

}  // namespace mqgnn
