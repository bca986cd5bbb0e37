#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "common/base/portable.h"
#include "common/graph/draw.h"
#include "common/graph/part_edges.h"
#include "common/graph/sample_options.h"

namespace mqgnn {

// What a draw reads of its SampleOptions, without an owner of the lists.
struct DrawRules {
  // `place` gives the copy of a list that is to be read.
  static DrawRules Of(const SampleOptions& options, auto place) {
    const HiddenEdges& hidden = options.hidden;
    return {.fanout = options.fanout,
            .key = options.key,
            .draw = options.draw,
            .cached = options.cached,
            .by_type = place(std::span(options.by_type)),
            .hidden_key = hidden.key,
            .buckets = hidden.buckets,
            .hidden = place(std::span(hidden.hidden)),
            .hidden_types = hidden.types,
            .mirrors = place(std::span(hidden.mirrors)),
            .weight_use = options.weight_use};
  }

  constexpr bool hides() const { return !hidden.empty(); }
  constexpr bool Hides(Ordinal source, Ordinal target, int type) const {
    bool joins = type == hidden_types[0] || type == hidden_types[1];
    for (const int mirror : mirrors) joins |= type == mirror;
    if (!joins) return false;
    const int64_t bucket = BucketOfEdge(hidden_key, buckets, source, target);
    bool found = false;
    for (const int64_t each : hidden) found |= each == bucket;
    return found;
  }

  struct Weight {
    int64_t edges = 0;
    double total = 0;
  };
  // Of some consecutive edges of the part's own node in `slot`, from which `most` are drawn. Hidden
  // ones count only in a list that is too long to go through, where one of them matters little.
  constexpr Weight WeightOf(const PartEdges& part, int64_t slot, Range list, int64_t most) const {
    constexpr int64_t kLongestRead = 64;
    if (list.size() > kLongestRead && list.size() > most) {
      const int64_t start = part.offsets[slot];
      return {list.size(), part.WeightUpTo(start, list.end) - part.WeightUpTo(start, list.begin)};
    }
    Weight weight;
    for (int64_t edge = list.begin; edge < list.end; ++edge) {
      if (hides() && Hides(part.OrdinalAt(part.Slot(edge)), part.ordinals[slot], part.TypeOf(edge)))
        continue;
      ++weight.edges;
      weight.total += part.WeightOf(edge);
    }
    return weight;
  }

  int fanout;
  RandomKey key;
  Draw draw;
  NodeLottery cached;
  std::span<const int> by_type;
  RandomKey hidden_key;  // This and the next four as in HiddenEdges.
  int64_t buckets;
  std::span<const int64_t> hidden;
  std::array<int, 2> hidden_types;
  std::span<const int> mirrors;
  WeightUse weight_use;
};

// One node's draw, if that is not plain, on the host or on a GPU. One that is uniform or by weight
// takes time in proportion to its fan-out, after a search; the others look at every edge.
class EdgePicker {
 public:
  struct Ranked {
    double rank;
    int64_t edge;

    constexpr bool operator<(const Ranked& other) const {
      return rank < other.rank || (rank == other.rank && edge < other.edge);
    }
  };

  // The first three have a place for each edge that the node may draw.
  struct Room {
    int64_t* edges;
    float* weights;  // As in Neighbors.
    Ranked* ranked;  // Not needed for a uniform draw.
    // Two places for each of its edges. Without them, it goes through the edges more often.
    int64_t* listed = nullptr;
  };

  // For the part's own node in `slot`. The references must outlive it.
  constexpr EdgePicker(const DrawRules& rules, const PartEdges& part, int64_t slot, Room room)
      : rules_(rules), part_(part), slot_(slot), room_(room) {}

  // Returns the node's degree as in Neighbors. Unless it is `careful`, a uniform draw leaves hidden
  // edges among those that it picks: few nodes draw one, and the host tests many nodes at once.
  MQGNN_PORTABLE uint32_t Pick(bool careful) {
    const RandomKey key = rules_.key.With(Index(part_.ordinals[slot_]));
    const std::span<const int> by_type = rules_.by_type;
    int64_t degree = 0;
    count_ = 0;
    weighted_degree_ = 0;
    for (Range left{part_.offsets[slot_], part_.offsets[slot_ + 1]}; left.size() > 0;) {
      const uint16_t type = by_type.empty() ? 0 : part_.TypeOf(left.begin);
      const int fanout = by_type.empty()         ? rules_.fanout
                         : type < by_type.size() ? by_type[type]
                                                 : 0;
      const int64_t end = by_type.empty() ? left.end : part_.OfType(left, type).end;
      list_ = {left.begin, std::max(end, left.begin + 1)};
      fanout_ = fanout < 0 ? INT64_MAX : fanout;
      key_ = by_type.empty() ? key : key.With(type);
      const int64_t first = count_;
      degree += fanout == 0                      ? list_.size()
                : rules_.draw == Draw::kUniform  ? PickUniformly(careful)
                : rules_.draw == Draw::kByWeight ? PickByWeight()
                : rules_.draw == Draw::kShared   ? PickShared()
                                                 : PickCachedFirst();
      if (rules_.weight_use != WeightUse::kNone) ApplyStoredWeights(first);
      left.begin = list_.end;
    }
    return static_cast<uint32_t>(degree);
  }

  constexpr int64_t count() const { return count_; }  // Of the edges that it has picked.
  constexpr float weighted_degree() const { return static_cast<float>(weighted_degree_); }

 private:
  enum class Kind : uint8_t { kOther, kCached, kHidden };
  struct Census {
    int64_t others = 0;
    int64_t cached = 0;
  };

  constexpr Ordinal SourceOf(int64_t edge) const { return part_.OrdinalAt(part_.Slot(edge)); }
  constexpr bool IsHidden(int64_t edge) const {
    return rules_.hides() &&
           rules_.Hides(SourceOf(edge), part_.ordinals[slot_], part_.TypeOf(edge));
  }
  constexpr Kind KindOf(int64_t edge) const {
    if (IsHidden(edge)) return Kind::kHidden;
    if (rules_.draw < Draw::kCachedFirst || fanout_ == INT64_MAX) return Kind::kOther;
    const int64_t source = part_.Slot(edge);
    return rules_.cached.Has(part_.OrdinalAt(source), part_.DegreeAt(source)) ? Kind::kCached
                                                                              : Kind::kOther;
  }
  constexpr int64_t* ListOf(Kind kind) const {
    return room_.listed + (kind == Kind::kCached ? list_.size() : 0);
  }

  constexpr Census TakeCensus() const {
    Census census;
    for (int64_t edge = list_.begin; edge < list_.end; ++edge) {
      const Kind kind = KindOf(edge);
      if (kind == Kind::kHidden) continue;
      const int64_t at = kind == Kind::kCached ? census.cached++ : census.others++;
      if (room_.listed != nullptr) ListOf(kind)[at] = edge;
    }
    return census;
  }

  // Those that are picked from `first` on stand for so many.
  constexpr void Weigh(int64_t first, int64_t population) const {
    for (int64_t at = first; at < count_; ++at)
      room_.weights[at] = static_cast<float>(population) / static_cast<float>(count_ - first);
  }

  // To those that are picked from `first` on. Draws by weight have used them once already, and get
  // the factors of Des Raj (1956): each draw estimates the whole by those before it, and by itself
  // for all that they have left.
  constexpr void ApplyStoredWeights(int64_t first) {
    const DrawRules::Weight all = rules_.WeightOf(part_, slot_, list_, fanout_);
    weighted_degree_ += all.total;
    double drawn = 0;
    double stood_for = 0;
    for (int64_t at = first; at < count_; ++at) {
      drawn += part_.WeightOf(room_.edges[at]);
      stood_for += room_.weights[at];
    }
    const double divisor = rules_.weight_use == WeightUse::kMean && all.total > 0 ? all.total : 1;
    double left = all.total;
    for (int64_t at = first; at < count_; ++at) {
      const double weight = part_.WeightOf(room_.edges[at]);
      double factor = weight;
      if (rules_.draw != Draw::kByWeight) {
        factor *= room_.weights[at] * static_cast<double>(all.edges) / stood_for;
      } else if (drawn < all.total * (1 - 1e-9)) {
        factor = (left + static_cast<double>(count_ - 1 - at) * weight) /
                 static_cast<double>(count_ - first);
      }
      left -= weight;
      room_.weights[at] = static_cast<float>(factor / divisor);
    }
  }

  // Leaves them positions within the population, and returns them.
  MQGNN_PORTABLE std::span<int64_t> TakePositions(int64_t population, int64_t most, RandomKey key) {
    const int64_t count = std::min(most, population);
    const std::span<int64_t> positions(room_.edges + count_, count);
    if (count < population) {
#ifdef __CUDA_ARCH__
      DrawSmallSubset(population, key, positions.data(), count);
#else
      DrawSubset(population, key, positions);
#endif
    } else {
      for (int64_t at = 0; at < count; ++at) positions[at] = at;
    }
    count_ += count;
    Weigh(count_ - count, population);
    return positions;
  }

  // After a census, which has found so many of that kind.
  MQGNN_PORTABLE void TakeUniformly(Kind kind, int64_t population, int64_t most, RandomKey key) {
    const std::span<int64_t> taken = TakePositions(population, most, key);
    if (room_.listed != nullptr) {
      for (int64_t& at : taken) at = ListOf(kind)[at];
    } else if (most >= population) {
      for (int64_t edge = list_.begin, at = 0; at < population; ++edge) {
        if (KindOf(edge) == kind) taken[at++] = edge;
      }
    } else {
      for (int64_t& at : taken) at += list_.begin;
      for (int64_t edge = list_.begin; edge < list_.end; ++edge) {
        if (KindOf(edge) == kind) continue;
        for (int64_t& at : taken) at += at >= edge ? 1 : 0;
      }
    }
  }

  // Returns how many edges were `eligible`. No rank is negative.
  template <class Eligible, class RankOf>
  MQGNN_PORTABLE int64_t TakeLowest(int64_t most, Eligible eligible, RankOf rank_of) {
    Ranked* heap = room_.ranked;
    int64_t population = 0;
    // A few ranks are worked out before any is compared, so that their reads overlap.
    constexpr int64_t kAtOnce = 32;
    std::array<double, kAtOnce> ranks;
    for (int64_t first = list_.begin; list_.size() > most && first < list_.end; first += kAtOnce) {
      const int64_t count = list_.end - first < kAtOnce ? list_.end - first : kAtOnce;
      for (int64_t at = 0; at < count; ++at)
        ranks[at] = eligible(first + at) ? rank_of(first + at) : -1;
      for (int64_t at = 0; at < count; ++at) {
        const Ranked next{ranks[at], first + at};
        if (next.rank < 0 || (++population > most && !(next < heap[0]))) continue;
        if (population > most) std::pop_heap(heap, heap + most);
        const int64_t size = std::min(population, most);
        heap[size - 1] = next;
        std::push_heap(heap, heap + size);
      }
    }
    if (population > most) {
      std::sort_heap(heap, heap + most);
      for (int64_t at = 0; at < most; ++at) room_.edges[count_++] = heap[at].edge;
      return population;
    }
    const int64_t first = count_;
    for (int64_t edge = list_.begin; edge < list_.end; ++edge) {
      if (eligible(edge)) room_.edges[count_++] = edge;
    }
    return count_ - first;
  }

  // Each of the four ways to pick returns how many edges count. A draw without a hidden edge is
  // uniform among the others, and so is a second one.
  MQGNN_PORTABLE int64_t PickUniformly(bool careful) {
    const int64_t first = count_;
    bool again = false;
    for (int64_t& at : TakePositions(list_.size(), fanout_, key_)) {
      at += list_.begin;
      again = again || (careful && IsHidden(at));
    }
    if (!again) return list_.size();
    count_ = first;
    const int64_t visible = TakeCensus().others;
    TakeUniformly(Kind::kOther, visible, fanout_, key_.With(-1));
    if (visible < fanout_) return visible;
    Weigh(first, list_.size());
    return list_.size();
  }

  MQGNN_PORTABLE int64_t PickShared() {
    const int64_t first = count_;
    const int64_t visible = TakeLowest(
        fanout_, [&](int64_t edge) { return !IsHidden(edge); },
        [&](int64_t edge) { return rules_.key.Uniform(Index(SourceOf(edge))); });
    Weigh(first, visible);
    return visible;
  }

  // Each group is drawn uniformly and weighed by its own size, which is unbiased for any cache.
  MQGNN_PORTABLE int64_t PickCachedFirst() {
    const Census census = TakeCensus();
    const int64_t room = std::max<int64_t>(1, fanout_ - (census.others > 0 ? 1 : 0));
    const int64_t cached = std::min(census.cached, room);
    const bool just_one = rules_.draw == Draw::kOneUncached && cached > 0;
    TakeUniformly(Kind::kCached, census.cached, cached, key_.With(0));
    TakeUniformly(Kind::kOther, census.others,
                  just_one ? 1 : std::max<int64_t>(1, fanout_ - cached), key_.With(1));
    return census.others + census.cached;
  }

  // Each draw is a point among the weights that are left. It ends early where rounding would
  // decide. Those that are taken stay in the order of the edges, with the weight before each.
  MQGNN_PORTABLE void DrawBySearch() {
    const double low = part_.WeightUpTo(part_.offsets[slot_], list_.begin);
    const double high = part_.WeightUpTo(part_.offsets[slot_], list_.end);
    Ranked* taken = room_.ranked;
    double left = high - low;
    for (int64_t size = 0; size < fanout_ && left > 1e-7 * high; ++size) {
      double goal = low + key_.Uniform(-1 - size) * left;
      int64_t place = 0;
      for (; place < size && taken[place].rank <= goal; ++place)
        goal += part_.WeightOf(taken[place].edge);
      const PartEdges::Weighed drawn = part_.EdgeAtWeight(list_, low, goal);
      if (part_.WeightOf(drawn.edge) == 0 || (place < size && drawn.edge >= taken[place].edge) ||
          (place > 0 && drawn.edge <= taken[place - 1].edge))
        return;
      for (int64_t at = size; at > place; --at) taken[at] = taken[at - 1];
      taken[place] = {drawn.before, drawn.edge};
      left -= part_.WeightOf(drawn.edge);
      if (!IsHidden(drawn.edge)) room_.edges[count_++] = drawn.edge;
    }
  }

  MQGNN_PORTABLE int64_t PickByWeight() {
    constexpr int64_t kLargestSearchedFanout = 256;  // A search steps over all that are taken.
    const int64_t positive =
        list_.size() - part_.WeightlessBefore(list_.end) + part_.WeightlessBefore(list_.begin);
    const int64_t first = count_;
    if (fanout_ < positive && fanout_ <= kLargestSearchedFanout) DrawBySearch();
    const std::span<const int64_t> searched(room_.edges + first, count_ - first);
    const auto eligible = [&](int64_t edge) {
      bool free = part_.WeightOf(edge) > 0;
      for (const int64_t other : searched) free &= other != edge;
      return free && !IsHidden(edge);
    };
    // A race of exponential clocks (Efraimidis and Spirakis, 2006).
    const auto clock = [&](int64_t edge) {
      return -log1p(-key_.Uniform(Index(SourceOf(edge)))) / part_.WeightOf(edge);
    };
    const int64_t wanted = fanout_ - (count_ - first);
    const bool too_few = wanted > 0 && TakeLowest(wanted, eligible, clock) < wanted;
    Weigh(first, too_few ? count_ - first : positive);
    return too_few && rules_.hides() ? TakeCensus().others : list_.size();
  }

  const DrawRules& rules_;
  const PartEdges& part_;
  int64_t slot_;
  Room room_;
  int64_t count_ = 0;
  double weighted_degree_ = 0;
  Range list_;  // The edges that are drawn from together, for which the next two are.
  int64_t fanout_ = 0;
  RandomKey key_;
};

}  // namespace mqgnn
