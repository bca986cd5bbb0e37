#pragma once

#include <nlohmann/json.hpp>

#include "common/graph/graph_info.h"

namespace mqgnn {

// As models store it, for `predict` and `partition --like`.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Transform, kind, column, names, values)

}  // namespace mqgnn
