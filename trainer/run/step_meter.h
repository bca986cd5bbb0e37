#pragma once

#include <deque>
#include <nlohmann/json.hpp>

#include "common/comm/communicator.h"
#include "trainer/data/step_work.h"
#include "trainer/run/report/step_record.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {

// Adds up one rank's steps, once the computing stream has done them, and takes them to the run's
// report. The ranks compare their loads only where they stand still anyway, so a step sends
// nothing.
class StepMeter {
 public:
  static constexpr int64_t kWarmUpSteps = 3;
  static constexpr int64_t kTracedSteps = 5000;

  struct Step {
    int64_t number = 0;
    StepWork work;
    Interval whole;  // On the computing stream, as are the next.
    std::vector<Interval> gradient_waits;
    int64_t staleness = 0;
    int64_t count = 1;  // Of the steps up to `number` that were timed together.
  };

  // Only the first rank has a `folder`.
  StepMeter(int64_t layers, Stream& stream, const RunFolder* folder, bool trace);

  void Add(Step step);
  const StepTotals& totals() const { return all_; }

  // A collective, between steps: brings all ranks' loads to the report.
  void Share(Communicator& comm);

  // The same after the last step, where it also writes the trace.
  void Finish(Communicator& comm);

  // In place of that, once the stream has done all steps: the summary's figures of speed, traffic
  // and memory. docs/training.md defines each.
  nlohmann::ordered_json Report(Communicator& comm);

 private:
  void CountFinished();
  void Record(const Step& step, const StepTotals& totals);
  std::vector<PhaseSpan> SpansOf(const Step& step) const;
  double TimeOf(const Event& event) const { return origin_time_ + event->SecondsSince(*origin_); }

  std::shared_ptr<RunReport> report_;
  bool trace_;
  Event origin_;
  double origin_time_;
  std::deque<Step> unfinished_;
  StepTotals all_;
  StepTotals timed_;  // This and the next leave out the warm-up.
  std::vector<StepTotals> ranks_ = {{}};
  int64_t queue_depth_ = 0;
  int64_t records_ = 0;
  double last_end_ = 0;
  std::vector<PhaseSpan> traced_;
  std::vector<int64_t> layer_rows_;
};

// A line for the log. Empty unless the summary has such figures, of some steps.
std::string WhereTimeWent(const nlohmann::ordered_json& summary);

}  // namespace mqgnn
