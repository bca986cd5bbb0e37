#include "trainer/pipeline/model_input.h"

#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"

namespace mqgnn {

std::vector<TypedRows> ReadTypedRows(const DistGraph& graph, std::span<const NodeInput> types,
                                     std::span<const NodeId> nodes, int64_t& remote_bytes) {
  const Rows read = graph.Read(nodes, kOrdinalColumn);
  const std::span<const Ordinal> ordinals = read.As<Ordinal>();
  remote_bytes += read.remote_bytes;
  std::vector<TypedRows> all(types.size());
  Range range;
  for (int type = 0; type < std::ssize(types); ++type) {
    range = {range.end, range.end + types[type].nodes};
    std::vector<int64_t> positions;
    std::vector<int64_t> numbers;
    std::vector<NodeId> members;
    for (int64_t i = 0; i < std::ssize(nodes); ++i) {
      if (!Contains(range, ordinals[i])) continue;
      positions.push_back(i);
      numbers.push_back(Index(ordinals[i]) - range.begin);
      members.push_back(nodes[i]);
    }
    all[type].positions = Array<int64_t>::CopyOf(positions);
    if (types[type].features == 0) {
      all[type].numbers = Array<int64_t>::CopyOf(numbers);
      continue;
    }
    const std::string column = ColumnNameOf(graph.info(), type, kFeatureColumn);
    Rows rows = graph.Read(members, column);
    remote_bytes += rows.remote_bytes;
    if (graph.info().GetColumn(column).dtype == kFloat16Type) rows = Widen(rows);
    all[type].features = {rows.data.owner(),
                          {reinterpret_cast<float*>(rows.data.data()), rows.As<float>().size()}};
  }
  return all;
}

void PackFeatures(std::span<const float> scaling, FeatureRows& rows) {
  std::vector<float> scaled(scaling.size() / 2);
  const int64_t width = PackedWidth(std::ssize(scaled));
  Array<uint32_t> packed(rows.addresses.size() * width);
  for (uint32_t* next = packed.data(); const float*& address : rows.addresses) {
    for (size_t i = 0; i < scaled.size(); ++i)
      scaled[i] = (address[i] - scaling[2 * i]) / scaling[2 * i + 1];
    PackRow(scaled, next);
    address = reinterpret_cast<const float*>(std::exchange(next, next + width));
  }
  rows.received.clear();
  rows.received.push_back({.data = packed.ShareBytes()});
}

}  // namespace mqgnn
