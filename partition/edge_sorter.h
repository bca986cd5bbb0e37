#pragma once

#include <span>
#include <string>

#include "partition/adjacency.h"
#include "partition/workspace.h"

namespace mqgnn {

enum class Loops : uint8_t { kDrop, kKeep };

struct SortOptions {
  int64_t nodes = 0;
  int64_t nodes_held = 0;  // How many the caller has in memory, if that is more.
  Loops loops = Loops::kDrop;
  bool sum_weights = false;  // Of repeated edges; or else the largest is kept.
  std::string activity = "sorting edges";
};

struct SortedEdges {
  Adjacency adjacency;
  int64_t repeats = 0;  // Edges that the input had already listed in the same direction.
  int64_t loops = 0;
};

// Groups edges by target in bounded memory: it spills them by ranges of targets, and sorts a range
// at a time. The result does not depend on the memory or the threads.
SortedEdges SortEdges(std::span<const EdgeSet> sets, const SortOptions& options,
                      const Workspace& workspace);

// The most that SortEdges has on disk at once.
int64_t SpillBytes(std::span<const EdgeSet> sets);

}  // namespace mqgnn
