#include "partition/dataset_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/base/error.h"
#include "common/base/npy.h"
#include "common/base/parallel.h"
#include "common/base/progress.h"
#include "common/store/layout.h"
#include "common/store/manifest.h"
#include "partition/content_digest.h"
#include "partition/large_table.h"
#include "partition/slot_table.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesPerOpenPart = int64_t{6} << 20;  // The buffers of up to three files.
constexpr int64_t kMostOpenParts = 128;

DegreeSummary SummarizeDegrees(const Adjacency& edges) {
  std::vector<uint32_t> degrees(edges.nodes());
  for (int64_t node = 0; node < edges.nodes(); ++node) {
    degrees[node] = Narrow<uint32_t>(edges.degree(node), "a node's degree");
  }
  const auto percentile = [&](int64_t percent) {
    const auto at =
        degrees.begin() + std::max<int64_t>(CeilDiv(edges.nodes() * percent, 100) - 1, 0);
    std::ranges::nth_element(degrees, at);
    return int64_t{*at};
  };
  return {percentile(0), percentile(50), percentile(99), percentile(100),
          std::ranges::count(degrees, 0)};
}

// Of the edges that are stored, so without those that were merged or dropped.
void CountCategories(std::span<const std::byte> rows, Column& column) {
  for (size_t at = 0; at < rows.size() && !column.counts.empty(); at += column.dtype.size) {
    auto index = std::to_integer<uint32_t>(rows[at]);
    if (column.dtype.size == sizeof(index)) std::memcpy(&index, &rows[at], sizeof(index));
    if (column.dtype == DType::Of<uint8_t>()) index = index == 1 ? at % column.width : UINT32_MAX;
    if (index < column.counts.size()) ++column.counts[index];
  }
}

// An array of a part, which enters the manifest when it is finished.
class alignas(64) PartArray {
 public:
  PartArray(const Path& folder, PartInfo& part, std::string_view name, DType dtype,
            const std::vector<int64_t>& shape)
      : writer_(folder / name, dtype, shape), part_(part), name_(name) {}

  template <class Values>
  void Append(const Values& values) {
    writer_.Append(values);
  }

  void Finish() {
    part_.checksums[name_] = writer_.Finish();
    part_.bytes += writer_.bytes();
  }

 private:
  NpyWriter writer_;
  PartInfo& part_;
  std::string name_;
};

// The lists of some of a block's nodes, end to end.
struct PartEdges {
  void Add(const ListBlock& block, int64_t node) {
    const auto add = [&]<class T>(const std::vector<T>& from, std::vector<T>& to) {
      if (from.empty()) return;
      const std::span<const T> list = block.of(node, from);
      to.insert(to.end(), list.begin(), list.end());
    };
    add(block.neighbors, sources);
    add(block.types, types);
    add(block.weights, weights);
  }

  std::vector<Vertex> sources;
  std::vector<uint16_t> types;
  std::vector<float> weights;
};

class DatasetWriter {
 public:
  DatasetWriter(const PartitionedGraph& graph, Path folder)
      : graph_(graph),
        input_(graph.input),
        folder_(std::move(folder)),
        info_(input_.info),
        digest_(input_, graph.edges) {
    info_.method = graph.method;
    info_.weighted = graph.edges.weights != nullptr;
    info_.degrees = SummarizeDegrees(graph.edges);
    info_.columns = {{.name = std::string(kOrdinalColumn), .dtype = DType::Of<int64_t>()}};
    for (const NodeColumn& column : input_.columns) info_.columns.push_back(column.column);
    std::ranges::stable_sort(info_.columns, {}, &Column::node_type);  // As a manifest lists them.
    CountNodes();
  }

  GraphInfo Write(int64_t at_once) {
    for (int64_t first = 0; first < graph_.parts; first += at_once) {
      open_ = {first, std::min<int64_t>(graph_.parts, first + at_once)};
      for (int64_t part = first; part < open_.end; ++part) MakeFolders(FolderOf(part));
      WriteTopology();
      for (const NodeColumn& column : input_.columns) WriteColumn(column);
      for (size_t i = 0; i < info_.edge_columns.size(); ++i)
        WriteEdgeColumn(info_.edge_columns[i], *graph_.edges.columns[i]);
    }
    info_.content = digest_.Finish(info_);
    info_.fingerprint = Fingerprint(info_);
    FileWriter manifest(folder_ / kManifestFile);
    manifest.Write(EncodeManifest(info_));
    manifest.Sync();
    return info_;
  }

 private:
  void CountNodes() {
    info_.parts.assign(graph_.parts,
                       {.nodes_by_type = std::vector<int64_t>(info_.node_types.size()),
                        .edges_by_type = std::vector<int64_t>(info_.edge_types.size())});
    internal_.resize(input_.nodes);
    split_index_.resize(input_.nodes);
    std::array<uint32_t, 3> items{};
    size_t types = 0;  // Those that have started.
    for (int64_t node = 0; node < input_.nodes; ++node) {
      PartInfo& part = info_.parts[graph_.assignment[node]];
      internal_[node] = static_cast<uint32_t>(part.nodes++);
      part.edges += graph_.edges.degree(node);
      while (types < input_.type_starts.size() && input_.type_starts[types] <= node) ++types;
      if (types > 0) ++part.nodes_by_type[types - 1];
      if (const int8_t split = input_.splits[node]; split != kNoSplit) {
        ++part.items[split];
        split_index_[node] = items[split]++;
      }
    }
    const PartRanges ranges(info_);
    for (int64_t node = 0; node < input_.nodes; ++node) {
      internal_[node] += ranges.range(graph_.assignment[node]).begin;
    }
  }

  Path FolderOf(int64_t part) const { return PartFolder(folder_, static_cast<int>(part)); }

  PartArray Open(int64_t part, std::string_view name, DType dtype,
                 const std::vector<int64_t>& shape) {
    return {FolderOf(part), info_.parts[part], name, dtype, shape};
  }

  // The place of a node's part among the open ones, or a negative number.
  int64_t PlaceOf(int64_t node) const {
    const int64_t part = graph_.assignment[node];
    return part < open_.end ? part - open_.begin : -1;
  }

  // Runs `body(place)` for each open part, on all threads.
  void ForEachOpen(const std::function<void(int64_t)>& body) const {
    ParallelFor(open_.size(), 1, [&](Range places) { body(places.begin); });
  }

  // Passes each open part its share of each block of edges.
  void ScanEdges(const std::string& activity, bool digested,
                 const std::function<void(int64_t place, PartEdges&)>& body) {
    std::vector<PartEdges> shares(open_.size());
    graph_.edges.Scan(activity, [&](const ListBlock& block) {
      if (digested) digest_.Add(block);
      for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
        if (PlaceOf(node) >= 0) shares[PlaceOf(node)].Add(block, node);
      }
      ForEachOpen([&](int64_t place) {
        body(place, shares[place]);
        shares[place] = {};
      });
    });
  }

  void WriteTopology() {
    std::vector<SlotTable> tables;
    tables.reserve(open_.size());
    while (std::ssize(tables) < open_.size()) tables.emplace_back(input_.nodes);
    for (int64_t node = 0; node < input_.nodes; ++node) {
      if (PlaceOf(node) >= 0) tables[PlaceOf(node)].AddOwn(node);
    }
    ScanEdges("finding halos", open_.begin == 0, [&](int64_t place, const PartEdges& edges) {
      SlotTable& table = tables[place];
      VisitAhead(
          edges.sources, [&](Vertex node) { return table.AddressOf(node); },
          [&](size_t at) { table.AddSource(edges.sources[at]); });
    });
    std::vector<int64_t> slots(open_.size());
    ForEachOpen([&](int64_t place) {
      slots[place] = tables[place].Number();
      WriteNodeArrays(open_.begin + place, tables[place], slots[place]);
    });
    WriteEdges(tables, slots);
  }

  void WriteNodeArrays(int64_t part, const SlotTable& table, int64_t slots) {
    const PartInfo& counts = info_.parts[part];
    // Writes `value(node)` for those of the part's own or halo nodes that are `wanted`.
    const auto write = [&](std::string_view name, int64_t size, bool halo, auto value,
                           auto wanted) {
      PartArray array = Open(part, name, DType::Of<decltype(value(0))>(), {size});
      if (name == kOffsetsFile) array.Append(std::array{int64_t{0}});
      table.ForEach(halo, [&](int64_t node) {
        if (wanted(node)) array.Append(std::array{value(node)});
      });
      array.Finish();
    };
    const auto all = [](int64_t) { return true; };
    const auto ordinal = [](int64_t node) { return Ordinal{node}; };
    const auto internal = [&](int64_t node) { return NodeId{internal_[node]}; };
    const auto degree = [&](int64_t node) {
      return static_cast<uint32_t>(graph_.edges.degree(node));
    };
    int64_t end = 0;
    write(
        kOffsetsFile, counts.nodes + 1, false, [&](int64_t node) { return end += degree(node); },
        all);
    write(ColumnFile(kOrdinalColumn), counts.nodes, false, ordinal, all);
    write(kHaloNodesFile, slots - counts.nodes, true, internal, all);
    write(kHaloOrdinalsFile, slots - counts.nodes, true, ordinal, all);
    write(kHaloDegreesFile, slots - counts.nodes, true, degree, all);
    for (const Split split : kSplits) {
      const auto in_split = [&](int64_t node) { return input_.splits[node] == Index(split); };
      const auto index = [&](int64_t node) { return int64_t{split_index_[node]}; };
      write(SplitNodesFile(split), counts.items[Index(split)], false, internal, in_split);
      write(SplitIndicesFile(split), counts.items[Index(split)], false, index, in_split);
    }
  }

  void WriteEdges(const std::vector<SlotTable>& tables, const std::vector<int64_t>& slots) {
    struct alignas(64) Files {
      std::optional<PartArray> slots, types, weights;
      int64_t cut = 0;
    };
    std::vector<Files> files(open_.size());
    for (int64_t part = open_.begin; Files& each : files) {
      const std::vector shape = {info_.parts[part].edges};
      const DType slot{.size = slots[part - open_.begin] <= UINT16_MAX ? 2 : 4};
      each.slots.emplace(Open(part, kSlotsFile, slot, shape));
      if (graph_.edges.types)
        each.types.emplace(Open(part, kEdgeTypesFile, DType::Of<uint16_t>(), shape));
      if (info_.weighted)
        each.weights.emplace(Open(part, kEdgeWeightsFile, DType::Of<float>(), shape));
      if (info_.edge_types.size() == 1) info_.parts[part].edges_by_type = shape;
      ++part;
    }
    ScanEdges("writing edges", false, [&](int64_t place, PartEdges& edges) {
      Files& out = files[place];
      PartInfo& part = info_.parts[open_.begin + place];
      const SlotTable& table = tables[place];
      std::vector<uint32_t>& list = edges.sources;
      VisitAhead(
          list, [&](Vertex node) { return table.AddressOf(node); },
          [&](size_t at) { list[at] = table.SlotOf(list[at]); });
      out.cut += std::ranges::count_if(list, [&](uint32_t slot) { return slot >= part.nodes; });
      if (slots[place] <= UINT16_MAX) {
        out.slots->Append(std::vector<uint16_t>(list.begin(), list.end()));
      } else {
        out.slots->Append(list);
      }
      if (out.weights) out.weights->Append(edges.weights);
      if (out.types) out.types->Append(edges.types);
      for (const uint16_t type : edges.types) ++part.edges_by_type[type];
    });
    ForEachOpen([&](int64_t place) {
      Files& out = files[place];
      info_.parts[open_.begin + place].cut_edges = out.cut;
      for (std::optional<PartArray>* array : {&out.slots, &out.types, &out.weights}) {
        if (*array) (*array)->Finish();
      }
    });
  }

  // Passes each row of the column that belongs to an open part, the parts on all threads.
  template <class Body>
  void ScanRows(const NodeColumn& source, bool digested, Body body) {
    const Column& column = source.column;
    const int64_t start = column.node_type == kAllTypes ? 0 : input_.type_starts[column.node_type];
    Progress activity("writing " + column.name, source.bytes);
    std::vector<std::vector<int64_t>> rows(open_.size());
    source.scan([&](const RowBlock& block) {
      if (digested) digest_.Add(column, block);
      for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
        if (const int64_t place = PlaceOf(start + row); place >= 0) rows[place].push_back(row);
      }
      ForEachOpen([&](int64_t place) {
        for (const int64_t row : std::exchange(rows[place], {})) {
          body(place, column.ragged
                          ? std::as_bytes(std::span(block.text(row)))
                          : block.data.subspan((row - block.rows.begin) * column.row_bytes(),
                                               column.row_bytes()));
        }
      });
      activity.Advance(std::ssize(block.data));
    });
  }

  int64_t RowsOf(const Column& column, int64_t part) const {
    return info_.SlotsOfType(static_cast<int>(part), column.node_type).size();
  }

  // Returns the bytes of each open part.
  std::vector<int64_t> WriteOffsets(const NodeColumn& source) {
    std::vector<PartArray> arrays;
    for (int64_t part = open_.begin; part < open_.end; ++part) {
      arrays.push_back(Open(part, ColumnOffsetsFile(source.column.name), DType::Of<int64_t>(),
                            {RowsOf(source.column, part) + 1}));
      arrays.back().Append(std::array{int64_t{0}});
    }
    std::vector<int64_t> ends(open_.size());
    ScanRows(source, false, [&](int64_t place, std::span<const std::byte> row) {
      arrays[place].Append(std::array{ends[place] += std::ssize(row)});
    });
    ForEachOpen([&](int64_t place) { arrays[place].Finish(); });
    return ends;
  }

  void WriteColumn(const NodeColumn& source) {
    const Column& column = source.column;
    const std::vector<int64_t> bytes =
        column.ragged ? WriteOffsets(source) : std::vector<int64_t>();
    std::vector<PartArray> arrays;
    for (int64_t part = open_.begin; part < open_.end; ++part) {
      std::vector shape = {column.ragged ? bytes[part - open_.begin] : RowsOf(column, part)};
      if (!column.ragged && (column.width > 1 || column.name.ends_with(kFeatureColumn)))
        shape.push_back(column.width);
      arrays.push_back(Open(part, ColumnFile(column.name), column.stored_type(), shape));
    }
    ScanRows(source, open_.begin == 0,
             [&](int64_t place, std::span<const std::byte> row) { arrays[place].Append(row); });
    ForEachOpen([&](int64_t place) { arrays[place].Finish(); });
  }

  void WriteEdgeColumn(Column& column, Spool& values) {
    std::vector<PartArray> arrays;
    for (int64_t part = open_.begin; part < open_.end; ++part) {
      std::vector shape = {info_.parts[part].edges};
      if (column.width > 1 || column.name == kFeatureColumn) shape.push_back(column.width);
      arrays.push_back(Open(part, EdgeColumnFile(column.name), column.dtype, shape));
    }
    const std::vector<int64_t>& offsets = graph_.edges.offsets;
    const int64_t bytes = column.row_bytes();
    Progress activity("writing the edges' " + column.name, offsets.back());
    if (open_.begin == 0) std::ranges::fill(column.counts, 0);
    std::vector<std::byte> data;
    int64_t node = 0;
    for (const Range edges : Chunks(offsets.back(), kBlockBytes / bytes)) {
      data.resize(edges.size() * bytes);
      values.Read<std::byte>(edges.begin * bytes, data);
      if (open_.begin == 0) {
        digest_.AddEdgeValues(data);
        CountCategories(data, column);
      }
      for (int64_t at = edges.begin, end = 0; at < edges.end; at = end) {
        while (offsets[node + 1] <= at) ++node;
        end = std::min(offsets[node + 1], edges.end);
        if (const int64_t place = PlaceOf(node); place >= 0)
          arrays[place].Append(
              std::span(data).subspan((at - edges.begin) * bytes, (end - at) * bytes));
      }
      activity.Reach(edges.end);
    }
    ForEachOpen([&](int64_t place) { arrays[place].Finish(); });
  }

  const PartitionedGraph& graph_;
  const InputGraph& input_;
  Path folder_;
  GraphInfo info_;
  ContentDigest digest_;
  std::vector<uint32_t> internal_;     // By ordinal.
  std::vector<uint32_t> split_index_;  // Likewise: its position in its split.
  Range open_;                         // The parts being written.
};

}  // namespace

GraphInfo WriteDataset(const PartitionedGraph& graph, const Path& folder,
                       const Workspace& workspace) {
  const int64_t nodes = graph.input.nodes;
  const int64_t fitting = workspace.Spare(nodes) / (kBytesPerOpenPart + SlotTable::Bytes(nodes));
  return DatasetWriter(graph, folder).Write(std::clamp<int64_t>(fitting, 1, kMostOpenParts));
}

}  // namespace mqgnn
