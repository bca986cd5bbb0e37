#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "common/graph/graph_info.h"

namespace mqgnn {

// A dataset's main facts, for people and for programs.
std::string DescribeAsText(const GraphInfo& info);
nlohmann::ordered_json DescribeAsJson(const GraphInfo& info);

}  // namespace mqgnn
