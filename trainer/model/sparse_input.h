#pragma once

#include "trainer/model/model_spec.h"

namespace mqgnn {

// Changes the first layer for sparse features. Picking and summing rows commutes with multiplying
// them, so the features meet all their weights first, as `input_factors`, and the layer starts from
// those products. It changes nothing if the layer does anything else with its input.
void MultiplyInputFirst(Blueprint& plan);

}  // namespace mqgnn
