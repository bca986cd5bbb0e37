#pragma once

#include "trainer/data/tasks/node_list.h"
#include "trainer/infer/ranking.h"
#include "trainer/infer/results/result_file.h"

namespace mqgnn {

// What `predict` is asked about vectors.
struct VectorRequest {
  int64_t top_k = 0;  // 0 for the vectors themselves.
  NamedEnds ends;
  NodeListFile nodes;
  std::optional<int64_t> sample;
  ResultFormat format = ResultFormat::kCsv;
  bool exact_text = false;
  bool exact = false;     // Whether to use no index.
  double time = kAlways;  // As of when, on a timed graph.
};

struct VectorResults {
  void DropTest();  // For a model that has learned the test links.

  int64_t nodes = 0;
  RankScores test;
  std::optional<double> index_recall;
  int64_t spilled_bytes = 0;  // By this rank.
};

// A collective, for a timed graph: the one time of the listed nodes, or else after all events.
double MomentOf(const Job& job, const VectorRequest& request);

// A collective: writes the vectors or the recommendations, in the order of the input or the list,
// and a bounded number at a time. Only the first rank has a `file`.
VectorResults WriteVectorResults(const Job& job, std::span<const NodeId> by_ordinal,
                                 const NodeVectors& vectors, const VectorRequest& request,
                                 const Path* file);

}  // namespace mqgnn
