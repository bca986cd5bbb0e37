#pragma once

#include <functional>

#include "trainer/run/run_folder.h"
#include "trainer/run/signal_watch.h"
#include "trainer/strategies/embedding/embed_options.h"
#include "trainer/strategies/embedding/embed_summary.h"

namespace mqgnn {

// All of `mqgnn embed` on an open graph, a collective. `claim` gives the first rank the run folder,
// and the others null. Nothing if a rank got SIGTERM; a checkpoint is then on the disk, and the job
// should end at once.
std::optional<EmbedSummary> Embed(Job& job, const EmbedOptions& options,
                                  const std::function<RunFolder*()>& claim, SignalWatch& signals);

}  // namespace mqgnn
