#pragma once

#include <memory>
#include <vector>

#include "common/comm/communicator.h"
#include "trainer/run/report/step_record.h"

namespace mqgnn {

class RunReport;

// Takes one rank's steps to the run's report. The ranks compare their loads only where they stand
// still anyway, so a step sends nothing for it.
class Monitor {
 public:
  static constexpr int64_t kWarmUpSteps = 3;
  static constexpr int64_t kTracedSteps = 5000;

  // Only the first rank has a `report`.
  Monitor(std::shared_ptr<RunReport> report, bool trace);

  void Add(StepRecord record);

  // A collective: every rank's totals, after the warm-up.
  std::vector<StepTotals> Share(Communicator& comm);

  // The same at the job's end, where it also writes the trace.
  std::vector<StepTotals> Finish(Communicator& comm);

 private:
  std::shared_ptr<RunReport> report_;
  bool trace_;
  int64_t records_ = 0;
  double last_end_ = 0;
  StepTotals timed_;
  std::vector<StepTotals> ranks_ = {{}};
  std::vector<PhaseSpan> traced_;
};

}  // namespace mqgnn
