#pragma once

#include <span>
#include <vector>

#include "common/base/files.h"
#include "trainer/run/report/step_record.h"

namespace mqgnn {

// A row of a timeline. Several workers may be in one preparing stage, so it may have several.
struct Lane {
  const char* name;
  std::vector<PhaseSpan> spans;  // By their start. One lies within another, or apart from it.
};

// Those of the sampling stage, those of the gathering stage, and the computing thread's.
std::vector<Lane> SortIntoLanes(std::vector<PhaseSpan> spans);

// A few consecutive steps that stand for the run. Later ones replace them now and then.
class Excerpt {
 public:
  void Add(const StepRecord& record);

  // Cut to the time of those steps, and counted from its start.
  std::vector<PhaseSpan> Spans() const;

 private:
  std::vector<StepRecord> whole_;
  std::vector<StepRecord> growing_;
  int64_t seen_ = 0;
  int64_t next_ = 0;
};

// Each rank's spans, whose times are on one clock, in the trace format of Perfetto and Chrome.
void WriteTrace(const Path& file, std::span<const std::vector<PhaseSpan>> ranks);

}  // namespace mqgnn
