#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "common/graph/graph_info.h"

namespace mqgnn {

// The "features" of a new node of that type, as NewNode has them. Throws InputError.
std::vector<float> FeaturesIn(const nlohmann::json& given, const GraphInfo& graph, int type);

}  // namespace mqgnn
