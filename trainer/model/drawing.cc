#include "trainer/model/drawing.h"

#include "common/base/kinds.h"
#include "common/graph/node_types.h"

namespace mqgnn {

SamplerOptions DrawingOf(const Job& job, const SamplingOptions& options, bool by_type) {
  const GraphInfo& graph = job.graph.info();
  if (options.by_weight && !graph.weighted)
    throw InputError("--by-weight needs edge weights, and the dataset has none");
  SamplerOptions drawing{.fanouts = options.fanout,
                         .memory = job.memory.left(),
                         .by_weight = options.by_weight,
                         .cache_share = options.gns_share,
                         .layer_size = options.layer_size,
                         .flat = options.flat,
                         .debias = options.debias};
  if (by_type || !options.edge_fanout.empty()) {
    for (const int fanout : options.fanout)
      drawing.by_type.emplace_back(graph.edge_types.size(), fanout);
  }
  for (const auto& [name, fanouts] : options.edge_fanout) {
    const int type = EdgeTypeNamed(graph, name);
    for (size_t hop = 0; hop < fanouts.size(); ++hop) drawing.by_type[hop][type] = fanouts[hop];
  }
  return drawing;
}

// A uniform draw stands for all edges. One by weight stands only for itself.
Reach ReachOf(const Job& job, const ModelSpec& spec, const SamplingOptions& options) {
  Reach reach{DrawingOf(job, options, true).by_type, options.by_weight};
  bool limited = options.by_weight;
  for (size_t hop = 0; std::vector<int>& fanouts : reach.fanouts) {
    fanouts.resize(std::max<size_t>(spec.relations.size(), 1), options.fanout[hop++]);
    for (int& fanout : fanouts) {
      limited |= fanout == 0;
      if (fanout > 0 && !options.by_weight) fanout = kAllNeighbors;
    }
  }
  return limited ? reach : Reach();
}

std::unique_ptr<Sampler> SamplerFor(const Job& job, const Model& model,
                                    const SamplingOptions& options) {
  const ModelSpec& spec = model.spec();
  SamplerOptions drawing = DrawingOf(job, options, !spec.relations.empty());
  drawing.source_degrees = spec.NeedsSourceDegrees();
  drawing.input_rows = model.shapes()[0].source_rows();
  return KindNamed(SamplerKinds(), options.sampler, "sampler").make(job.graph, drawing);
}

}  // namespace mqgnn
