#include "trainer/run/report/monitor.h"

#include "common/comm/lists.h"
#include "trainer/data/queues/stage_times.h"
#include "trainer/run/report/run_report.h"
#include "trainer/run/report/wall_clock.h"

namespace mqgnn {

Monitor::Monitor(std::shared_ptr<RunReport> report, bool trace)
    : report_(std::move(report)), trace_(trace) {}

void Monitor::Add(StepRecord record) {
  // The warm-up is forgotten only once a later step exists, so that a shorter run has figures too.
  if (records_ == kWarmUpSteps) timed_ = {};
  timed_ += record.totals;
  if (records_ > 0)
    record.spans.push_back(
        {Phase::kPause, record.step - record.totals.steps, last_end_, record.begin});
  std::erase_if(record.spans, [](const PhaseSpan& span) { return span.end - span.begin < 1e-6; });
  last_end_ = record.end;
  if (trace_ && records_ < kTracedSteps)
    std::ranges::copy(record.spans, std::back_inserter(traced_));
  ++records_;
  if (!report_) return;
  report_->AddStep(record);
  if (ranks_.size() > 1) return;
  ranks_[0] = timed_;
  report_->SetRanks(ranks_);
}

std::vector<StepTotals> Monitor::Share(Communicator& comm) {
  ranks_ = GatherValues(comm, timed_);
  if (report_) report_->SetRanks(ranks_);
  return ranks_;
}

std::vector<StepTotals> Monitor::Finish(Communicator& comm) {
  if (GatherValues(comm, int{trace_})[0] == 0) return Share(comm);
  // Hosts share only the time of day.
  const double shift = WallSeconds() - SteadySeconds();
  for (PhaseSpan& span : traced_)
    span = {span.phase, span.step, span.begin + shift, span.end + shift};
  const Lists<PhaseSpan> all = ToFirstRank(comm, std::move(traced_));
  std::vector<std::vector<PhaseSpan>> by_rank;
  by_rank.reserve(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank)
    by_rank.emplace_back(all.values.begin() + all.starts[rank],
                         all.values.begin() + all.starts[rank + 1]);
  if (report_ && records_ > 0) report_->SetTrace(by_rank);
  return Share(comm);
}

}  // namespace mqgnn
