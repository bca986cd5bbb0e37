#pragma once

#include <nlohmann/json.hpp>

#include "trainer/model/model_spec.h"

namespace mqgnn {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, begin, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Relation, name, targets)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeInput, type, nodes, features)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelSpec, name, layers, features, hidden, classes, heads,
                                   residual, layer_norm, binary, head, label_kind, inputs,
                                   relations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reach, fanouts, by_weight)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Calibration, label_mean, label_scale, feature_scaling, reach)

}  // namespace mqgnn
