#include "trainer/run/run_state.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/error.h"

namespace mqgnn {

using nlohmann::json;

namespace {

json ScoreToJson(const std::optional<Score>& score) {
  return score ? json{{"metric", score->metric}, {"loss", score->loss}} : json();
}

std::optional<Score> ScoreFromJson(const json& score) {
  if (score.is_number()) return Score{score};  // As an embedding of version 1 has it.
  if (!score.is_object()) return std::nullopt;
  return Score{score.at("metric").is_null() ? NAN : score["metric"].get<double>(),
               score.at("loss")};
}

}  // namespace

bool EarlyStopping::Observe(const Score& score) {
  const bool tied = best && (score.metric == best->metric || std::isnan(score.metric));
  const bool better = !best || (tied ? score.loss < best->loss : score.metric > best->metric);
  if (better) best = score;
  const bool clearly =
      better && (!clear || score.metric - clear->metric > 1e-3 * std::abs(clear->metric) ||
                 score.loss < 0.99 * clear->loss);
  if (clearly) clear = score;
  since_best = clearly ? 0 : since_best + 1;
  return better;
}

json RunState::ToJson() const {
  return {{"dataset", dataset},
          {"settings", settings},
          {"step", step},
          {"best_step", best_step},
          {"best_score", ScoreToJson(stopping.best)},
          {"clear_score", ScoreToJson(stopping.clear)},
          {"since_best", stopping.since_best},
          {"metrics_bytes", metrics_bytes}};
}

RunState RunState::FromJson(const json& fields) {
  RunState state{fields.at("dataset"),
                 fields.at("settings"),
                 fields.at("step"),
                 fields.at("best_step"),
                 {ScoreFromJson(fields.at("best_score")), fields.at("since_best"),
                  ScoreFromJson(fields.value("clear_score", fields.at("best_score")))},
                 fields.at("metrics_bytes")};
  if (std::min({state.step, state.best_step, state.metrics_bytes}) < 0)
    throw InputError("it holds a negative count");
  return state;
}

}  // namespace mqgnn
