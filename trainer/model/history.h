#pragma once

#include "trainer/data/examples.h"
#include "trainer/data/options.h"
#include "trainer/job/job.h"

namespace mqgnn {

// What the options say of a timed graph's draws. Throws InputError for those that need times, if
// the graph has none.
History HistoryOf(const GraphInfo& graph, const SamplingOptions& options);

// A collective: the range of the ages that some of the training examples see, since the unit of
// time may be any.
AgeRange FitAges(const Job& job, const Examples& training, const History& history);

}  // namespace mqgnn
