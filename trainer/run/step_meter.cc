#include "trainer/run/step_meter.h"

#include <numeric>

#include "common/base/format.h"
#include "common/base/host.h"
#include "common/comm/lists.h"

namespace mqgnn {
namespace {

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

int64_t Largest(Communicator& comm, int64_t mine) {
  return std::ranges::max(GatherValues(comm, mine));
}

StepTotals TotalsOf(const StepMeter::Step& step) {
  const StepWork& work = step.work;
  const double exchange_wait = TotalSeconds(work.exchange_waits);
  const double compute = work.compute.seconds() - exchange_wait;
  const double batch_wait = work.batch_wait.seconds();
  const double gradient_wait = TotalSeconds(step.gradient_waits);
  const double rest = step.whole.seconds() - compute - batch_wait - exchange_wait - gradient_wait;
  return {.steps = step.count,
          .seconds = {compute, batch_wait, exchange_wait, gradient_wait, rest,
                      work.stages.sample_seconds(), work.stages.gather_seconds()},
          .busy_seconds = work.BusySeconds(),
          .rows = std::reduce(work.layer_rows.begin(), work.layer_rows.end()),
          .edges = work.edges,
          .traffic = work.traffic};
}

}  // namespace

StepMeter::StepMeter(int64_t layers, Stream& stream, const RunFolder* folder, bool trace)
    : report_(folder != nullptr ? folder->report() : nullptr),
      trace_(trace),
      origin_(stream.Record()),
      layer_rows_(layers) {
  origin_->Await();
  origin_time_ = SteadySeconds();
}

void StepMeter::Add(Step step) {
  unfinished_.push_back(std::move(step));
  CountFinished();
}

std::vector<PhaseSpan> StepMeter::SpansOf(const Step& step) const {
  const StepWork& work = step.work;
  std::vector<PhaseSpan> spans = {
      {Phase::kSample, step.number, work.stages.sample_began, work.stages.sample_ended},
      {Phase::kGather, step.number, work.stages.gather_began, work.stages.gather_ended}};
  const auto add = [&](Phase phase, const Interval& time) {
    spans.push_back({phase, step.number, TimeOf(time.begin), TimeOf(time.end)});
  };
  add(Phase::kBatchWait, work.batch_wait);
  add(Phase::kCompute, work.compute);
  add(Phase::kUpdate, {work.compute.end, step.whole.end});
  for (const Interval& wait : work.exchange_waits) add(Phase::kExchangeWait, wait);
  for (const Interval& wait : step.gradient_waits) add(Phase::kGradientWait, wait);
  if (records_ > 0)
    spans.push_back({Phase::kPause, step.number - step.count, last_end_, TimeOf(step.whole.begin)});
  std::erase_if(spans, [](const PhaseSpan& span) { return span.end - span.begin < 1e-6; });
  return spans;
}

void StepMeter::Record(const Step& step, const StepTotals& totals) {
  const StepRecord record{step.number,
                          totals,
                          step.work.queue_depth,
                          step.staleness,
                          TimeOf(step.whole.begin),
                          TimeOf(step.whole.end),
                          SpansOf(step)};
  // The warm-up is forgotten only once a later step exists, so that a shorter run has figures too.
  if (records_ == kWarmUpSteps) timed_ = {};
  timed_ += totals;
  last_end_ = record.end;
  if (records_++ < kTracedSteps && trace_)
    std::ranges::copy(record.spans, std::back_inserter(traced_));
  if (!report_) return;
  report_->AddStep(record);
  if (ranks_.size() == 1) report_->SetRanks({timed_});
}

void StepMeter::CountFinished() {
  for (; !unfinished_.empty() && unfinished_.front().whole.end->Reached();
       unfinished_.pop_front()) {
    const Step& step = unfinished_.front();
    const StepWork& work = step.work;
    const StepTotals totals = TotalsOf(step);
    Record(step, totals);
    all_ += totals;
    queue_depth_ = work.queue_depth;
    for (size_t i = 0; i < work.layer_rows.size(); ++i) layer_rows_[i] += work.layer_rows[i];
  }
}

void StepMeter::Share(Communicator& comm) {
  CountFinished();
  ranks_ = GatherValues(comm, timed_);
  if (report_) report_->SetRanks(ranks_);
}

void StepMeter::Finish(Communicator& comm) {
  Share(comm);
  if (GatherValues(comm, int{trace_})[0] == 0) return;
  const double shift = WallSeconds() - SteadySeconds();  // Hosts share only the time of day.
  for (PhaseSpan& span : traced_)
    span = {span.phase, span.step, span.begin + shift, span.end + shift};
  const Lists<PhaseSpan> all = ToFirstRank(comm, std::move(traced_));
  std::vector<std::vector<PhaseSpan>> by_rank(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank)
    by_rank[rank].assign(all.values.begin() + all.starts[rank],
                         all.values.begin() + all.starts[rank + 1]);
  if (report_ && records_ > 0) report_->SetTrace(by_rank);
}

nlohmann::ordered_json StepMeter::Report(Communicator& comm) {
  using Json = nlohmann::ordered_json;
  Finish(comm);
  StepTotals timed;
  for (const StepTotals& rank : ranks_) timed += rank;
  PhaseSeconds mean{};
  Json phases;
  for (size_t i = 0; i < mean.size(); ++i)
    phases[kPhaseNames[i]] = mean[i] = timed.PerStep(timed.seconds[i]);
  Json layer_rows = Json::array();
  for (const int64_t rows : SumOverRanks(comm, layer_rows_))
    layer_rows.push_back(all_.PerStep(rows));
  Json loads = Json::array();
  const StepTotals& own = ranks_[comm.rank()];
  for (const auto [seconds, rows, edges] :
       GatherValues(comm, std::array{own.PerStep(own.busy_seconds), all_.PerStep(all_.rows),
                                     all_.PerStep(all_.edges)})) {
    loads.push_back({{"seconds", seconds}, {"rows", rows}, {"edges", edges}});
  }
  const std::vector<Traffic> traffic = GatherValues(comm, all_.traffic);
  const Traffic all = std::reduce(traffic.begin(), traffic.end());
  return {{"queue_depth", Largest(comm, queue_depth_)},
          {"step_seconds", StepSeconds(mean)},
          {"phase_seconds", phases},
          {"layer_rows", layer_rows},
          {"compute_busy", all_.steps > 0 ? mean[Index(Phase::kCompute)] / StepSeconds(mean) : 0},
          {"rank_loads", loads},
          {"loaded_rows", all.loaded_rows > 0 ? Json(all.loaded_rows) : Json()},
          {"exchanged_rows", all.exchanged_rows},
          {"exchanged_bytes", all.exchanged_bytes},
          {"remote_bytes", all.remote_bytes},
          {"remote_rows", all.fetched_rows},
          {"cache_hit_rate", Ratio(all.cached_rows, all.remote_rows)},
          {"device_hit_rate", Ratio(all.device_hits, all.input_rows)},
          {"bus_bytes", all.bus_bytes},
          {"peak_rss_mib", Largest(comm, PeakResidentMemory()) >> 20},
          {"private_mib", Largest(comm, PrivateMemory()) >> 20}};
}

std::string WhereTimeWent(const nlohmann::ordered_json& summary) {
  const double seconds = summary.at("step_seconds");
  if (!summary.contains("phase_seconds") || !(seconds > 0)) return "";
  const auto percent = [&](Phase phase) {
    return 100 * summary["phase_seconds"][kPhaseNames[Index(phase)]].get<double>() / seconds;
  };
  return Format(
      "a step took {:.1f} ms: {:.0f}% computing, {:.0f}% waiting for batches, {:.0f}% waiting for "
      "other ranks, {:.0f}% updating",
      1000 * seconds, percent(Phase::kCompute), percent(Phase::kBatchWait),
      percent(Phase::kExchangeWait) + percent(Phase::kGradientWait), percent(Phase::kUpdate));
}

}  // namespace mqgnn
