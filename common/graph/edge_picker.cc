#include "common/graph/edge_picker.h"

#include <cmath>
#include <numeric>

#include "common/base/error.h"
#include "common/graph/draw.h"

namespace mqgnn {
namespace {

int64_t WeightlessBefore(const DrawnPart& part, int64_t end) {
  const int64_t mark = end / PartEdges::kEdgesPerSum;
  int64_t count = part.weightless[mark];
  for (int64_t edge = mark * PartEdges::kEdgesPerSum; edge < end; ++edge)
    count += part.edges.WeightOf(edge) == 0 ? 1 : 0;
  return count;
}

Ordinal SourceOf(const StoredPart& part, int64_t edge) { return part.OrdinalAt(part.Slot(edge)); }

}  // namespace

std::vector<int64_t> CountWeightless(const StoredPart& part) {
  std::vector<int64_t> counts(part.edge_weights.size() / PartEdges::kEdgesPerSum + 2);
  for (size_t edge = 0; edge < part.edge_weights.size(); ++edge)
    counts[edge / PartEdges::kEdgesPerSum + 1] += part.edge_weights[edge] > 0 ? 0 : 1;
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return counts;
}

bool EdgePicker::IsHidden(const List& list, int64_t edge) const {
  const StoredPart& part = list.part.stored;
  return hides() &&
         options_.hidden.Has(SourceOf(part, edge), part.ordinals[list.slot], part.TypeOf(edge));
}

void EdgePicker::FindVisible(const List& list) {
  edges_.clear();
  for (int64_t edge = list.edges.begin; edge < list.edges.end; ++edge) {
    if (!IsHidden(list, edge)) edges_.push_back(edge);
  }
}

// Those that are picked from `first` on stand for so many.
void EdgePicker::Weigh(size_t first, int64_t population) {
  const std::span some = std::span(*picked_).subspan(first);
  for (Picked& each : some)
    each.weight = static_cast<float>(population) / static_cast<float>(some.size());
}

void EdgePicker::TakeUniformly(std::span<const int64_t> edges, int64_t count, RandomKey key) {
  const size_t first = picked_->size();
  positions_.resize(std::min(count, std::ssize(edges)));
  if (count < std::ssize(edges)) {
    DrawSubset(std::ssize(edges), key, positions_);
  } else {
    std::iota(positions_.begin(), positions_.end(), 0);
  }
  for (const int64_t at : positions_) picked_->push_back({edges[at]});
  Weigh(first, std::ssize(edges));
}

template <class RankOf>
void EdgePicker::TakeLowest(int64_t count, RankOf rank_of) {
  if (count >= std::ssize(edges_)) return TakeUniformly(edges_, count, {});
  lowest_.clear();
  for (const int64_t edge : edges_) lowest_.emplace_back(rank_of(edge), edge);
  std::ranges::partial_sort(lowest_, lowest_.begin() + count);
  for (const auto& [rank, edge] : std::span(lowest_).first(count)) picked_->push_back({edge});
  Weigh(picked_->size() - count, std::ssize(edges_));
}

// Each group is drawn uniformly and weighed by its own size, which is unbiased for any cache.
void EdgePicker::TakeCachedFirst(const List& list) {
  const StoredPart& part = list.part.stored;
  cached_.clear();
  std::erase_if(edges_, [&](int64_t edge) {
    const int64_t source = part.Slot(edge);
    if (!options_.cached.Has(part.OrdinalAt(source), part.DegreeAt(source))) return false;
    cached_.push_back(edge);
    return true;
  });
  const int64_t room = std::max<int64_t>(1, list.fanout - (edges_.empty() ? 0 : 1));
  const int64_t cached = std::min(std::ssize(cached_), room);
  const bool just_one = options_.draw == Draw::kOneUncached && cached > 0;
  TakeUniformly(cached_, cached, list.key.With(0));
  TakeUniformly(edges_, just_one ? 1 : std::max<int64_t>(1, list.fanout - cached),
                list.key.With(1));
}

int64_t EdgePicker::PickByScan(const List& list) {
  FindVisible(list);
  const int64_t visible = std::ssize(edges_);
  if (list.fanout == INT64_MAX) {
    TakeUniformly(edges_, list.fanout, {});
  } else if (options_.draw == Draw::kShared) {
    TakeLowest(list.fanout, [&](int64_t edge) {
      return options_.key.Uniform(Index(SourceOf(list.part.stored, edge)));
    });
  } else {
    TakeCachedFirst(list);
  }
  return visible;
}

// A draw without a hidden edge is uniform among the others, and so is a second one.
int64_t EdgePicker::PickUniformly(const List& list, bool again) {
  const size_t first = picked_->size();
  const int64_t stored = list.edges.size();
  positions_.resize(std::min(list.fanout, stored));
  if (list.fanout < stored) {
    DrawSubset(stored, list.key, positions_);
  } else {
    std::iota(positions_.begin(), positions_.end(), 0);
  }
  const auto hidden = [&](int64_t at) { return IsHidden(list, list.edges.begin + at); };
  if (again && std::ranges::any_of(positions_, hidden)) {
    FindVisible(list);
    TakeUniformly(edges_, list.fanout, list.key.With(-1));
    if (std::ssize(edges_) < list.fanout) return std::ssize(edges_);
  } else {
    for (const int64_t at : positions_) picked_->push_back({list.edges.begin + at});
  }
  Weigh(first, stored);
  return stored;
}

// Each draw is a point among the weights that are left. It ends early where rounding would decide.
void EdgePicker::DrawBySearch(const List& list, int64_t positive, size_t first) {
  const PartEdges& edges = list.part.edges;
  const int64_t start = edges.offsets[list.slot];
  const double low = edges.WeightUpTo(start, list.edges.begin);
  const double high = edges.WeightUpTo(start, list.edges.end);
  for (double left = high - low; std::cmp_less(picked_->size() - first, list.fanout) &&
                                 std::ssize(taken_) < positive && left > 1e-7 * high;) {
    double goal = low + list.key.Uniform(-1 - std::ssize(taken_)) * left;
    auto place = taken_.begin();
    for (; place != taken_.end() && place->before <= goal; ++place)
      goal += edges.WeightOf(place->edge);
    const PartEdges::Weighed drawn = edges.EdgeAtWeight(list.edges, low, goal);
    if (edges.WeightOf(drawn.edge) == 0 || (place != taken_.end() && drawn.edge >= place->edge) ||
        (place != taken_.begin() && drawn.edge <= (place - 1)->edge))
      return;
    taken_.insert(place, drawn);
    left -= edges.WeightOf(drawn.edge);
    if (!IsHidden(list, drawn.edge)) picked_->push_back({drawn.edge});
  }
}

int64_t EdgePicker::PickByWeight(const List& list) {
  constexpr int64_t kLargestSearchedFanout = 256;  // A search steps over all that are taken.
  const DrawnPart& part = list.part;
  if (part.stored.edge_weights.empty()) throw InputError("the dataset has no edge weights");
  int64_t positive = list.edges.size();
  if (part.weightless.back() > 0)
    positive -= WeightlessBefore(part, list.edges.end) - WeightlessBefore(part, list.edges.begin);
  const size_t first = picked_->size();
  taken_.clear();
  if (list.fanout < positive && list.fanout <= kLargestSearchedFanout)
    DrawBySearch(list, positive, first);
  if (const int64_t wanted = list.fanout - static_cast<int64_t>(picked_->size() - first);
      wanted > 0) {
    FindVisible(list);
    const int64_t visible = std::ssize(edges_);
    std::erase_if(edges_, [&](int64_t edge) {
      return part.edges.WeightOf(edge) == 0 ||
             std::ranges::binary_search(taken_, edge, {}, &PartEdges::Weighed::edge);
    });
    // A race of exponential clocks (Efraimidis and Spirakis, 2006).
    TakeLowest(wanted, [&](int64_t edge) {
      return -std::log1p(-list.key.Uniform(Index(SourceOf(part.stored, edge)))) /
             part.edges.WeightOf(edge);
    });
    if (std::ssize(edges_) < wanted) {
      Weigh(first, static_cast<int64_t>(picked_->size() - first));
      return visible;
    }
  }
  Weigh(first, positive);
  return list.edges.size();
}

uint32_t EdgePicker::PickEachType(const DrawnPart& part, int64_t slot, bool again,
                                  std::vector<Picked>& picked) {
  picked_ = &picked;
  const RandomKey key = options_.key.With(Index(part.stored.ordinals[slot]));
  const std::vector<int>& by_type = options_.by_type;
  int64_t degree = 0;
  for (Range left{part.stored.offsets[slot], part.stored.offsets[slot + 1]}; left.size() > 0;) {
    const uint16_t type = by_type.empty() ? 0 : part.stored.TypeOf(left.begin);
    const int fanout = by_type.empty()         ? options_.fanout
                       : type < by_type.size() ? by_type[type]
                                               : 0;
    const int64_t end = by_type.empty() ? left.end : part.edges.OfType(left, type).end;
    const List list{part,
                    slot,
                    {left.begin, std::max(end, left.begin + 1)},
                    fanout < 0 ? INT64_MAX : fanout,
                    by_type.empty() ? key : key.With(type)};
    degree += fanout == 0                        ? list.edges.size()
              : options_.draw == Draw::kUniform  ? PickUniformly(list, again)
              : options_.draw == Draw::kByWeight ? PickByWeight(list)
                                                 : PickByScan(list);
    left.begin = list.edges.end;
  }
  return static_cast<uint32_t>(degree);
}

}  // namespace mqgnn
