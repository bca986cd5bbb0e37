#include "common/graph/merge_neighbors.h"

#include <algorithm>
#include <numeric>

namespace mqgnn {

Neighbors MergeNeighbors(std::span<const Neighbors> answers, std::span<const int64_t> positions,
                         const SampleOptions& options) {
  const int64_t count = std::ssize(positions);
  Neighbors out{.ordinals = Array<Ordinal>(count),
                .degrees = Array<uint32_t>(count),
                .offsets = Array<int64_t>(count + 1, 0)};
  if (options.weight_use == WeightUse::kSum) out.weighted_degrees = Array<float>(count);
  for (size_t next = 0; const Neighbors& answer : answers) {
    for (int64_t i = 0; i < answer.ordinals.size(); ++i) {
      const int64_t at = positions[next++];
      out.ordinals[at] = answer.ordinals[i];
      out.degrees[at] = answer.degrees[i];
      if (!out.weighted_degrees.empty()) out.weighted_degrees[at] = answer.weighted_degrees[i];
      out.offsets[at + 1] = answer.offsets[i + 1] - answer.offsets[i];
    }
    out.remote_bytes += answer.remote_bytes;
  }
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());

  const int64_t edges = out.offsets[count];
  const int64_t bytes = options.columns.bytes;
  out.sources = Array<NodeId>(edges);
  if (options.source_degrees) out.source_degrees = Array<uint32_t>(edges);
  if (!options.by_type.empty()) out.types = Array<uint16_t>(edges);
  if (options.placed) out.places = Array<uint32_t>(edges);
  if (!options.plain() && !options.placed) out.weights = Array<float>(edges);
  if (options.edge_weights) out.edge_weights = Array<float>(edges);
  if (bytes > 0) out.edge_data = Array<std::byte>(edges * bytes);
  for (size_t next = 0; const Neighbors& answer : answers) {
    for (int64_t i = 0; i < answer.ordinals.size(); ++i) {
      const int64_t from = answer.offsets[i];
      const int64_t size = answer.offsets[i + 1] - from;
      const int64_t to = out.offsets[positions[next++]];
      const auto copy = [&](const auto& source, auto& target, int64_t width = 1) {
        if (target.empty()) return;
        std::copy_n(source.data() + from * width, size * width, target.data() + to * width);
      };
      copy(answer.sources, out.sources);
      copy(answer.source_degrees, out.source_degrees);
      copy(answer.types, out.types);
      copy(answer.places, out.places);
      copy(answer.weights, out.weights);
      copy(answer.edge_weights, out.edge_weights);
      copy(answer.edge_data, out.edge_data, bytes);
    }
  }
  return out;
}

}  // namespace mqgnn
