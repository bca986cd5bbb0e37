#pragma once

#include "trainer/run/run_folder.h"
#include "trainer/strategies/embedding/embed_options.h"
#include "trainer/strategies/embedding/embedding.h"

namespace mqgnn {

// A collective: fills the table from the newest checkpoint or from --init-from, if either applies,
// and returns the state to go on from. Under --resume, the first rank passes its folder.
EmbeddingState StartEmbedding(const Job& job, Embedding& embedding, const EmbedOptions& options,
                              RunFolder* folder);

// A collective: the state in the first rank's file.
EmbeddingState ShareState(Communicator& comm, const std::optional<EmbeddingFile>& file);

}  // namespace mqgnn
