#include "trainer/engine/summary.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "common/base/format.h"
#include "common/base/host.h"
#include "common/base/ids.h"

namespace mqgnn {
namespace {

constexpr int64_t kWarmUpSteps = 3;
constexpr std::array kPhaseNames = {"compute", "batch_wait", "exchange_wait", "gradient_wait",
                                    "update",  "sample",     "gather"};

double Total(Communicator& comm, int64_t mine) {
  const std::vector<int64_t> all = GatherValues(comm, mine);
  return static_cast<double>(std::reduce(all.begin(), all.end()));
}

double Share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

int64_t Largest(Communicator& comm, int64_t mine) {
  return std::ranges::max(GatherValues(comm, mine));
}

}  // namespace

std::string Summary::ToJson(bool indented) const {
  using Json = nlohmann::ordered_json;
  Json phases;
  for (size_t i = 0; i < kPhaseNames.size(); ++i) phases[kPhaseNames[i]] = phase_seconds[i];
  Json loads = Json::array();
  for (const auto& [seconds, rows, edges] : rank_loads)
    loads.push_back({{"seconds", seconds}, {"rows", rows}, {"edges", edges}});
  const Json json = {{"metric", metric},
                     {"valid", valid ? Json(*valid) : Json()},
                     {"test", test ? Json(*test) : Json()},
                     {"steps", steps},
                     {"epochs", epochs},
                     {"best_step", best_step},
                     {"stopped_early", stopped_early},
                     {"strategy", strategy},
                     {"ranks", ranks},
                     {"threads", threads},
                     {"device", device},
                     {"collectives", collectives.empty() ? Json() : Json(collectives)},
                     {"max_staleness", max_staleness},
                     {"sync_period", sync_period},
                     {"queue_depth", queue_depth},
                     {"step_seconds", step_seconds},
                     {"phase_seconds", phases},
                     {"layer_rows", layer_rows},
                     {"compute_busy", compute_busy},
                     {"rank_loads", loads},
                     {"loaded_rows", loaded_rows > 0 ? Json(loaded_rows) : Json()},
                     {"exchanged_rows", exchanged_rows},
                     {"exchanged_bytes", exchanged_bytes},
                     {"remote_bytes", remote_bytes},
                     {"remote_rows", remote_rows},
                     {"cache_hit_rate", cache_hit_rate},
                     {"device_hit_rate", device_hit_rate},
                     {"bus_bytes", bus_bytes},
                     {"peak_rss_mib", peak_rss_mib},
                     {"private_mib", private_mib}};
  return json.dump(indented ? 2 : -1);
}

std::string Summary::WhereTimeWent() const {
  const auto percent = [&](Phase phase) {
    return 100 * phase_seconds[Index(phase)] / step_seconds;
  };
  return Format(
      "a step took {:.1f} ms: {:.0f}% computing, {:.0f}% waiting for batches, {:.0f}% waiting for "
      "other ranks, {:.0f}% updating",
      1000 * step_seconds, percent(Phase::kCompute), percent(Phase::kBatchWait),
      percent(Phase::kExchangeWait) + percent(Phase::kGradientWait), percent(Phase::kUpdate));
}

void StepMeter::Add(StepWork work, Interval whole, std::vector<Interval> gradient_waits) {
  unfinished_.push_back({std::move(work), std::move(whole), std::move(gradient_waits)});
  CountFinished();
}

void StepMeter::CountFinished() {
  for (; !unfinished_.empty() && unfinished_.front().whole.end->Reached();
       unfinished_.pop_front()) {
    const auto& [work, whole, gradient_waits] = unfinished_.front();
    // The warm-up is forgotten only once a later step exists, so that a shorter run has figures
    // too.
    if (steps_++ == kWarmUpSteps) {
      timed_steps_ = 0;
      seconds_ = {};
      busy_seconds_ = 0;
    }
    ++timed_steps_;
    const double exchange_wait = TotalSeconds(work.exchange_waits);
    const double compute = work.compute.seconds() - exchange_wait;
    const double batch_wait = work.batch_wait.seconds();
    const double gradient_wait = TotalSeconds(gradient_waits);
    const double rest = whole.seconds() - compute - batch_wait - exchange_wait - gradient_wait;
    const PhaseSeconds step = {compute, batch_wait,          exchange_wait,      gradient_wait,
                               rest,    work.sample_seconds, work.gather_seconds};
    for (size_t i = 0; i < step.size(); ++i) seconds_[i] += step[i];
    busy_seconds_ += work.BusySeconds();
    edges_ += work.edges;
    queue_depth_ = work.queue_depth;
    traffic_ = traffic_ + work.traffic;
    for (size_t i = 0; i < work.layer_rows.size(); ++i) layer_rows_[i] += work.layer_rows[i];
  }
}

void StepMeter::Report(Communicator& comm, Summary& summary) {
  CountFinished();

  summary.ranks = comm.size();
  PhaseSeconds& mean = summary.phase_seconds;
  for (const PhaseSeconds& rank : GatherValues(comm, seconds_)) {
    for (size_t i = 0; i < mean.size(); ++i) {
      mean[i] += rank[i] / static_cast<double>(std::max<int64_t>(timed_steps_, 1) * comm.size());
    }
  }
  summary.step_seconds = std::reduce(mean.begin(), mean.begin() + Index(Phase::kSample));
  if (steps_ > 0) summary.compute_busy = mean[Index(Phase::kCompute)] / summary.step_seconds;
  summary.queue_depth = Largest(comm, queue_depth_);
  const std::vector<Traffic> traffic = GatherValues(comm, traffic_);
  const Traffic all = std::reduce(traffic.begin(), traffic.end());
  summary.loaded_rows = all.loaded_rows;
  summary.exchanged_rows = all.exchanged_rows;
  summary.exchanged_bytes = all.exchanged_bytes;
  summary.remote_bytes = all.remote_bytes;
  summary.remote_rows = all.fetched_rows;
  summary.cache_hit_rate = Share(all.cached_rows, all.remote_rows);
  summary.device_hit_rate = Share(all.device_hits, all.input_rows);
  summary.bus_bytes = all.bus_bytes;
  for (const int64_t rows : layer_rows_) {
    summary.layer_rows.push_back(Total(comm, rows) /
                                 static_cast<double>(std::max<int64_t>(steps_, 1)));
  }
  summary.rank_loads = GatherValues(
      comm, RankLoad{busy_seconds_ / static_cast<double>(std::max<int64_t>(timed_steps_, 1)),
                     Share(std::reduce(layer_rows_.begin(), layer_rows_.end()), steps_),
                     Share(edges_, steps_)});
  summary.peak_rss_mib = Largest(comm, PeakResidentMemory()) >> 20;
  summary.private_mib = Largest(comm, PrivateMemory()) >> 20;
}

}  // namespace mqgnn
