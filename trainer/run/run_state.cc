#include "trainer/run/run_state.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/error.h"

namespace mqgnn {

using nlohmann::json;

bool EarlyStopping::Observe(const Score& score) {
  const bool tied = best && (score.metric == best->metric || std::isnan(score.metric));
  const bool better = !best || (tied ? score.loss < best->loss : score.metric > best->metric);
  if (better) best = score;
  since_best = better ? 0 : since_best + 1;
  return better;
}

json RunState::ToJson() const {
  const std::optional<Score>& best = stopping.best;
  return {{"dataset", dataset},
          {"settings", settings},
          {"step", step},
          {"best_step", best_step},
          {"best_score", best ? json{{"metric", best->metric}, {"loss", best->loss}} : json()},
          {"since_best", stopping.since_best},
          {"metrics_bytes", metrics_bytes}};
}

RunState RunState::FromJson(const json& fields) {
  RunState state{fields.at("dataset"),
                 fields.at("settings"),
                 fields.at("step"),
                 fields.at("best_step"),
                 {.since_best = fields.at("since_best")},
                 fields.at("metrics_bytes")};
  const json& best = fields.at("best_score");
  if (best.is_number()) state.stopping.best = Score{best};  // As an embedding of version 1 has it.
  if (best.is_object())
    state.stopping.best = {best.at("metric").is_null() ? NAN : best["metric"].get<double>(),
                           best.at("loss")};
  if (std::min({state.step, state.best_step, state.metrics_bytes}) < 0)
    throw InputError("it holds a negative count");
  return state;
}

}  // namespace mqgnn
