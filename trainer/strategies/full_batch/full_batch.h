#pragma once

#include "trainer/strategies/strategies.h"

namespace mqgnn {

// Every step computes every node from all its neighbours, as in ParGNN (Gu et al.). Each rank keeps
// some subgraphs, and computes a layer in pieces while boundary rows travel. It evaluates in the
// same way, so no rank ever holds the whole graph. The arguments are MakeStrategy's.
std::unique_ptr<Strategy> MakeFullBatch(Job& job, const Model& model, const Examples& training,
                                        const TrainOptions& options, Range steps);

}  // namespace mqgnn
