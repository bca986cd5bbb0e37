#include "common/graph/mapped_part.h"

#include <numeric>

#include "common/base/error.h"
#include "common/graph/draw.h"
#include "common/graph/edge_picker.h"

namespace mqgnn {
namespace {

constexpr int64_t kPrefetchDistance = 16;

// Edges that are chosen before any is read. Loops that do nothing but read let the processor wait
// for many of them at once.
constexpr size_t kEdgesAtOnce = 1024;

// An edge of a part, and later its source's slot.
struct Drawn {
  const StoredPart* part;
  int64_t at;
};

// Fills in the sources of the answer's edges from `first` on.
void ReadSources(std::span<Drawn> drawn, int64_t first, Neighbors& out) {
  for (Drawn& edge : drawn) edge.at = edge.part->Slot(edge.at);
  for (int64_t to = first; const auto [part, slot] : drawn) out.sources[to++] = part->NodeAt(slot);
  if (out.source_degrees.empty()) return;
  for (int64_t to = first; const auto [part, slot] : drawn) {
    out.source_degrees[to++] = part->DegreeAt(slot);
  }
}

PartEdges EdgesInPlace(const StoredPart& part, std::span<const double> weight_sums) {
  return PartEdges::Of(part, weight_sums,
                       [](auto values) { return values.empty() ? nullptr : values.data(); });
}

// Throws if the column does not cover the slot.
std::span<const std::byte> RowAt(const StoredPart::ColumnData& stored, const Column& column,
                                 int64_t slot) {
  const auto& [data, offsets, first_slot] = stored;
  const int64_t row = slot - first_slot;
  const int64_t bytes = column.row_bytes();
  if (row < 0 ||
      (column.ragged ? row + 1 >= std::ssize(offsets) : row * bytes >= std::ssize(data))) {
    throw InputError("a node is not of the type that has the column \"{}\"", column.name);
  }
  return column.ragged ? data.subspan(offsets[row], offsets[row + 1] - offsets[row])
                       : data.subspan(row * bytes, bytes);
}

}  // namespace

MappedPart::MappedPart(const GraphInfo& info, std::vector<StoredPart> parts,
                       int64_t max_reply_bytes)
    : ranges_(info),
      held_(std::move(parts)),
      by_index_(info.parts.size()),
      max_reply_bytes_(max_reply_bytes) {
  for (const StoredPart& part : held_) {
    by_index_[part.index] = &part;
    edges_.push_back(EdgesInPlace(part, {}));
  }
}

std::future<EdgeAnswers> MappedPart::Ask(std::span<const EdgeQuery> queries) {
  return std::async(std::launch::deferred, [=, this] { return AskNow(queries); });
}

EdgeAnswers MappedPart::AskNow(std::span<const EdgeQuery> queries) {
  const bool weighs = std::ranges::count(queries, EdgeQuery::Kind::kByWeight, &EdgeQuery::kind) > 0;
  if (weighs) {
    std::call_once(weighed_, [this] {
      for (const StoredPart& part : held_)
        weighed_edges_.push_back(EdgesInPlace(part, weight_sums_.emplace_back(WeightSums(part))));
    });
  }
  const PartEdges* parts = (weighs ? weighed_edges_ : edges_).data();
  EdgeAnswers out{Array<EdgeAnswer>(std::ssize(queries))};
  struct Pending {
    const PartEdges* part;
    PartEdges::Choice choice;  // Its edge, and later that edge's slot.
  };
  std::array<Pending, kEdgesAtOnce / 4> pending;
  for (EdgeAnswer* answers = out.answers.data(); !queries.empty();) {
    const size_t count = std::min(pending.size(), queries.size());
    for (size_t i = 0; i < count; ++i) {
      if (queries[i].kind > EdgeQuery::Kind::kFind) throw InputError("a query is of no known kind");
      const auto [part, slot] = PlaceOf(queries[i].node);
      __builtin_prefetch(&part->offsets[slot]);
      pending[i].part = parts + (part - held_.data());
    }
    for (size_t i = 0; i < count; ++i) pending[i].choice = pending[i].part->Choose(queries[i]);
    for (size_t i = 0; i < count; ++i)
      pending[i].choice.edge = pending[i].part->SlotOf(queries[i], pending[i].choice.edge);
    for (const auto& [part, choice] : std::span(pending).first(count))
      *answers++ = part->Describe(choice.edge, choice.edges);
    queries = queries.subspan(count);
  }
  return out;
}

std::future<Neighbors> MappedPart::Sample(std::span<const NodeId> nodes,
                                          const SampleOptions& options) {
  return std::async(std::launch::deferred, [=, this] { return SampleNow(nodes, options); });
}

std::future<Rows> MappedPart::Read(std::span<const NodeId> nodes, const Column& column) {
  return std::async(std::launch::deferred,
                    [this, nodes, &column] { return ReadNow(nodes, column); });
}

std::future<Items> MappedPart::List(const ItemRange& items) {
  return std::async(std::launch::deferred, [=, this] { return ListNow(items); });
}

const StoredPart* MappedPart::Stored(int part) const {
  return part >= 0 && part < std::ssize(by_index_) ? by_index_[part] : nullptr;
}

inline MappedPart::Place MappedPart::PlaceOf(NodeId node) const {
  if (!ranges_.Contains(node)) throw InputError("internal id {} is outside the graph", Index(node));
  const int owner = ranges_.Owner(node);
  const StoredPart* part = by_index_[owner];
  if (part == nullptr) {
    throw InputError("internal id {} is in part {}, which is not held here", Index(node), owner);
  }
  return {.part = part, .slot = Index(node) - part->ids.begin};
}

Array<MappedPart::Place> MappedPart::Locate(std::span<const NodeId> nodes) const {
  Array<Place> places(std::ssize(nodes));
  for (int64_t i = 0; i < places.size(); ++i) places[i] = PlaceOf(nodes[i]);
  return places;
}

Array<const float*> MappedPart::Addresses(std::span<const NodeId> nodes,
                                          const Column& column) const {
  std::vector<const StoredPart::ColumnData*> columns(by_index_.size());
  for (const StoredPart& part : held_) columns[part.index] = &part.columns.at(column.name);
  Array<const float*> addresses(std::ssize(nodes));
  for (int64_t i = 0; const auto [part, slot] : Locate(nodes)) {
    addresses[i++] =
        reinterpret_cast<const float*>(RowAt(*columns[part->index], column, slot).data());
  }
  return addresses;
}

MappedPart::EdgeCount MappedPart::CountEdges(std::span<const NodeId> nodes,
                                             const SampleOptions& options) const {
  EdgeCount count;
  for (const NodeId node : nodes) {
    const auto [part, slot] = PlaceOf(node);
    const int64_t degree = part->DegreeAt(slot);
    const int64_t edges = std::min(options.MostEdges(), degree);
    count = {count.total + edges, std::max(count.most, options.plain() ? edges : degree)};
  }
  return count;
}

int64_t MappedPart::CountBytes(std::span<const NodeId> nodes, const Column& column) const {
  if (!column.ragged) return std::ssize(nodes) * column.row_bytes();
  int64_t bytes = 0;
  for (const NodeId node : nodes) {
    const auto [part, slot] = PlaceOf(node);
    bytes += std::ssize(RowAt(part->columns.at(column.name), column, slot));
  }
  return bytes;
}

void MappedPart::CheckReplySize(int64_t bytes) const {
  if (bytes > max_reply_bytes_) {
    throw InputError(
        "the answer would take {}, over the limit of {}; lower the batch size or fan-out",
        FormatBytes(bytes), FormatBytes(max_reply_bytes_));
  }
}

// `out` has room for the most that the nodes can draw, and is cut to what they do.
void MappedPart::PickEdges(std::span<const Place> places, const SampleOptions& options,
                           Neighbors& out) {
  out.weights = Array<float>(out.sources.size());
  if (!options.by_type.empty()) out.types = Array<uint16_t>(out.sources.size());
  if (options.edge_weights) out.edge_weights = Array<float>(out.sources.size());
  EdgePicker picker(options);
  int64_t next = 0;
  for (int64_t i = 0; const auto [part, slot] : places) {
    for (const auto [edge, weight] : picker.Pick(*part, slot)) {
      out.sources[next] = part->NodeAt(part->Slot(edge));
      if (options.source_degrees) out.source_degrees[next] = part->DegreeAt(part->Slot(edge));
      if (!out.types.empty()) out.types[next] = part->TypeOf(edge);
      if (options.edge_weights)
        out.edge_weights[next] = part->edge_weights.empty() ? 1 : part->edge_weights[edge];
      out.weights[next++] = weight;
    }
    out.degrees[i] = picker.degree();
    out.offsets[++i] = next;
  }
  out.sources.Truncate(next);
  out.weights.Truncate(next);
  if (options.edge_weights) out.edge_weights.Truncate(next);
  if (!out.types.empty()) out.types.Truncate(next);
  if (options.source_degrees) out.source_degrees.Truncate(next);
}

Neighbors MappedPart::SampleNow(std::span<const NodeId> nodes, const SampleOptions& options) const {
  if (options.fanout < kAllNeighbors) throw InputError("fan-out {} is negative", options.fanout);
  const int64_t fanout = options.MostEdges();
  const Array<Place> places = Locate(nodes);
  const int64_t count = places.size();
  Neighbors out{.ordinals = Array<Ordinal>(count),
                .degrees = Array<uint32_t>(count),
                .offsets = Array<int64_t>(count + 1)};
  Array<int64_t> first_edges(count);
  out.offsets[0] = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (i + kPrefetchDistance < count) {
      const auto [part, slot] = places[i + kPrefetchDistance];
      __builtin_prefetch(&part->ordinals[slot]);
      __builtin_prefetch(&part->offsets[slot]);
    }
    const auto [part, slot] = places[i];
    out.ordinals[i] = part->ordinals[slot];
    first_edges[i] = part->offsets[slot];
    out.degrees[i] = part->DegreeAt(slot);
    out.offsets[i + 1] = out.offsets[i] + std::min<int64_t>(fanout, out.degrees[i]);
  }
  CheckReplySize(out.offsets[count] * int64_t{sizeof(NodeId)});
  if (out.offsets[count] > options.memory / kBytesPerDrawnEdge) {
    throw InputError(
        "the edges of one hop need {} bytes, and {} are available to this rank; lower --batch-size "
        "or --fanout, or raise --memory",
        FormatCount(out.offsets[count] * kBytesPerDrawnEdge), FormatCount(options.memory));
  }
  out.sources = Array<NodeId>(out.offsets[count]);
  if (options.source_degrees) out.source_degrees = Array<uint32_t>(out.offsets[count]);
  if (!options.plain()) {
    PickEdges(places, options, out);
    return out;
  }

  std::vector<int64_t> chosen;
  std::vector<Drawn> drawn;
  for (int64_t i = 0; i < count; ++i) {
    chosen.resize(out.offsets[i + 1] - out.offsets[i]);
    if (std::ssize(chosen) == out.degrees[i]) {
      std::iota(chosen.begin(), chosen.end(), 0);
    } else {
      DrawSubset(out.degrees[i], options.key.With(Index(out.ordinals[i])), chosen);
    }
    for (const int64_t edge : chosen) drawn.push_back({places[i].part, first_edges[i] + edge});
    if (drawn.size() >= kEdgesAtOnce || i + 1 == count) {
      ReadSources(drawn, out.offsets[i + 1] - std::ssize(drawn), out);
      drawn.clear();
    }
  }
  return out;
}

Rows MappedPart::ReadNow(std::span<const NodeId> nodes, const Column& column) const {
  const Array<Place> places = Locate(nodes);
  std::vector<const StoredPart::ColumnData*> columns(by_index_.size());
  for (const StoredPart& part : held_) columns[part.index] = &part.columns.at(column.name);
  const auto row = [&](int64_t i) {
    const auto [part, slot] = places[i];
    return RowAt(*columns[part->index], column, slot);
  };

  Rows out;
  int64_t bytes = places.size() * column.row_bytes();
  if (column.ragged) {
    out.offsets = Array<int64_t>(places.size() + 1, 0);
    for (int64_t i = 0; i < places.size(); ++i) {
      out.offsets[i + 1] = out.offsets[i] + std::ssize(row(i));
    }
    bytes = out.offsets[places.size()];
  }
  CheckReplySize(bytes);
  out.data = Array<std::byte>(bytes);
  std::byte* next = out.data.data();
  for (int64_t i = 0; i < places.size(); ++i) {
    if (i + kPrefetchDistance < places.size())
      __builtin_prefetch(row(i + kPrefetchDistance).data());
    next = std::ranges::copy(row(i), next).out;
  }
  return out;
}

Items MappedPart::ListNow(const ItemRange& items) const {
  const StoredPart* part = Stored(items.part);
  if (part == nullptr) throw InputError("part {} is not held here", items.part);
  const auto& [nodes, indices] = part->splits[Index(items.split)];
  const auto [begin, end] = items.range;
  if (begin < 0 || end < begin || end > std::ssize(nodes)) {
    throw InputError("part {} has {} {} nodes, so it cannot list {} to {}", items.part,
                     nodes.size(), kSplitNames[Index(items.split)], begin, end);
  }
  CheckReplySize((end - begin) * int64_t{sizeof(NodeId)});
  return {.nodes = Array<NodeId>::CopyOf(nodes.subspan(begin, end - begin)),
          .indices = Array<int64_t>::CopyOf(indices.subspan(begin, end - begin))};
}

}  // namespace mqgnn
