#pragma once

#include "trainer/embed/embed_options.h"
#include "trainer/embed/embedding.h"
#include "trainer/run/run_claim.h"

namespace mqgnn {

// Whether the graph's test links were drawn in another way than for that run, if it records that.
bool HoldsOutLearnedLinks(const RunState& run, const GraphInfo& graph);

// A collective: fills the table from the newest checkpoint or from --init-from, if either applies,
// and returns the state to go on from.
EmbeddingState StartEmbedding(const Job& job, Embedding& embedding, const EmbedOptions& options,
                              RunClaim& claim);

}  // namespace mqgnn
