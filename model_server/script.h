#pragma once

#include <cstdio>
#include <mutex>
#include <nlohmann/json_fwd.hpp>

#include "common/graph/dist_graph.h"
#include "trainer/data/examples.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

// A model that computes in the Python process which started this one: see python/mqgnn/serving.py.
//
// Each request is a line of JSON on a socket. Its reply is such a line, and then as many float32
// values as that says. Safe to call from many threads, which take turns.
class Script {
 public:
  struct Loaded {
    TrainedModel model;
    std::string version;
  };

  explicit Script(int socket);

  // The weights that the script has, or `again` those of its run. Throws unless it has this graph.
  Loaded Load(const GraphInfo& graph, bool again);

  // With that version's weights: a row of `width` values for each example of each of the seeds. It
  // is the example's outputs, or for `vectors` what a node's links are scored from.
  Array<float> Compute(const std::string& version, const DistGraph& graph,
                       std::span<const Seeds* const> seeds, bool vectors, int64_t width);

 private:
  nlohmann::json Ask(const nlohmann::json& request, std::span<float> values);

  std::mutex mutex_;
  std::unique_ptr<FILE, int (*)(FILE*)> replies_;
};

}  // namespace mqgnn
