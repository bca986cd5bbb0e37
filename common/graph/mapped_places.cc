// MappedPart's answer to a Sample that is `placed`.

#include <numeric>

#include "common/graph/draw.h"
#include "common/graph/mapped_part.h"

namespace mqgnn {
namespace {

// Edges that are chosen before any is read, so that many wait for memory at once.
constexpr int64_t kPlacesAtOnce = 1024;

// The edges of one type that a node may draw: those of the input, and any added reverses.
struct Visible {
  int64_t size() const { return runs[0].size() + runs[1].size(); }
  int64_t EdgeAt(int64_t at) const {
    return at < runs[0].size() ? runs[0].begin + at : runs[1].begin + at - runs[0].size();
  }

  std::array<Range, 2> runs;
};

Visible VisibleAt(const PartEdges& part, Range list, double time) {
  const bool both = part.reversed != nullptr && part.reversed[list.end - 1] != 0;
  const int64_t turn =
      both ? Bisect(list.begin, list.end, [&](int64_t e) { return part.reversed[e] == 0; })
           : list.end;
  const auto earlier = [&](int64_t e) { return part.times[e] < time; };
  return {{Range{list.begin, Bisect(list.begin, turn, earlier)},
           Range{turn, Bisect(turn, list.end, earlier)}}};
}

Visible LatestOf(const PartEdges& part, const Visible& all, int64_t count) {
  const auto& [given, added] = all.runs;
  if (count >= all.size()) return all;
  if (added.size() == 0) return {{Range{given.end - count, given.end}}};
  Visible latest{{Range{given.end, given.end}, Range{added.end, added.end}}};
  for (auto& [one, other] = latest.runs; count-- > 0;) {
    const bool first =
        other.begin == added.begin ||
        (one.begin > given.begin && part.times[one.begin - 1] >= part.times[other.begin - 1]);
    --(first ? one : other).begin;
  }
  return latest;
}

class PlacePicker {
 public:
  PlacePicker(const SampleOptions& options, Neighbors& out) : options_(options), out_(out) {}

  int64_t count() const { return count_; }

  void AddNode(const StoredPart& stored, const PartEdges& part, Range left, RandomKey key,
               double time) {
    const std::span<const int> by_type = options_.by_type;
    while (left.size() > 0) {
      const uint16_t type = by_type.empty() ? 0 : part.TypeOf(left.begin);
      const int64_t end = by_type.empty() ? left.end : part.OfType(left, type).end;
      const Range list{left.begin, std::max(end, left.begin + 1)};
      const int fanout = by_type.empty()         ? options_.fanout
                         : type < by_type.size() ? by_type[type]
                                                 : 0;
      left.begin = list.end;
      if (fanout == 0) continue;
      Visible visible{{list}};
      if (part.times != nullptr && part.times[list.end - 1] != kAlways) {
        visible = VisibleAt(part, list, time);
        if (options_.latest && fanout > 0) visible = LatestOf(part, visible, fanout);
      }
      Choose(part, visible, fanout, {key.Bits(type)});
      if (!out_.types.empty()) std::fill_n(out_.types.data() + count_, chosen_.size(), type);
      for (const int64_t at : chosen_) {
        const int64_t edge = visible.EdgeAt(at);
        __builtin_prefetch(stored.SlotBytes(edge));
        waiting_.push_back({&stored, edge});
        out_.places[count_++] = static_cast<uint32_t>(edge - list.begin);
      }
    }
    if (std::ssize(waiting_) >= kPlacesAtOnce) Read();
  }

  // Fills in the sources and the values of the edges that have been added since it was last called.
  void Read() {
    const int64_t first = count_ - std::ssize(waiting_);
    for (size_t at = 0; options_.edge_weights && at < waiting_.size(); ++at) {
      const auto [part, edge] = waiting_[at];
      out_.edge_weights[first + at] = part->edge_weights.empty() ? 1 : part->edge_weights[edge];
    }
    ReadColumns(out_.edge_data.data() + first * options_.columns.bytes);
    for (auto& [part, at] : waiting_) part->RequestSource(at = part->Slot(at), false);
    for (NodeId* to = out_.sources.data() + first; const auto [part, slot] : waiting_)
      *to++ = part->NodeAt(slot);
    waiting_.clear();
  }

 private:
  struct Waiting {
    const StoredPart* part;
    int64_t at;  // An edge, and later its source's slot.
  };

  void ReadColumns(std::byte* start) const {
    for (const std::string& name : options_.columns.names) {
      const StoredPart* known = nullptr;
      StoredPart::EdgeColumnData column;
      for (int64_t at = 0; const auto [part, edge] : waiting_) {
        if (std::exchange(known, part) != part) column = part->edge_columns.at(name);
        std::copy_n(column.data + edge * column.row_bytes, column.row_bytes,
                    start + at++ * options_.columns.bytes);
      }
      start += column.row_bytes;
    }
  }

  void Choose(const PartEdges& part, const Visible& visible, int fanout, RandomKey key) {
    const int64_t population = visible.size();
    const bool all = fanout < 0 || population == 0 || (!options_.replace && fanout >= population);
    chosen_.resize(all ? population : fanout);
    if (all) {
      std::iota(chosen_.begin(), chosen_.end(), 0);
    } else if (options_.draw == Draw::kByWeight) {
      options_.replace ? DrawByWeight(part, visible, key) : RaceByWeight(part, visible, key);
    } else if (options_.replace) {
      for (int64_t i = 0; int64_t& at : chosen_) at = key.Below(population, i++);
    } else {
      DrawSubset(population, key, chosen_);
    }
  }

  void DrawByWeight(const PartEdges& part, const Visible& visible, RandomKey key) {
    ranked_.resize(visible.size());
    double total = 0;
    for (int64_t at = 0; at < visible.size(); ++at)
      ranked_[at].first = total += part.WeightOf(visible.EdgeAt(at));
    if (!(total > 0)) chosen_.clear();
    for (int64_t i = 0; int64_t& at : chosen_) {
      const double goal = key.Uniform(i++) * total;
      at = Bisect(0, visible.size() - 1, [&](int64_t e) { return ranked_[e].first <= goal; });
    }
  }

  // A race of exponential clocks (Efraimidis and Spirakis, 2006). Edges without weight come last.
  void RaceByWeight(const PartEdges& part, const Visible& visible, RandomKey key) {
    ranked_.resize(visible.size());
    for (int64_t at = 0; at < visible.size(); ++at) {
      const double weight = part.WeightOf(visible.EdgeAt(at));
      ranked_[at] = {weight > 0 ? -std::log1p(-key.Uniform(at)) / weight : INFINITY, at};
    }
    std::ranges::partial_sort(ranked_, ranked_.begin() + std::ssize(chosen_));
    for (size_t i = 0; i < chosen_.size(); ++i) chosen_[i] = ranked_[i].second;
  }

  const SampleOptions& options_;
  Neighbors& out_;
  int64_t count_ = 0;
  std::vector<Waiting> waiting_;
  std::vector<int64_t> chosen_;
  std::vector<std::pair<double, int64_t>> ranked_;
};

// A search waits for one line after another, so it is quicker to ask for all of a short list's.
template <class T>
void RequestList(const T* values, Range list) {
  constexpr int64_t kMostBytes = 1 << 10;
  if (values == nullptr || list.size() == 0) return;
  const std::span bytes = std::as_bytes(std::span(values + list.begin, list.size()));
  __builtin_prefetch(&bytes.back());
  for (size_t at = 0; at < bytes.size(); at += std::max<size_t>(64, 64 * bytes.size() / kMostBytes))
    __builtin_prefetch(&bytes[at]);
}

}  // namespace

// `out` has room for the most that the nodes can draw, and is cut to what they do.
void MappedPart::DrawPlaces(std::span<const Place> places, std::span<const int64_t> first_edges,
                            const SampleOptions& options, Neighbors& out) const {
  constexpr int64_t kAhead = 6;
  constexpr int64_t kLists = 32;
  const int64_t count = std::ssize(places);
  const int64_t room = out.sources.size();
  if (options.occasions && options.occasions->size() != count)
    throw InputError("a draw needs an occasion for each node");
  if (options.source_degrees || options.weight_use != WeightUse::kNone ||
      !options.hidden.hidden.empty() || options.draw > Draw::kByWeight)
    throw InputError("a draw that gives places is uniform or by weight, and estimates nothing");
  out.places = Array<uint32_t>(room);
  if (!options.by_type.empty()) out.types = Array<uint16_t>(room);
  if (options.edge_weights) out.edge_weights = Array<float>(room);
  if (options.columns.bytes > 0) out.edge_data = Array<std::byte>(room * options.columns.bytes);
  const auto edges_of = [&](int64_t i) -> const PartEdges& {
    return edges_[places[i].part - held_.data()];
  };
  const auto list_of = [&](int64_t i) {
    return Range{first_edges[i], first_edges[i] + out.degrees[i]};
  };
  PlacePicker picker(options, out);
  for (int64_t i = 0; i < count; ++i) {
    RequestLists(places, i, options);
    // The processor looks up the pages of many lists together, where the waits overlap.
    for (int64_t at = i + kLists; i % kLists == 0 && at < std::min(i + 2 * kLists, count); ++at) {
      const PartEdges& later = edges_of(at);
      __builtin_prefetch(places[at].part->SlotBytes(first_edges[at]));
      if (later.types != nullptr) __builtin_prefetch(later.types + first_edges[at]);
      if (later.times != nullptr) __builtin_prefetch(later.times + first_edges[at]);
    }
    if (i + kAhead < count) {
      RequestList(edges_of(i + kAhead).types, list_of(i + kAhead));
      RequestList(edges_of(i + kAhead).times, list_of(i + kAhead));
    }
    if (options.needs_weights() && edges_of(i).weights == nullptr && out.degrees[i] > 0)
      throw InputError("the dataset has no edge weights");
    const Occasion occasion = options.occasions ? (*options.occasions)[i] : Occasion();
    picker.AddNode(*places[i].part, edges_of(i), list_of(i),
                   {options.key.With(occasion.salt).Bits(Index(out.ordinals[i]))}, occasion.time);
    out.offsets[i + 1] = picker.count();
  }
  picker.Read();
  out.sources.Truncate(picker.count());
  out.places.Truncate(picker.count());
  out.edge_data.Truncate(picker.count() * options.columns.bytes);
  if (options.edge_weights) out.edge_weights.Truncate(picker.count());
  if (!out.types.empty()) out.types.Truncate(picker.count());
}

}  // namespace mqgnn
