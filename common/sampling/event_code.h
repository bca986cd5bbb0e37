#pragma once

#include <span>
#include <vector>

#include "common/graph/edge_data.h"
#include "common/graph/events.h"

namespace mqgnn {

// The ages that a model tells apart, in the dataset's unit of time.
struct AgeRange {
  double shortest = 1;
  double longest = 1e6;
};

// The drawn events of one query.
struct EventList {
  std::span<const EventRun> runs;
  const double* times = nullptr;
  const float* features = nullptr;
  double now = 0;
};

// Turns events into a model's inputs. It alone reads their outcomes, and passes on none before its
// delay is over. Stored models depend on every value that it gives.
class EventCode {
 public:
  EventCode(const GraphInfo& graph, AgeRange ages);

  // For each type and direction: how many events there were, how long ago, and the latest, recent,
  // mean, least and greatest of each feature and outcome. One without events is all zeros.
  int64_t summary_width() const { return summary_width_; }
  void Summarize(const EventList& events, float* row) const;

  // For each event: its stored row, whether its outcomes are known, its direction and its age.
  int64_t event_width() const;
  void Describe(const EventList& events, float* rows) const;

  // Only the stored rows.
  void CopyKnown(const EventList& events, float* rows, int64_t stride) const;

 private:
  float Freshness(double age) const;  // From 1 for no age to 0 for the longest.
  bool IsKnown(double time, double now) const { return time + delay_ < now; }
  void SummarizeRun(EventRun run, const EventList& events, float* row) const;

  int64_t width_;
  double delay_;
  double per_shortest_;
  float per_octave_;
  std::vector<EdgeFields> fields_;  // By type.
  std::vector<Range> places_;       // In a summary: by type, and then by direction.
  int64_t summary_width_ = 0;
};

}  // namespace mqgnn
