#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "partition/input_graph.h"

// For tables over the nodes that are read in the order of the edges. On a large graph, each such
// read would otherwise miss both the cache and the TLB.
namespace mqgnn {

// Zeros, on huge pages where the system grants them.
template <class T>
std::vector<T> LargeTable(int64_t size) {
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  std::vector<T> table;
  table.reserve(size);
  auto* const first = reinterpret_cast<std::byte*>(table.data());
  const size_t skipped = -reinterpret_cast<uintptr_t>(first) % kHugePage;
  if (const size_t bytes = size * sizeof(T); bytes >= skipped + kHugePage) {
    madvise(first + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  table.resize(size);
  return table;
}

// Calls `visit(i)` for each of `nodes`, having asked for the memory at `address(node)` well before.
template <class Address, class Visit>
void VisitAhead(std::span<const Vertex> nodes, Address address, Visit visit) {
  constexpr size_t kAhead = 48;
  for (size_t i = 0; i < nodes.size(); ++i) {
    __builtin_prefetch(address(nodes[std::min(i + kAhead, nodes.size() - 1)]));
    visit(i);
  }
}

}  // namespace mqgnn
