#pragma once

#include "trainer/exchange/owners.h"
#include "trainer/job/job.h"
#include "trainer/job/train_options.h"
#include "trainer/models/model.h"

namespace mqgnn {

// A collective: the subgraphs of a full batch, in the order of their ids, each with its rank.
//
// They are the dataset's parts. If there are more than ranks, the ranks time the model's forward
// and backward pass on each, in pieces of about `piece_rows`, and MapSubgraphs evens those times
// out.
std::vector<Subgraph> ChooseSubgraphs(const Job& job, const Model& model,
                                      const TrainOptions& options, int64_t piece_rows);

}  // namespace mqgnn
