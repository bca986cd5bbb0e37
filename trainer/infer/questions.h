#pragma once

#include <string>
#include <vector>

#include "trainer/data/examples.h"
#include "trainer/data/tasks/labelled.h"
#include "trainer/data/tasks/node_list.h"
#include "trainer/job/job.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

// One rank's share of the nodes, graphs or links that are to be predicted.
struct Questions {
  Seeds seeds;
  std::vector<int64_t> positions;  // Of each of this rank's rows, in the output.
  std::vector<int64_t> examples;   // That of each row, ascending. Empty if each has its own.
  std::vector<std::string> ids;    // Those of graphs. The dataset has the others.
  bool integer_ids = false;
  std::vector<std::string> relation_names;
};

// A collective. `list` has the pairs for a model of links, or else some nodes if it has a file.
Questions AskAbout(const Job& job, const TrainedModel& model, const NodeListFile& list);

// As of when a timed model of nodes sees those that are asked about without a time.
Array<double> UsualTimes(const Job& job, const TrainedModel& model, std::span<const NodeId> nodes);

// This rank's graphs, pooled as the model does. Throws InputError unless the dataset says which
// graph each node belongs to.
Graphs GraphsToPredict(const Job& job, const ModelSpec& spec);

}  // namespace mqgnn
