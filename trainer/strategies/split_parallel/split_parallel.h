#pragma once

#include "trainer/strategies/strategies.h"

namespace mqgnn {

// All ranks share one batch, as in GSplit (Polisetty et al.). A node is sampled, loaded and
// computed by the one rank that owns it, and rows cross between the layers. The arguments are
// MakeStrategy's.
std::unique_ptr<Strategy> MakeSplitParallel(Job& job, const Model& model, const Examples& training,
                                            const TrainOptions& options, Range steps);

}  // namespace mqgnn
