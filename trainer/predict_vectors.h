#pragma once

#include "trainer/inference/vector_results.h"
#include "trainer/run/model_file.h"
#include "trainer/table/table_settings.h"

// `predict --embeddings` and `--top-k`, as collectives. Only the first rank has a `file` to write.
namespace mqgnn {

struct EmbeddingSource {
  Path model;  // On the first rank's host.
  TableSettings table;
  std::vector<int> fanout;  // Empty for all neighbours.
  Path output;
};

// For a run of `embed`.
VectorResults PredictVectors(Job& job, const EmbeddingSource& source, const VectorRequest& request,
                             const Path* file);

// For one of `train`, whose vectors are the rows of its last hidden layer.
VectorResults PredictVectors(const Job& job, const TrainedModel& trained, VectorRequest request,
                             const Path* file);

}  // namespace mqgnn
