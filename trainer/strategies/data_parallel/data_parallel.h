#pragma once

#include <memory>

#include "trainer/strategies/strategies.h"

namespace mqgnn {

// Each rank samples, gathers and computes its own seeds of every global batch, with no exchange
// between layers. The arguments are MakeStrategy's.
std::unique_ptr<Strategy> MakeDataParallel(Job& job, const Model& model, const Examples& training,
                                           const TrainOptions& options, Range steps);

}  // namespace mqgnn
