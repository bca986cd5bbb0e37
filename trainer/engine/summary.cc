#include "trainer/engine/summary.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "common/base/format.h"
#include "common/base/host.h"
#include "common/base/ids.h"

namespace mqgnn {
namespace {

constexpr int64_t kWarmUpSteps = 3;
constexpr std::array kPhaseNames = {"compute", "batch_wait", "gradient_wait",
                                    "update",  "sample",     "gather"};

template <class T>
double Total(Communicator& comm, T mine) {
  double total = 0;
  for (const T value : GatherValues(comm, mine)) total += static_cast<double>(value);
  return total;
}

int64_t Largest(Communicator& comm, int64_t mine) {
  return std::ranges::max(GatherValues(comm, mine));
}

}  // namespace

std::string Summary::ToJson(bool indented) const {
  using Json = nlohmann::ordered_json;
  Json phases;
  for (size_t i = 0; i < kPhaseNames.size(); ++i) phases[kPhaseNames[i]] = phase_seconds[i];
  const Json json = {{"metric", metric},
                     {"valid", valid ? Json(*valid) : Json()},
                     {"test", test ? Json(*test) : Json()},
                     {"steps", steps},
                     {"epochs", epochs},
                     {"best_step", best_step},
                     {"stopped_early", stopped_early},
                     {"ranks", ranks},
                     {"threads", threads},
                     {"max_staleness", max_staleness},
                     {"sync_period", sync_period},
                     {"queue_depth", queue_depth},
                     {"step_seconds", step_seconds},
                     {"phase_seconds", phases},
                     {"layer_rows", layer_rows},
                     {"compute_busy", compute_busy},
                     {"remote_bytes", remote_bytes},
                     {"cache_hit_rate", cache_hit_rate},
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
      percent(Phase::kGradientWait), percent(Phase::kUpdate));
}

void StepMeter::Add(const StepWork& work, double seconds, double gradient_wait_seconds) {
  // The warm-up is forgotten only once a later step exists, so that a shorter run has figures too.
  if (steps_++ == kWarmUpSteps) {
    timed_steps_ = 0;
    seconds_ = {};
  }
  ++timed_steps_;
  const double rest =
      seconds - work.compute_seconds - work.batch_wait_seconds - gradient_wait_seconds;
  const PhaseSeconds step = {work.compute_seconds,  work.batch_wait_seconds,
                             gradient_wait_seconds, rest,
                             work.sample_seconds,   work.gather_seconds};
  for (size_t i = 0; i < step.size(); ++i) seconds_[i] += step[i];
  queue_depth_ = work.queue_depth;
  remote_bytes_ += work.remote_bytes;
  remote_rows_ += work.remote_rows;
  cached_rows_ += work.cached_rows;
  for (size_t i = 0; i < work.layer_rows.size(); ++i) layer_rows_[i] += work.layer_rows[i];
}

void StepMeter::Report(Communicator& comm, Summary& summary) const {
  summary.steps = steps_;
  summary.ranks = comm.size();
  PhaseSeconds& mean = summary.phase_seconds;
  for (const PhaseSeconds& rank : GatherValues(comm, seconds_)) {
    for (size_t i = 0; i < mean.size(); ++i) {
      mean[i] += rank[i] / static_cast<double>(timed_steps_ * comm.size());
    }
  }
  summary.step_seconds = std::reduce(mean.begin(), mean.begin() + Index(Phase::kSample));
  summary.compute_busy = mean[Index(Phase::kCompute)] / summary.step_seconds;
  summary.queue_depth = Largest(comm, queue_depth_);
  summary.remote_bytes = static_cast<int64_t>(Total(comm, remote_bytes_));
  const double remote_rows = Total(comm, remote_rows_);
  summary.cache_hit_rate = Total(comm, cached_rows_) / std::max(remote_rows, 1.0);
  for (const int64_t rows : layer_rows_) {
    summary.layer_rows.push_back(Total(comm, rows) / static_cast<double>(steps_));
  }
  summary.peak_rss_mib = Largest(comm, PeakResidentMemory()) >> 20;
  summary.private_mib = Largest(comm, PrivateMemory()) >> 20;
}

}  // namespace mqgnn
