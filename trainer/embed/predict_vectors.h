#pragma once

#include "trainer/embed/embedding.h"
#include "trainer/infer/vector_results.h"
#include "trainer/parallel/table/table_settings.h"
#include "trainer/run/model_file.h"

// The vectors of a run, as collectives. Only the first rank has a `file` to write.
namespace mqgnn {

struct VectorSource {
  Path model;  // On the first rank's host.
  TableSettings table;
  std::vector<int> fanout;  // Empty for all neighbours.
  Path output;              // Scratch files go beside it, unless the table's settings say where.
};

// A run of `embed` on an open graph, which must outlive it.
struct LoadedEmbedding {
  LoadedEmbedding(Job& job, const VectorSource& source);

  EmbeddingState state;
  std::unique_ptr<Embedding> table;
};

// For a run of `embed`.
VectorResults PredictVectors(Job& job, const VectorSource& source, const VectorRequest& request,
                             const Path* file);

// For one of `train`.
VectorResults PredictVectors(const Job& job, const TrainedModel& trained,
                             const VectorSource& source, VectorRequest request, const Path* file);

}  // namespace mqgnn
