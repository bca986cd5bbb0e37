#include "trainer/infer/validation.h"

#include <cmath>

namespace mqgnn {
namespace {

// Work is counted in the multiplications that take as long.
constexpr double kWorkPerGatheredFloat = 40;
constexpr double kWorkPerDrawnEdge = 2000;
constexpr double kTrifle = 5e9;  // About a tenth of a second on one core.
constexpr double kLargestShare = 0.08;

struct Estimate {
  double work = 0;
  double first_rows = 0;
};

// Nodes are taken to be drawn at random. A neighbour has more edges than the average node.
Estimate EstimateOf(const GraphInfo& graph, const Model& model, double rows,
                    std::span<const int> fanouts, bool trains) {
  const auto nodes = static_cast<double>(graph.nodes());
  const double mean = static_cast<double>(graph.edges()) / nodes;
  const auto distinct = [&](double drawn) {
    return model.spec().pools() ? rows : std::max(rows, -nodes * std::expm1(-drawn / nodes));
  };
  Estimate sum;
  rows = std::min(rows, nodes);
  for (int64_t layer = model.spec().layers - 1, hop = 0; layer >= 0; --layer, ++hop) {
    const LayerShape& shape = model.shapes()[layer];
    const double relations = std::max<double>(shape.relations.most_of_a_type, 1);
    const double degree = hop == 0 ? mean : 2 * mean;
    const bool all = fanouts.empty() || fanouts[hop] < 0;
    const double edges =
        std::min(rows * (all ? degree : std::min(degree, relations * fanouts[hop])), nodes * mean);
    const double sources = distinct(rows + edges);
    for (const Operation& step : model.blueprint().layers[layer]) {
      if (step.kind != Operation::Kind::kLinear) continue;
      const double count = !step.on_sources ? rows : shape.edge_width > 0 ? rows + edges : sources;
      const bool by_pair = step.grouping == Operation::Grouping::kByRelation;
      sum.work +=
          (trains ? 2 : 1) * (by_pair ? std::min(count * relations, edges + rows) : count) *
          static_cast<double>(step.width * model.blueprint().layers[layer][step.inputs[0]].width);
    }
    // Validation keeps sums that do not change.
    if (trains || layer > 0 || !model.starts_from_sums()) {
      const double passes = trains && shape.learns_sources ? 2 : 1;
      sum.work += edges * (passes * kWorkPerGatheredFloat * static_cast<double>(shape.input_width) +
                           (all ? 0 : kWorkPerDrawnEdge));
    }
    sum.first_rows = std::exchange(rows, sources);
  }
  return sum;
}

}  // namespace

ValidationPlan::ValidationPlan(const GraphInfo& graph, const Model& model, const Sizes& sizes)
    : fanouts(sizes.eval_fanouts) {
  const bool full = sizes.fanouts.empty();
  const auto all = static_cast<double>(graph.nodes());
  const double allowed =
      kLargestShare * static_cast<double>(sizes.steps_per_epoch) *
      EstimateOf(graph, model, full ? all : sizes.step_nodes, sizes.fanouts, true).work;
  const auto work_with = [&](std::span<const int> some) {
    return EstimateOf(graph, model, full ? all : sizes.valid_nodes, some, false).work;
  };
  const double asked = work_with(fanouts);
  if (asked <= std::max(allowed, kTrifle)) return;
  if (fanouts.empty() && work_with(sizes.fanouts) < 0.75 * asked) fanouts = sizes.fanouts;
  if (const double work = work_with(fanouts); work > kTrifle)
    epochs = static_cast<int64_t>(std::min(std::ceil(work / allowed), 1e6));
}

double FirstLayerRows(const GraphInfo& graph, const Model& model, double targets,
                      std::span<const int> fanouts) {
  return EstimateOf(graph, model, targets, fanouts, false).first_rows;
}

}  // namespace mqgnn
