#pragma once

#include "trainer/embed/embed_options.h"
#include "trainer/run/run_claim.h"
#include "trainer/run/training_run.h"

namespace mqgnn {

// All of `mqgnn embed` on an open graph, a collective. Returns the summary.
TrainingRun::Json Embed(Job& job, const EmbedOptions& options, RunClaim& claim);

}  // namespace mqgnn
