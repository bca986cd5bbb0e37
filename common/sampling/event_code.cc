#include "common/sampling/event_code.h"

#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

// The binary logarithm of 1 + x, straight between powers of two. It has the same bits everywhere.
float Octaves(double x) {
  return static_cast<float>(std::bit_cast<int32_t>(static_cast<float>(1 + x)) - (127 << 23)) *
         0x1p-23F;
}

// Writes the five statistics of each of `count` fields over some rows, of which the first is the
// latest. The means start from one row of zeros, the usual value, so that one event counts for
// less.
void SummarizeFields(const float* rows, int64_t stride, int64_t events, int64_t count, float* out) {
  constexpr float kFading = 0.75F;
  if (events == 0) return;
  for (int64_t field = 0; field < count; ++field) {
    const float latest = rows[field];
    float recent = 0;
    float sum = 0;
    float least = latest;
    float greatest = latest;
    for (int64_t event = events - 1; event >= 0; --event) {
      const float value = rows[event * stride + field];
      recent = kFading * recent + (1 - kFading) * value;
      sum += value;
      least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
    for (const float each : {latest, recent, sum / static_cast<float>(events + 1), least, greatest})
      *out++ = each;
  }
}

// A histogram of freshness, in which a value is shared by the two bins that it lies between.
class AgeBins {
 public:
  static constexpr int kCount = 7;

  void Add(float freshness) {
    const float place = std::min(freshness, 1.0F) * (kCount - 1);
    for (size_t bin = 0; bin < sums_.size(); ++bin) {
      const float share = 1 - std::abs(place - static_cast<float>(bin));
      sums_[bin] += (share + std::abs(share)) / 2;
    }
  }
  std::span<const float> sums() const { return std::span(sums_).first(kCount); }

 private:
  std::array<float, kCount + 1> sums_{};  // As many as fill a vector.
};

constexpr int kRankedAges = 5;  // Of the latest event, the 2nd, 4th, 8th and 16th.
constexpr int kTimeValues = 2 + kRankedAges + AgeBins::kCount;
constexpr int kValuesPerField = 5;

}  // namespace

EventCode::EventCode(const GraphInfo& graph, AgeRange ages)
    : width_(graph.edge_feature_width()),
      delay_(Clock::Of(graph).label_delay),
      per_shortest_(1 / ages.shortest),
      per_octave_(1 / Octaves(std::max(ages.longest / ages.shortest, 1.0))) {
  for (int type = 0; type < std::max<int64_t>(std::ssize(graph.edge_types), 1); ++type) {
    const int64_t size = kTimeValues + kValuesPerField * fields_.emplace_back(graph, type).size();
    const std::optional<int> reverse = ReverseOf(graph, type);
    for (const bool stored : {type <= reverse.value_or(type), reverse && type >= *reverse}) {
      places_.push_back({summary_width_, summary_width_ + (stored ? size : 0)});
      summary_width_ = places_.back().end;
    }
  }
}

int64_t EventCode::event_width() const { return width_ + 3 + AgeBins::kCount; }

float EventCode::Freshness(double age) const {
  return std::max(0.0F, 1 - Octaves(age * per_shortest_) * per_octave_);
}

void EventCode::SummarizeRun(EventRun run, const EventList& events, float* row) const {
  float* ranked = row + 2;
  AgeBins bins;
  int64_t unknown = 0;
  for (uint32_t event = 0; event < run.drawn; ++event) {
    const float freshness = Freshness(events.now - events.times[event]);
    bins.Add(freshness);
    if (std::has_single_bit(event + 1) && event < 1U << (kRankedAges - 1))
      ranked[std::countr_zero(event + 1)] = 2 * freshness;
    unknown += IsKnown(events.times[event], events.now) ? 0 : 1;
  }
  std::ranges::transform(bins.sums(), ranked + kRankedAges,
                         [](float sum) { return Octaves(sum) / 2; });
  row[0] = Octaves(run.visible) / 4;
  row[1] = unknown < run.drawn ? 1 : 0;
  const auto [features, outcomes] = fields_[run.type];
  float* fields = row + kTimeValues;
  SummarizeFields(events.features, width_, run.drawn, features, fields);
  SummarizeFields(events.features + unknown * width_ + features, width_, run.drawn - unknown,
                  outcomes, fields + kValuesPerField * features);
}

void EventCode::Summarize(const EventList& events, float* row) const {
  std::fill_n(row, summary_width_, 0);
  for (EventList rest = events; const EventRun run : events.runs) {
    const Range place = places_[2 * run.type + run.reversed];
    if (place.size() == 0) throw InputError("the dataset has an edge in a direction that it lacks");
    SummarizeRun(run, rest, row + place.begin);
    rest.times += run.drawn;
    rest.features += run.drawn * width_;
  }
}

void EventCode::CopyKnown(const EventList& events, float* rows, int64_t stride) const {
  for (int64_t event = 0; const EventRun run : events.runs) {
    for (const int64_t end = event + run.drawn; event < end; ++event) {
      const int64_t known =
          IsKnown(events.times[event], events.now) ? width_ : fields_[run.type].features;
      float* row = rows + event * stride;
      std::fill(std::copy_n(events.features + event * width_, known, row), row + stride, 0);
    }
  }
}

void EventCode::Describe(const EventList& events, float* rows) const {
  CopyKnown(events, rows, event_width());
  for (int64_t event = 0; const EventRun run : events.runs) {
    for (const int64_t end = event + run.drawn; event < end; ++event) {
      float* rest = rows + event * event_width() + width_;
      rest[0] = IsKnown(events.times[event], events.now) ? 1 : 0;
      rest[1] = run.reversed;
      rest[2] = Freshness(events.now - events.times[event]);
      AgeBins bins;
      bins.Add(rest[2]);
      std::ranges::copy(bins.sums(), rest + 3);
    }
  }
}

}  // namespace mqgnn
