#pragma once

#include <deque>
#include <nlohmann/json.hpp>

#include "trainer/data/step_work.h"
#include "trainer/run/report/monitor.h"

namespace mqgnn {

// Adds up one rank's steps, once the computing stream has done them.
class StepMeter {
 public:
  struct Step {
    int64_t number = 0;
    StepWork work;
    Interval whole;  // On the computing stream, as are the next.
    std::vector<Interval> gradient_waits;
    int64_t staleness = 0;
  };

  StepMeter(int64_t layers, Stream& stream, Monitor monitor);

  void Add(Step step);

  // A collective, between steps: brings all ranks' loads to the report.
  void Share(Communicator& comm);

  // The same after the last step, where it also writes the trace. It returns those loads.
  std::vector<StepTotals> Finish(Communicator& comm);

  // In place of that, once the stream has done all steps: the summary's figures of speed, traffic
  // and memory. docs/training.md defines each.
  nlohmann::ordered_json Report(Communicator& comm);

 private:
  void CountFinished();
  std::vector<PhaseSpan> SpansOf(const Step& step) const;
  double TimeOf(const Event& event) const { return origin_time_ + event->SecondsSince(*origin_); }

  Monitor monitor_;
  Event origin_;
  double origin_time_;
  std::deque<Step> unfinished_;
  StepTotals all_;  // With the warm-up.
  int64_t queue_depth_ = 0;
  Traffic traffic_;
  std::vector<int64_t> layer_rows_;
};

// A line for the log. Empty unless the summary has such figures, of some steps.
std::string WhereTimeWent(const nlohmann::ordered_json& summary);

}  // namespace mqgnn
