#include "partition/dataset_writer.h"

#include <algorithm>

#include "common/base/npy.h"
#include "common/base/text.h"
#include "common/store/layout.h"
#include "common/store/manifest.h"

namespace mqgnn {
namespace {

constexpr Vertex kNoSlot = UINT32_MAX;

// Only if every id reads back as it was written: "007" and "+7" stay text.
bool IdsAreIntegers(const InputGraph& input) {
  return std::ranges::all_of(input.ids, [](const std::string& id) {
    const std::optional<int64_t> number = ParseInteger(id);
    return number && std::to_string(*number) == id;
  });
}

std::vector<Column> ColumnsOf(const InputGraph& input) {
  const bool text_ids = !IdsAreIntegers(input);
  std::vector<Column> columns = {
      {.name = std::string(kOrdinalColumn), .dtype = DType::Of<int64_t>()},
      {.name = std::string(kIdColumn),
       .dtype = text_ids ? DType::Of<uint8_t>() : DType::Of<int64_t>(),
       .ragged = text_ids}};
  if (input.feature_width > 0) {
    columns.push_back({.name = std::string(kFeatureColumn),
                       .dtype = DType::Of<float>(),
                       .width = input.feature_width,
                       .field_names = input.feature_names});
  }
  if (!input.label_names.empty()) {
    columns.push_back({.name = std::string(kLabelColumn),
                       .dtype = DType::Of<int32_t>(),
                       .categories = input.label_names});
  }
  return columns;
}

class DatasetWriter {
 public:
  DatasetWriter(const PartitionedGraph& graph, Path folder)
      : graph_(graph),
        input_(graph.input),
        folder_(std::move(folder)),
        info_{.directed = graph.directed, .method = graph.method, .columns = ColumnsOf(input_)},
        members_(graph.parts),
        items_(graph.parts),
        internal_(input_.nodes),
        slot_(input_.nodes, kNoSlot) {
    for (int64_t node = 0; node < input_.nodes; ++node) {
      members_[graph.assignment[node]].push_back(static_cast<Vertex>(node));
    }
    for (int64_t next = 0; const std::vector<Vertex>& members : members_) {
      for (const Vertex node : members) internal_[node] = NodeId{next++};
    }
    for (size_t split = 0; split < kSplits.size(); ++split) {
      for (int64_t index = 0; const Vertex node : input_.splits[split]) {
        items_[graph.assignment[node]][split].push_back(index++);
      }
    }
  }

  GraphInfo Write() {
    for (part_ = 0; part_ < graph_.parts; ++part_) {
      MakeFolders(PartFolder(folder_, part_));
      info_.parts.push_back({.nodes = std::ssize(members())});
      WriteEdges();
      WriteIds();
      WriteColumns();
      WriteSplits();
    }
    info_.fingerprint = Fingerprint(info_);
    FileWriter manifest(folder_ / kManifestFile);
    manifest.Write(EncodeManifest(info_));
    manifest.Sync();
    return info_;
  }

 private:
  const std::vector<Vertex>& members() const { return members_[part_]; }

  template <class T, class Fill>
  void WriteArray(std::string_view name, const std::vector<int64_t>& shape, Fill fill) {
    NpyWriter writer(PartFolder(folder_, part_) / name, DType::Of<T>(), shape);
    fill(writer);
    info_.parts.back().checksums[std::string(name)] = writer.Finish();
  }

  // Writes `value(key)` for each key.
  template <class Key, class Value>
  void WriteEach(std::string_view name, const std::vector<Key>& keys, Value value) {
    std::vector<decltype(value(keys[0]))> values(keys.size());
    std::ranges::transform(keys, values.begin(), value);
    WriteArray<decltype(value(keys[0]))>(name, {std::ssize(keys)},
                                         [&](NpyWriter& writer) { writer.Append(values); });
  }

  // Writes where each member's `length(node)` entries start, and returns their total.
  template <class Length>
  int64_t WriteOffsets(std::string_view name, Length length) {
    std::vector<int64_t> offsets = {0};
    for (const Vertex node : members()) offsets.push_back(offsets.back() + length(node));
    WriteEach(name, offsets, [](int64_t offset) { return offset; });
    return offsets.back();
  }

  template <class Slot>
  void WriteSlots() {
    WriteArray<Slot>(kSlotsFile, {info_.parts.back().edges}, [&](NpyWriter& writer) {
      std::vector<Slot> slots;
      for (const Vertex node : members()) {
        slots.clear();
        for (const Vertex source : graph_.edges.of(node)) {
          slots.push_back(static_cast<Slot>(slot_[source]));
        }
        writer.Append(slots);
      }
    });
  }

  void WriteEdges() {
    const Adjacency& edges = graph_.edges;
    PartInfo& counts = info_.parts.back();
    counts.edges = WriteOffsets(kOffsetsFile, [&](Vertex node) { return edges.degree(node); });
    Vertex slots = 0;
    for (const Vertex node : members()) slot_[node] = slots++;
    std::vector<Vertex> halo;
    for (const Vertex node : members()) {
      for (const Vertex source : edges.of(node)) {
        if (slot_[source] == kNoSlot) {
          slot_[source] = slots++;
          halo.push_back(source);
        }
        counts.cut_edges += slot_[source] >= counts.nodes ? 1 : 0;
      }
    }
    if (slots <= UINT16_MAX) {
      WriteSlots<uint16_t>();
    } else {
      WriteSlots<uint32_t>();
    }
    WriteEach(kHaloNodesFile, halo, [&](Vertex node) { return internal_[node]; });
    WriteEach(kHaloOrdinalsFile, halo, [](Vertex node) { return Ordinal{node}; });
    WriteEach(kHaloDegreesFile, halo,
              [&](Vertex node) { return static_cast<uint32_t>(edges.degree(node)); });
    for (const Vertex node : members()) slot_[node] = kNoSlot;
    for (const Vertex node : halo) slot_[node] = kNoSlot;
  }

  void WriteIds() {
    WriteEach(ColumnFile(kOrdinalColumn), members(), [](Vertex node) { return Ordinal{node}; });
    if (!info_.GetColumn(kIdColumn).ragged) {
      WriteEach(ColumnFile(kIdColumn), members(),
                [&](Vertex node) { return ParseInteger(input_.UserId(node)).value(); });
      return;
    }
    const int64_t bytes = WriteOffsets(ColumnOffsetsFile(kIdColumn),
                                       [&](Vertex node) { return std::ssize(input_.ids[node]); });
    WriteArray<uint8_t>(ColumnFile(kIdColumn), {bytes}, [&](NpyWriter& writer) {
      for (const Vertex node : members()) writer.Append(input_.ids[node]);
    });
  }

  void WriteColumns() {
    if (info_.classes() > 0) {
      WriteEach(ColumnFile(kLabelColumn), members(),
                [&](Vertex node) { return input_.labels[node]; });
    }
    if (input_.feature_width == 0) return;
    WriteArray<float>(ColumnFile(kFeatureColumn), {std::ssize(members()), input_.feature_width},
                      [&](NpyWriter& writer) {
                        std::vector<float> row(input_.feature_width);
                        for (const Vertex node : members()) {
                          input_.read_features(node, row);
                          writer.Append(row);
                        }
                      });
  }

  void WriteSplits() {
    for (const Split split : kSplits) {
      const std::vector<int64_t>& indices = items_[part_][Index(split)];
      info_.parts.back().items[Index(split)] = std::ssize(indices);
      WriteEach(SplitNodesFile(split), indices,
                [&](int64_t index) { return internal_[input_.splits[Index(split)][index]]; });
      WriteEach(SplitIndicesFile(split), indices, [](int64_t index) { return index; });
    }
  }

  const PartitionedGraph& graph_;
  const InputGraph& input_;
  Path folder_;
  GraphInfo info_;
  std::vector<std::vector<Vertex>> members_;                // By part.
  std::vector<std::array<std::vector<int64_t>, 3>> items_;  // By part: indices into each split.
  std::vector<NodeId> internal_;
  std::vector<Vertex> slot_;  // In the part being written.
  int part_ = 0;
};

}  // namespace

GraphInfo WriteDataset(const PartitionedGraph& graph, const Path& folder) {
  return DatasetWriter(graph, folder).Write();
}

}  // namespace mqgnn
