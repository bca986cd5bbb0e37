// How a MappedPart finds the events that are visible at a moment.

#include "common/base/chunks.h"
#include "common/base/page_requests.h"
#include "common/graph/edge_data.h"
#include "common/graph/mapped_part.h"

namespace mqgnn {
namespace {

// A timed part's lists. A *rank* is an edge's number, or its place in the order by source.
class TimedLists {
 public:
  TimedLists(const StoredPart& part, const PartEdges& edges)
      : part_(&part),
        edges_(&edges),
        times_(Values<double>(kTimeColumn)),
        reversed_(Values<uint8_t>(kReversedColumn)),
        by_source_(Values<uint32_t>(kBySourceColumn)) {
    if (!part.edge_columns.contains(kFeatureColumn)) return;
    features_ = Values<float>(kFeatureColumn);
    width_ = part.edge_columns.find(kFeatureColumn)->second.row_bytes / 4;
  }

  struct Found {
    const TimedLists* lists;
    int64_t last;  // The rank of the latest visible event.
    int64_t list;  // For ranks by source: the node's first edge. Otherwise negative.
    double time;   // Of the query.

    int64_t EdgeAt(int64_t rank) const { return list < 0 ? rank : list + lists->by_source_[rank]; }
  };

  int64_t width() const { return width_; }

  // A search waits for one line after another, so it is quicker to ask for all of a short list's.
  void RequestList(int64_t slot, bool by_source, PageRequests& pages) const {
    const Range list{part_->offsets[slot], part_->offsets[slot + 1]};
    part_->RequestTypes(slot);
    Request(reversed_ + list.begin, list.size(), pages);
    if (!by_source) return Request(times_ + list.begin, list.size(), pages);
    Request(by_source_ + list.begin, list.size(), pages);
    Request(part_->SlotBytes(list.begin), list.size() * part_->slot_bytes, pages);
  }

  // Passes each type and direction that has visible events to `visit`, with where they are.
  template <class Visit>
  void Find(int64_t slot, const EventQuery& query, const EventOptions& options, Visit visit) const {
    const Range list{part_->offsets[slot], part_->offsets[slot + 1]};
    for (int64_t begin = list.begin, end = 0; begin < list.end; begin = end) {
      const uint16_t type = part_->TypeOf(begin);
      const uint8_t reversed = reversed_[begin];
      const auto alike = [&](int64_t e) {
        return reversed_[e] == reversed && part_->TypeOf(e) == type;
      };
      end = alike(list.end - 1) ? list.end : Bisect(begin + 1, list.end, alike);
      Found found{this, 0, query.source == kAnySource ? -1 : list.begin, query.time};
      const Range ranks =
          found.list < 0 ? Range{begin, end} : From(query.source, {begin, end}, found);
      const auto first_at = [&](double time) {
        return Bisect(ranks.begin, ranks.end,
                      [&](int64_t rank) { return times_[found.EdgeAt(rank)] < time; });
      };
      const int64_t past = first_at(query.time);
      const bool ends = options.window < INFINITY && past > ranks.begin &&
                        times_[found.EdgeAt(past - 1)] != kAlways;
      const int64_t visible = past - (ends ? first_at(query.time - options.window) : ranks.begin);
      if (visible <= 0) continue;
      found.last = past - 1;
      visit(EventRun{type, reversed != 0, static_cast<uint32_t>(visible),
                     static_cast<uint32_t>(std::min(visible, options.FanoutOf(type)))},
            found);
    }
  }

  void RequestEvents(Range edges, PageRequests& pages) const {
    Request(part_->SlotBytes(edges.begin), edges.size() * part_->slot_bytes, pages);
    Request(features_ + edges.begin * width_, edges.size() * width_, pages);
  }

  void Read(const Found& found, std::span<const int64_t> places, int64_t to, Events& out) const {
    float* features = out.features.data() + to * width_;
    for (const int64_t place : places) {
      const int64_t edge = found.EdgeAt(found.last - place);
      out.sources[to] = part_->NodeAt(part_->Slot(edge));
      out.times[to++] = times_[edge];
      for (const float value : std::span(features_ + edge * width_, width_)) *features++ = value;
    }
  }

 private:
  template <class T>
  void Request(const T* values, int64_t count, PageRequests& pages) const {
    const std::span bytes = std::as_bytes(std::span(values, count));
    if (part_->paged && bytes.size() <= 32 << 10) pages.Add(values, count);
    for (size_t at = 0; bytes.size() <= 2 << 10 && at < bytes.size(); at += 64)
      __builtin_prefetch(&bytes[at]);
  }

  template <class T>
  const T* Values(std::string_view column) const {
    const auto found = part_->edge_columns.find(column);
    if (found == part_->edge_columns.end()) throw InputError("the dataset has no times");
    return reinterpret_cast<const T*>(found->second.data);
  }

  Range From(Ordinal source, Range ranks, const Found& order) const {
    const auto source_at = [&](int64_t rank) {
      return edges_->OrdinalAt(edges_->Slot(order.EdgeAt(rank)));
    };
    const int64_t first =
        Bisect(ranks.begin, ranks.end, [&](int64_t rank) { return source_at(rank) < source; });
    if (first == ranks.end || source_at(first) != source) return {first, first};
    return {first,
            Bisect(first, ranks.end, [&](int64_t rank) { return source_at(rank) <= source; })};
  }

  const StoredPart* part_;
  const PartEdges* edges_;
  const double* times_;
  const uint8_t* reversed_;
  const uint32_t* by_source_;
  const float* features_ = nullptr;
  int64_t width_ = 0;
};

void ReadEvents(std::span<const TimedLists::Found> found, const EventOptions& options,
                int64_t at_once, Events& out) {
  std::vector<int64_t> places;
  PageRequests pages;
  for (int64_t to = 0; const Range some : Chunks(std::ssize(found), at_once)) {
    for (int64_t run = some.begin; run < some.end; ++run) {
      const int64_t end = found[run].last + 1;
      const EventRun counts = out.runs[run];
      if (found[run].list < 0)
        found[run].lists->RequestEvents(
            {end - (options.uniform ? counts.visible : counts.drawn), end}, pages);
    }
    pages.Send();
    for (int64_t run = some.begin; run < some.end; to += out.runs[run++].drawn) {
      places.resize(out.runs[run].drawn);
      options.Draw(found[run].time, out.runs[run].visible, places);
      found[run].lists->Read(found[run], places, to, out);
    }
  }
}

}  // namespace

std::future<Events> MappedPart::Recall(std::span<const EventQuery> queries,
                                       const EventOptions& options) {
  return std::async(std::launch::deferred, [=, this] { return RecallNow(queries, options); });
}

Events MappedPart::RecallNow(std::span<const EventQuery> queries,
                             const EventOptions& options) const {
  std::vector<TimedLists> lists;
  lists.reserve(held_.size());
  for (size_t part = 0; part < held_.size(); ++part) lists.emplace_back(held_[part], edges_[part]);
  const int64_t count = std::ssize(queries);
  Events out{.ordinals = Array<Ordinal>(count), .offsets = Array<int64_t>(count + 1, 0)};
  std::vector<EventRun> runs;
  std::vector<TimedLists::Found> found;
  runs.reserve(2 * count);
  found.reserve(2 * count);
  int64_t events = 0;
  // Each stage asks for the memory of many queries before the next waits for any.
  const int64_t at_once = paged_ ? 2048 : 8;
  std::vector<Place> places;
  PageRequests pages;
  for (const Range some : Chunks(count, at_once)) {
    places.clear();
    for (const EventQuery& query : Within(queries, some)) {
      const auto [part, slot] = places.emplace_back(PlaceOf(query.node));
      __builtin_prefetch(&part->offsets[slot]);
      __builtin_prefetch(&part->ordinals[slot]);
      if (paged_) pages.Add(&part->offsets[slot], 2);
    }
    pages.Send();
    for (int64_t at = some.begin; const auto [part, slot] : places)
      lists[part - held_.data()].RequestList(slot, queries[at++].source != kAnySource, pages);
    pages.Send();
    for (int64_t at = some.begin; const auto [part, slot] : places) {
      lists[part - held_.data()].Find(slot, queries[at], options,
                                      [&](EventRun run, const TimedLists::Found& where) {
                                        runs.push_back(run);
                                        found.push_back(where);
                                        events += run.drawn;
                                      });
      out.ordinals[at] = part->ordinals[slot];
      out.offsets[++at] = std::ssize(runs);
    }
  }
  const int64_t width = lists.empty() ? 0 : lists[0].width();
  CheckReplySize(events * (16 + 4 * width));
  RequireRoomForEdges(events, kBytesPerDrawnEdge + 8 * width, options.memory);
  out.runs = Array<EventRun>::CopyOf(runs);
  out.sources = Array<NodeId>(events);
  out.times = Array<double>(events);
  out.features = Array<float>(events * width);
  ReadEvents(found, options, at_once, out);
  return out;
}

}  // namespace mqgnn
