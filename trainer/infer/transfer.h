#pragma once

#include "common/graph/dist_graph.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

// The ids of the nodes that have learned rows, as a TrainedModel lists them.
std::string EmbeddedIds(const DistGraph& graph, const ModelSpec& spec);

// The model as it applies to `graph`, which may be a newer one. Embeddings follow their nodes' ids,
// and a new node gets the mean of its type's. Throws InputError if the graph does not fit it.
TrainedModel TransferTo(const DistGraph& graph, TrainedModel model);

// A collective: the model of a run that only the first rank's host need have. Throws InputError,
// which names the `command`, for a run of `embed`.
TrainedModel LoadTrained(Communicator& comm, const Path& run, std::string_view command);

}  // namespace mqgnn
