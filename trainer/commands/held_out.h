#pragma once

#include "trainer/model/task.h"
#include "trainer/run/model_file.h"

// Whether a model would be scored on what it was trained on, as far as the records of splits tell.
namespace mqgnn {

bool HoldsOutLearnedLinks(const TrainedModel& trained, const GraphInfo& graph);

// Throws InputError if the task would, with the model of `run`. `way_out` ends the message.
void RequireHeldOut(const Path& run, const TrainedModel& trained, const Task& task,
                    const GraphInfo& graph, std::string_view way_out);

}  // namespace mqgnn
