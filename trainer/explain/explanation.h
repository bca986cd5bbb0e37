#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "trainer/data/examples.h"
#include "trainer/model/model.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

inline constexpr int64_t kUsualReasons = 20;
inline constexpr int64_t kMostReasons = 10'000;

// Throws InputError for a model that has nothing to show.
void RequireExplainable(const ModelSpec& spec);

struct ExplanationRequest {
  const DistGraph& graph;
  const TrainedModel& trained;
  const Model& model;
  const Seeds& example;
  std::span<const float> outputs;
  int64_t most = kUsualReasons;  // In each list.
  int64_t memory = INT64_MAX;
  std::function<std::vector<std::string>(std::span<const NodeId>)> ids_of;
};

// The edges, neighbours and columns that mattered for one example, as docs/judging.md lists them.
nlohmann::ordered_json Explain(const ExplanationRequest& request);

}  // namespace mqgnn
