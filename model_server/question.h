#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model_server/extension.h"
#include "model_server/query.h"

namespace mqgnn {

enum class Asked : uint8_t { kPredictions, kEmbeddings, kLinks, kRecommendations, kExplanation };

// A request's body, as openapi.json describes it.
struct Question {
  // Throws a Refusal or an InputError that names what is wrong with it.
  Question(Asked asked, std::string_view body, std::shared_ptr<const Deployment> deployment,
           int64_t most_ids);

  Asked asked;
  Query query;
  std::optional<Extension> extension;  // By which the query's graph is still to be extended.
  std::optional<int> own_times;        // The type of nodes that are still to take their own times.
  std::vector<std::string> ids;        // As JSON, the way they were written. Two for each pair.
  std::vector<std::string> relations;  // Likewise, one for each pair if they have any.
  std::shared_ptr<const Recommendations> recommendations;  // The query's.
  std::shared_ptr<const Reasons> reasons;                  // Likewise.
  bool probabilities = false;
  bool pairs = false;
};

}  // namespace mqgnn
