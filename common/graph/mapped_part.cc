#include "common/graph/mapped_part.h"

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/page_requests.h"

namespace mqgnn {
namespace {

constexpr size_t kQueriesAtOnce = 256;
constexpr int64_t kPagedRowsAtOnce = 4096;

PartEdges EdgesInPlace(const StoredPart& part, const WeightIndex& index) {
  const auto place = [](auto values) { return values.empty() ? nullptr : values.data(); };
  return PartEdges::Of(part, index, place, place);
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
      max_reply_bytes_(max_reply_bytes),
      edge_types_(std::max<int64_t>(std::ssize(info.edge_types), 1)),
      timed_(info.timed()) {
  for (const StoredPart& part : held_) {
    by_index_[part.index] = &part;
    paged_ |= part.paged;
    edges_.push_back(EdgesInPlace(part, {}));
  }
}

std::future<EdgeAnswers> MappedPart::Ask(std::span<const EdgeQuery> queries) {
  return std::async(std::launch::deferred, [=, this] { return AskNow(queries); });
}

const std::vector<PartEdges>& MappedPart::EdgesFor(bool weights) const {
  if (!weights) return edges_;
  std::call_once(weighed_, [this] {
    for (const StoredPart& part : held_)
      weighed_edges_.push_back(EdgesInPlace(part, weight_indices_.emplace_back(part)));
  });
  if (std::ranges::any_of(weight_indices_, &WeightIndex::has_negative)) {
    throw InputError(
        "some of the dataset's edge weights are negative, so they can be neither chances nor "
        "shares of a mean; partition its input again, which makes them a feature of the edges, or "
        "with --weight-column none");
  }
  return weighed_edges_;
}

EdgeAnswers MappedPart::AskNow(std::span<const EdgeQuery> queries) {
  const bool weighs = std::ranges::count(queries, EdgeQuery::Kind::kByWeight, &EdgeQuery::kind) > 0;
  const PartEdges* parts = EdgesFor(weighs).data();
  EdgeAnswers out{Array<EdgeAnswer>(std::ssize(queries))};
  struct Pending {
    const PartEdges* part;
    PartEdges::Choice choice;  // Its edge, and later that edge's slot.
  };
  std::array<Pending, kQueriesAtOnce> pending;
  PageRequests pages;
  for (EdgeAnswer* answers = out.answers.data(); !queries.empty();) {
    const size_t count = std::min(pending.size(), queries.size());
    for (size_t i = 0; i < count; ++i) {
      if (queries[i].kind > EdgeQuery::Kind::kFind) throw InputError("a query is of no known kind");
      const auto [part, slot] = PlaceOf(queries[i].node);
      __builtin_prefetch(&part->offsets[slot]);
      if (paged_) pages.Add(&part->offsets[slot], 2);
      pending[i].part = parts + (part - held_.data());
    }
    pages.Send();
    for (size_t i = 0; i < count; ++i) pending[i].choice = pending[i].part->Choose(queries[i]);
    for (size_t i = 0; paged_ && i < count; ++i) {
      const auto [part, choice] = pending[i];
      if (choice.edge != PartEdges::kNoEdge) pages.Add(held_[part - parts].SlotBytes(choice.edge));
    }
    pages.Send();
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

MappedPart::Place MappedPart::PlaceOf(NodeId node) const {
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
  PageRequests pages;
  for (int64_t i = 0; paged_ && i < addresses.size(); ++i)
    pages.Add(reinterpret_cast<const std::byte*>(addresses[i]), column.row_bytes());
  pages.Send();
  return addresses;
}

MappedPart::EdgeCount MappedPart::CountEdges(std::span<const NodeId> nodes,
                                             const SampleOptions& options) const {
  EdgeCount count;
  const auto most_of = options.MostEdgesByDegree();
  for (const NodeId node : nodes) {
    const auto [part, slot] = PlaceOf(node);
    const int64_t degree = part->DegreeAt(slot);
    const int64_t edges = most_of(degree);
    count = {count.total + edges,
             std::max(count.most, options.plain() ? edges : std::max(edges, degree))};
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
  PageRequests pages;
  if (column.ragged) {
    for (int64_t i = 0; paged_ && i < places.size(); ++i) {
      const StoredPart::ColumnData& stored = *columns[places[i].part->index];
      const int64_t at = places[i].slot - stored.first_slot;
      if (at >= 0 && at + 1 < std::ssize(stored.offsets)) pages.Add(&stored.offsets[at], 2);
    }
    pages.Send();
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
    if (paged_ && i % kPagedRowsAtOnce == 0) {
      for (int64_t at = i; at < std::min(i + kPagedRowsAtOnce, places.size()); ++at)
        pages.Add(row(at).data(), std::ssize(row(at)));
      pages.Send();
    }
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
