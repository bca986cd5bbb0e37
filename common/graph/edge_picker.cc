#include "common/graph/edge_picker.h"

#include <cmath>

#include "common/base/error.h"
#include "common/graph/draw.h"

namespace mqgnn {
namespace {

float Ratio(int64_t population, int64_t drawn) {
  return static_cast<float>(population) / static_cast<float>(drawn);
}

}  // namespace

void EdgePicker::TakeUniformly(std::span<const int64_t> edges, int64_t count, RandomKey key) {
  if (count >= std::ssize(edges)) {
    for (const int64_t edge : edges) picked_.push_back({edge, 1});
    return;
  }
  positions_.resize(count);
  DrawSubset(std::ssize(edges), key, positions_);
  for (const int64_t at : positions_)
    picked_.push_back({edges[at], Ratio(std::ssize(edges), count)});
}

template <class RankOf>
void EdgePicker::TakeLowest(int64_t count, RankOf rank_of) {
  if (count >= std::ssize(edges_)) return TakeUniformly(edges_, count, {});
  lowest_.clear();
  for (const int64_t edge : edges_) lowest_.emplace_back(rank_of(edge), edge);
  std::ranges::partial_sort(lowest_, lowest_.begin() + count);
  for (const auto& [rank, edge] : std::span(lowest_).first(count)) {
    picked_.push_back({edge, Ratio(std::ssize(edges_), count)});
  }
}

// Each group is drawn uniformly and weighed by its own size, which is unbiased for any cache.
void EdgePicker::TakeCachedFirst(const StoredPart& part, int64_t fanout, RandomKey key) {
  cached_.clear();
  std::erase_if(edges_, [&](int64_t edge) {
    const int64_t source = part.Slot(edge);
    if (!options_.cached.Has(part.OrdinalAt(source), part.DegreeAt(source))) return false;
    cached_.push_back(edge);
    return true;
  });
  const int64_t room = std::max<int64_t>(1, fanout - (edges_.empty() ? 0 : 1));
  const int64_t cached = std::min(std::ssize(cached_), room);
  const bool just_one = options_.draw == Draw::kOneUncached && cached > 0;
  TakeUniformly(cached_, cached, key.With(0));
  TakeUniformly(edges_, just_one ? 1 : std::max<int64_t>(1, fanout - cached), key.With(1));
}

void EdgePicker::PickAmong(const StoredPart& part, int64_t fanout, RandomKey key) {
  if (fanout == 0 || edges_.empty()) return;
  if (options_.draw == Draw::kByWeight) {
    if (part.edge_weights.empty()) throw InputError("the dataset has no edge weights");
    std::erase_if(edges_, [&](int64_t edge) { return !(part.edge_weights[edge] > 0); });
  }
  if (fanout < 0) return TakeUniformly(edges_, INT64_MAX, key);
  const auto source = [&](int64_t edge) { return Index(part.OrdinalAt(part.Slot(edge))); };
  switch (options_.draw) {
    case Draw::kUniform:
      return TakeUniformly(edges_, fanout, key);
    case Draw::kByWeight:  // A race of exponential clocks (Efraimidis and Spirakis, 2006).
      return TakeLowest(fanout, [&](int64_t edge) {
        return -std::log1p(-key.Uniform(source(edge))) / part.edge_weights[edge];
      });
    case Draw::kShared:
      return TakeLowest(fanout, [&](int64_t edge) { return options_.key.Uniform(source(edge)); });
    case Draw::kCachedFirst:
    case Draw::kOneUncached:
      return TakeCachedFirst(part, fanout, key);
  }
}

std::span<const EdgePicker::Picked> EdgePicker::Pick(const StoredPart& part, int64_t slot) {
  picked_.clear();
  degree_ = 0;
  const Ordinal node = part.ordinals[slot];
  const RandomKey key = options_.key.With(Index(node));
  const bool by_type = !options_.by_type.empty();
  const bool hides = !options_.hidden.hidden.empty();
  for (int64_t edge = part.offsets[slot], end = part.offsets[slot + 1]; edge < end;) {
    const uint16_t type = part.TypeOf(edge);
    edges_.clear();
    for (; edge < end && (!by_type || part.TypeOf(edge) == type); ++edge) {
      if (hides && options_.hidden.Has(part.OrdinalAt(part.Slot(edge)), node, part.TypeOf(edge)))
        continue;
      edges_.push_back(edge);
    }
    degree_ += static_cast<uint32_t>(edges_.size());
    if (!by_type) {
      PickAmong(part, options_.fanout, key);
    } else if (type < options_.by_type.size()) {
      PickAmong(part, options_.by_type[type], key.With(type));
    }
  }
  return picked_;
}

}  // namespace mqgnn
