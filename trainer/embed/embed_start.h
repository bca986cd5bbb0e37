#pragma once

#include "trainer/embed/embed_options.h"
#include "trainer/embed/embedding.h"
#include "trainer/run/run_claim.h"

namespace mqgnn {

// A collective: fills the table from the newest checkpoint or from --init-from, if either applies,
// and returns the state to go on from.
EmbeddingState StartEmbedding(const Job& job, Embedding& embedding, const EmbedOptions& options,
                              RunClaim& claim);

}  // namespace mqgnn
