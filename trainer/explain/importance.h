#pragma once

#include <nlohmann/json_fwd.hpp>

#include "trainer/data/examples.h"
#include "trainer/job/job.h"
#include "trainer/model/model.h"

namespace mqgnn {

// A collective: the share that each column and relation has in the effects on all ranks'
// `examples`. Null if the graph has no names for any.
nlohmann::ordered_json WhatMatters(const Job& job, const Model& model,
                                   std::span<const float> weights, const Seeds& examples,
                                   std::span<const float> outputs);

}  // namespace mqgnn
