// MappedPart's answer to Sample.

#include <numeric>

#include "common/base/chunks.h"
#include "common/base/page_requests.h"
#include "common/graph/draw.h"
#include "common/graph/edge_picker.h"
#include "common/graph/mapped_part.h"

namespace mqgnn {
namespace {

// Edges that are chosen before any is read. Loops that do nothing but read let the processor wait
// for many of them at once, and the disk too.
size_t EdgesAtOnce(bool paged) { return paged ? 8192 : 1024; }
constexpr int64_t kPagedListsAtOnce = 2048;

// An edge of a part, and later its source's slot.
struct Drawn {
  const StoredPart* part;
  int64_t at;
};

// Without a branch on the slot, which is unpredictable.
void RequestNode(const StoredPart& part, int64_t slot) {
  __builtin_prefetch(part.halo_nodes.data() + std::max<int64_t>(slot - part.ids.size(), 0));
}

// Turns edges into their sources' slots, and asks the disk for what else is to be read of those.
void ReadSlots(std::span<Drawn> drawn, const SampleOptions& options) {
  const bool paged = !drawn.empty() && drawn[0].part->paged;
  PageRequests pages;
  for (size_t at = 0; paged && at < drawn.size(); ++at)
    pages.Add(drawn[at].part->SlotBytes(drawn[at].at));
  pages.Send();
  for (Drawn& edge : drawn) edge.at = edge.part->Slot(edge.at);
  if (!paged) return;
  for (const auto [part, slot] : drawn) {
    const int64_t halo = slot - part->ids.size();
    if (halo >= 0) pages.Add(&part->halo_nodes[halo]);
    if (!options.hidden.hidden.empty())
      pages.Add(halo >= 0 ? &part->halo_ordinals[halo] : &part->ordinals[slot]);
    if (options.source_degrees)
      halo >= 0 ? pages.Add(&part->halo_degrees[halo]) : pages.Add(&part->offsets[slot], 2);
  }
  pages.Send();
}

// Fills in the sources of the answer's edges from `first` on.
void ReadSources(std::span<Drawn> drawn, int64_t first, const SampleOptions& options,
                 Neighbors& out) {
  ReadSlots(drawn, options);
  for (const auto [part, slot] : drawn) RequestNode(*part, slot);
  for (int64_t to = first; const auto [part, slot] : drawn) out.sources[to++] = part->NodeAt(slot);
  if (out.source_degrees.empty()) return;
  for (int64_t to = first; const auto [part, slot] : drawn) {
    out.source_degrees[to++] = part->DegreeAt(slot);
  }
}

// Lists whole runs of edges. Sources of other parts are looked up later, many at a time.
class SourceLister {
 public:
  explicit SourceLister(Neighbors& out) : out_(out) {}

  void Add(const StoredPart& part, Range edges, int64_t first) {
    for (int64_t e = edges.begin; e < edges.end && !out_.source_degrees.empty(); ++e)
      out_.source_degrees[first + e - edges.begin] = part.DegreeAt(part.Slot(e));
    for (NodeId* to = out_.sources.data() + first; const Range some : Chunks(edges, kMostWaiting)) {
      if (part.slot_bytes == 2) List<uint16_t>(part, some, to);
      if (part.slot_bytes == 4) List<uint32_t>(part, some, to);
      if (part.slot_bytes == 8) List<int64_t>(part, some, to);
      to += some.size();
      if (count_ >= kMostWaiting) Finish();
    }
  }

  void Finish() {
    for (const auto [to, from] : std::span(foreign_).first(std::exchange(count_, 0))) *to = *from;
  }

 private:
  static constexpr int64_t kMostWaiting = 256;
  struct Foreign {
    NodeId* to;
    const NodeId* from;
  };

  // Without a branch on the slot, which is unpredictable.
  template <class Slot>
  void List(const StoredPart& part, Range edges, NodeId* to) {
    const Range own = part.ids;
    const auto halo = std::bit_cast<int64_t>(part.halo_nodes.data()) - 8 * own.size();
    Foreign* next = &foreign_[count_];
    for (const int64_t slot :
         std::span(static_cast<const Slot*>(part.slots) + edges.begin, edges.size())) {
      *next = {to, std::bit_cast<const NodeId*>(halo + 8 * slot)};
      next += slot >= own.size() ? 1 : 0;
      *to++ = NodeId{own.begin + slot};
    }
    count_ = next - foreign_.data();
  }

  Neighbors& out_;
  std::array<Foreign, 2 * kMostWaiting> foreign_;
  int64_t count_ = 0;
};

// The edges that some nodes have picked, whose sources are read together.
class PickedEdges {
 public:
  explicit PickedEdges(const SampleOptions& options)
      : options_(options), rules_(DrawRules::Of(options, std::identity())) {}

  int64_t size() const { return ends_.back(); }
  void Clear() {
    drawn_.clear();
    ends_ = {0};
  }

  // Adds a node, and writes its degrees as those of number `node`.
  void Pick(const StoredPart& part, const PartEdges& edges, int64_t slot, bool careful,
            int64_t node, Neighbors& out) {
    const int64_t degree = edges.DegreeAt(slot);
    const int64_t most = std::min(degree, most_);
    const auto room = [](auto& values, int64_t size) {
      if (std::ssize(values) < size) values.resize(2 * size);
      return values.data();
    };
    EdgePicker picker(
        rules_, edges, slot,
        {room(edges_, size() + most) + size(), room(weights_, size() + most) + size(),
         room(ranked_, rules_.draw == Draw::kUniform ? 0 : most),
         careful || rules_.draw >= Draw::kCachedFirst ? room(listed_, 2 * degree) : nullptr});
    out.degrees[node] = picker.Pick(careful);
    if (!out.weighted_degrees.empty()) out.weighted_degrees[node] = picker.weighted_degree();
    for (int64_t at = 0; at < picker.count(); ++at) drawn_.push_back({&part, edges_[size() + at]});
    ends_.push_back(size() + picker.count());
  }

  // Brings what is about to be needed of each into the cache.
  void Read() {
    ReadSlots(drawn_, options_);
    for (const auto [part, slot] : drawn_) part->RequestSource(slot, leaves_hidden());
  }

  // After Read.
  bool HasHidden(int64_t node, Ordinal target) const {
    for (int64_t at = ends_[node]; leaves_hidden() && at < ends_[node + 1]; ++at) {
      const auto [part, slot] = drawn_[at];
      if (rules_.Hides(part->OrdinalAt(slot), target, part->TypeOf(edges_[at]))) return true;
    }
    return false;
  }

  // Writes a node's edges from `to` on, and returns their end.
  int64_t Write(int64_t node, int64_t to, Neighbors& out) const {
    if (ends_[node] < ends_[node + 1]) WriteColumns(node, to, out);
    for (int64_t at = ends_[node]; at < ends_[node + 1]; ++at, ++to) {
      const StoredPart& part = *drawn_[at].part;
      const int64_t edge = edges_[at];
      out.sources[to] = part.NodeAt(part.Slot(edge));
      out.weights[to] = weights_[at];
      if (!out.source_degrees.empty()) out.source_degrees[to] = part.DegreeAt(part.Slot(edge));
      if (!out.types.empty()) out.types[to] = part.TypeOf(edge);
      if (!out.edge_weights.empty())
        out.edge_weights[to] = part.edge_weights.empty() ? 1 : part.edge_weights[edge];
    }
    return to;
  }

 private:
  void WriteColumns(int64_t node, int64_t first, Neighbors& out) const {
    const int64_t stride = options_.columns.bytes;
    std::byte* start = out.edge_data.data() + first * stride;
    for (const std::string& name : options_.columns.names) {
      const auto [data, bytes] = drawn_[ends_[node]].part->edge_columns.at(name);
      for (int64_t at = ends_[node]; at < ends_[node + 1]; ++at)
        std::copy_n(data + edges_[at] * bytes, bytes, start + (at - ends_[node]) * stride);
      start += bytes;
    }
  }

  bool leaves_hidden() const { return rules_.hides() && rules_.draw == Draw::kUniform; }

  const SampleOptions& options_;
  DrawRules rules_;
  int64_t most_ = options_.MostEdges();
  std::vector<int64_t> ends_ = {0};  // By node.
  std::vector<Drawn> drawn_;
  std::vector<int64_t> edges_;  // This and the rest are the picker's room, and only grow.
  std::vector<float> weights_;
  std::vector<EdgePicker::Ranked> ranked_;
  std::vector<int64_t> listed_;
};

}  // namespace

// Every so many nodes, it asks the disk for the lists of the next ones. A draw may need little of a
// hub's.
void MappedPart::RequestLists(std::span<const Place> places, int64_t next,
                              const SampleOptions& options) const {
  constexpr int64_t kLongestList = 4096;
  if (!paged_ || next % kPagedListsAtOnce != 0) return;
  const bool all = options.MostEdges() == INT64_MAX || options.draw > Draw::kByWeight;
  PageRequests pages;
  for (const auto [part, slot] :
       Within(places, {next, std::min(next + kPagedListsAtOnce, std::ssize(places))})) {
    const int64_t first = part->offsets[slot];
    const int64_t count = part->DegreeAt(slot);
    if (!all && count > kLongestList) continue;
    pages.Add(part->SlotBytes(first), count * part->slot_bytes);
    if (!part->edge_types.empty() && !options.plain())
      pages.Add(part->edge_types.data() + first, count);
    if (!part->edge_weights.empty() && (options.edge_weights || options.needs_weights()))
      pages.Add(part->edge_weights.data() + first, count);
  }
  pages.Send();
}

// `out` has room for the most that the nodes can draw, and is cut to what they do.
void MappedPart::PickEdges(std::span<const Place> places, const SampleOptions& options,
                           Neighbors& out) const {
  out.weights = Array<float>(out.sources.size());
  if (!options.by_type.empty()) out.types = Array<uint16_t>(out.sources.size());
  if (options.edge_weights) out.edge_weights = Array<float>(out.sources.size());
  if (options.columns.bytes > 0)
    out.edge_data = Array<std::byte>(out.sources.size() * options.columns.bytes);
  if (options.weight_use == WeightUse::kSum)
    out.weighted_degrees = Array<float>(std::ssize(places));
  const bool weighs = options.needs_weights();
  const std::vector<PartEdges>& edges = EdgesFor(weighs);
  PickedEdges some(options);
  PickedEdges again(options);
  int64_t next = 0;
  for (int64_t begin = 0, end = 0; begin < std::ssize(places); begin = end) {
    for (some.Clear(); end < std::ssize(places) && std::cmp_less(some.size(), EdgesAtOnce(paged_));
         ++end) {
      RequestLists(places, end, options);
      if (end + kPrefetchDistance < std::ssize(places)) {
        const auto [part, slot] = places[end + kPrefetchDistance];
        if (!options.by_type.empty()) part->RequestTypes(slot);
        if (weighs) part->RequestWeights(slot);
      }
      const auto [part, slot] = places[end];
      if (weighs && part->edge_weights.empty() && part->DegreeAt(slot) > 0)
        throw InputError("the dataset has no edge weights");
      some.Pick(*part, edges[part - held_.data()], slot, false, end, out);
    }
    some.Read();
    for (int64_t i = begin; i < end; ++i) {
      if (some.HasHidden(i - begin, out.ordinals[i])) {
        const auto [part, slot] = places[i];
        again.Clear();
        again.Pick(*part, edges[part - held_.data()], slot, true, i, out);
        next = again.Write(0, next, out);
      } else {
        next = some.Write(i - begin, next, out);
      }
      out.offsets[i + 1] = next;
    }
  }
  out.sources.Truncate(next);
  out.weights.Truncate(next);
  out.edge_data.Truncate(next * options.columns.bytes);
  if (options.edge_weights) out.edge_weights.Truncate(next);
  if (!out.types.empty()) out.types.Truncate(next);
  if (options.source_degrees) out.source_degrees.Truncate(next);
}

void MappedPart::RequireRoomForEdges(int64_t edges, int64_t bytes_each, int64_t memory) {
  if (edges <= memory / bytes_each) return;
  throw InputError(
      "the edges of one hop need {} bytes, and {} are available to this rank; lower --batch-size "
      "or --fanout, or raise --memory",
      FormatCount(edges * bytes_each), FormatCount(memory));
}

Neighbors MappedPart::SampleNow(std::span<const NodeId> nodes, const SampleOptions& options) const {
  if (options.fanout < kAllNeighbors) throw InputError("fan-out {} is negative", options.fanout);
  const auto most_of = options.MostEdgesByDegree();
  const Array<Place> places = Locate(nodes);
  const int64_t count = places.size();
  Neighbors out{.ordinals = Array<Ordinal>(count),
                .degrees = Array<uint32_t>(count),
                .offsets = Array<int64_t>(count + 1)};
  Array<int64_t> first_edges(count);
  PageRequests pages;
  for (int64_t i = 0; paged_ && i < count; ++i) {
    pages.Add(&places[i].part->ordinals[places[i].slot]);
    pages.Add(&places[i].part->offsets[places[i].slot], 2);
  }
  pages.Send();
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
    out.offsets[i + 1] = out.offsets[i] + most_of(out.degrees[i]);
  }
  CheckReplySize(out.offsets[count] * (int64_t{sizeof(NodeId)} + options.columns.bytes));
  RequireRoomForEdges(out.offsets[count], kBytesPerDrawnEdge + options.columns.bytes,
                      options.memory);
  out.sources = Array<NodeId>(out.offsets[count]);
  if (options.source_degrees) out.source_degrees = Array<uint32_t>(out.offsets[count]);
  options.plain()  ? DrawUniformly(places, first_edges, options, out)
  : options.placed ? DrawPlaces(places, first_edges, options, out)
                   : PickEdges(places, options, out);
  return out;
}

// `out` has its degrees and offsets.
void MappedPart::DrawUniformly(std::span<const Place> places, std::span<const int64_t> first_edges,
                               const SampleOptions& options, Neighbors& out) const {
  const int64_t count = std::ssize(places);
  // The processor looks up the pages of many lists together, where the waits overlap.
  const auto find_pages = [&](int64_t i) {
    constexpr int64_t kLists = 32;
    for (int64_t at = i + kLists; i % kLists == 0 && at < std::min(i + 2 * kLists, count); ++at)
      __builtin_prefetch(places[at].part->SlotBytes(first_edges[at]));
  };
  if (options.MostEdges() == INT64_MAX) {
    SourceLister lister(out);
    for (int64_t i = 0; i < count; ++i) {
      RequestLists(places, i, options);
      find_pages(i);
      if (i + 8 < count) places[i + 8].part->RequestEdges(first_edges[i + 8]);
      lister.Add(*places[i].part, {first_edges[i], first_edges[i] + out.degrees[i]},
                 out.offsets[i]);
    }
    return lister.Finish();
  }

  std::vector<int64_t> chosen;
  std::vector<Drawn> drawn;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t edges = out.offsets[i + 1] - out.offsets[i];
    find_pages(i);
    chosen.resize(edges);
    if (edges == out.degrees[i]) {
      std::iota(chosen.begin(), chosen.end(), 0);
    } else {
      DrawSubset(out.degrees[i], options.key.With(Index(out.ordinals[i])), chosen);
    }
    for (const int64_t edge : chosen) {
      drawn.push_back({places[i].part, first_edges[i] + edge});
      __builtin_prefetch(places[i].part->SlotBytes(first_edges[i] + edge));
    }
    if (drawn.size() >= EdgesAtOnce(paged_) || i + 1 == count) {
      ReadSources(drawn, out.offsets[i + 1] - std::ssize(drawn), options, out);
      drawn.clear();
    }
  }
}

}  // namespace mqgnn
