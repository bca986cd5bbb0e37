#include "trainer/engine/summary.h"

#include <nlohmann/json.hpp>

#include "common/base/format.h"

namespace mqgnn {

std::string Summary::ToJson(bool indented) const {
  using Json = nlohmann::ordered_json;
  Json phases;
  for (size_t i = 0; i < phase_seconds.size(); ++i) phases[kPhaseNames[i]] = phase_seconds[i];
  Json loads = Json::array();
  for (const auto& [seconds, rows, edges] : rank_loads)
    loads.push_back({{"seconds", seconds}, {"rows", rows}, {"edges", edges}});
  Json json = outcome.ToJson();
  const Json figures = {{"steps", steps},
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
  json.update(figures);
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

}  // namespace mqgnn
