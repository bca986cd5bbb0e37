#pragma once

#include <string_view>

#include "trainer/run/model_file.h"

namespace mqgnn {

// What the outputs of a model in Python mean, from the JSON of python/mqgnn/meaning.py. It has no
// weights, and its head only tells whether it is of nodes, graphs or pairs.
TrainedModel DescribedModel(std::string_view json);

}  // namespace mqgnn
