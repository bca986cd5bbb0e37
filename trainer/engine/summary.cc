#include "trainer/engine/summary.h"

#include <nlohmann/json.hpp>

#include "common/base/host.h"

namespace mqgnn {
namespace {

constexpr int64_t kWarmUpSteps = 3;

template <class T>
double Total(Communicator& comm, T mine) {
  double total = 0;
  for (const T value : GatherValues(comm, mine)) total += static_cast<double>(value);
  return total;
}

}  // namespace

std::string Summary::ToJson(bool indented) const {
  using Json = nlohmann::ordered_json;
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
                     {"step_seconds", step_seconds},
                     {"layer_rows", layer_rows},
                     {"compute_busy", compute_busy},
                     {"remote_bytes", remote_bytes},
                     {"cache_hit_rate", 0.0},  // There is no cache: every remote row is fetched.
                     {"peak_rss_mib", peak_rss_mib}};
  return json.dump(indented ? 2 : -1);
}

void StepMeter::Add(const StepWork& work, double seconds) {
  // The warm-up is forgotten only once a later step exists, so that a shorter run has figures too.
  if (steps_++ == kWarmUpSteps) {
    timed_steps_ = 0;
    timed_seconds_ = compute_seconds_ = 0;
  }
  ++timed_steps_;
  timed_seconds_ += seconds;
  compute_seconds_ += work.compute_seconds;
  remote_bytes_ += work.remote_bytes;
  for (size_t i = 0; i < work.layer_rows.size(); ++i) layer_rows_[i] += work.layer_rows[i];
}

void StepMeter::Report(Communicator& comm, Summary& summary) const {
  const double seconds = Total(comm, timed_seconds_);
  summary.steps = steps_;
  summary.ranks = comm.size();
  summary.step_seconds = seconds / static_cast<double>(timed_steps_ * comm.size());
  summary.compute_busy = Total(comm, compute_seconds_) / seconds;
  summary.remote_bytes = static_cast<int64_t>(Total(comm, remote_bytes_));
  for (const int64_t rows : layer_rows_) {
    summary.layer_rows.push_back(Total(comm, rows) / static_cast<double>(steps_));
  }
  summary.peak_rss_mib = std::ranges::max(GatherValues(comm, PeakResidentMemory())) >> 20;
}

}  // namespace mqgnn
