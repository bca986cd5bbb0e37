#pragma once

#include <span>
#include <string>

#include "common/tables/workspace.h"
#include "partition/adjacency.h"

namespace mqgnn {

enum class Loops : uint8_t { kDrop, kKeep };

// The weight of an edge that is repeated. For the last two, so is one whose reverse is added.
enum class Repeats : uint8_t { kOwn, kMax, kSum };

struct SortOptions {
  int64_t nodes = 0;
  int64_t nodes_held = 0;  // How many the caller has in memory, if that is more.
  Loops loops = Loops::kDrop;
  Repeats repeats = Repeats::kMax;
  std::string activity = "sorting edges";
  std::span<const Column> columns;  // Of the edges.
};

struct SortedEdges {
  Adjacency adjacency;
  int64_t repeats = 0;  // Edges that the input had already listed in the same direction, if merged.
  int64_t loops = 0;
  std::optional<Edge> disputed;  // Under Repeats::kOwn, the first repeat with another weight.
};

// Groups edges by target in bounded memory: it spills them by ranges of targets, and sorts a range
// at a time. The result does not depend on the memory or the threads.
SortedEdges SortEdges(std::span<const EdgeSet> sets, const SortOptions& options,
                      const Workspace& workspace);

// The most that SortEdges has on disk at once.
int64_t SpillBytes(std::span<const EdgeSet> sets, std::span<const Column> columns);

}  // namespace mqgnn
