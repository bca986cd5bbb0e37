#pragma once

#include <memory>

#include "common/sampling/sampler.h"
#include "trainer/data/options.h"
#include "trainer/job/job.h"
#include "trainer/model/model.h"

namespace mqgnn {

// How the options say to draw, for blocks that tell the types of their edges if `by_type`.
SamplerOptions DrawingOf(const Job& job, const SamplingOptions& options, bool by_type);

// The edges that such draws can reach, for a model that is `weighted` or not.
Reach ReachOf(const Job& job, const ModelSpec& spec, bool weighted, const SamplingOptions& options);

// How a model of a timed graph draws in inference: as in training, unless there are `fanouts`.
SamplerOptions DrawingInTime(const Model& model, const std::vector<int>& fanouts, int64_t memory);

// Throws InputError for a sampler that cannot serve the model on this graph.
std::unique_ptr<Sampler> SamplerFor(const Job& job, const Model& model,
                                    const SamplingOptions& options);

}  // namespace mqgnn
