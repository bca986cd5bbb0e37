#include "trainer/strategies/embedding/embed_summary.h"

#include <nlohmann/json.hpp>

namespace mqgnn {

std::string EmbedSummary::ToJson(bool indented) const {
  using Json = nlohmann::ordered_json;
  const auto ratio = [](auto part, auto whole) {
    return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
  };
  Json loads = Json::array();
  for (const auto& [between_hosts, speed, bytes] : links)
    loads.push_back({{"between_hosts", between_hosts}, {"speed", speed}, {"bytes", bytes}});
  Json all = outcome.ToJson();
  if (!outcome.valid.model && !test) all["metric"] = nullptr;
  const Json figures = {{"test_recall", test ? Json(test->recall) : Json()},
                        {"test_ndcg", test ? Json(test->ndcg) : Json()},
                        {"test_sources", test ? test->sources : 0},
                        {"steps", steps},
                        {"epochs", epochs},
                        {"best_step", best_step},
                        {"stopped_early", stopped_early},
                        {"ranks", ranks},
                        {"threads", threads},
                        {"device", device},
                        {"sampled_on", sampled_on_device ? "device" : "host"},
                        {"step_seconds", ratio(seconds, timed_steps)},
                        {"pairs_per_second", ratio(pairs, seconds)},
                        {"compute_busy", ratio(seconds - waiting_seconds, seconds)},
                        {"table_rows", table.keys},
                        {"table_bytes", table.keys * table.stride() * 4},
                        {"passes", passes},
                        {"pass_keys", pass_limit == 0 ? Json()
                                                      : Json{{"limit", pass_limit},
                                                             {"mean", ratio(pass_keys, passes)},
                                                             {"largest", largest_pass}}},
                        {"disk_rows", disk_rows},
                        {"links", loads},
                        {"remote_bytes", remote_bytes},
                        {"peak_rss_mib", peak_rss_mib}};
  all.update(figures);
  return all.dump(indented ? 2 : -1);
}

}  // namespace mqgnn
