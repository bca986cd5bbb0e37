#include "common/sampling/history_sampler.h"

#include <bitset>

#include "common/base/host_loops.h"
#include "common/graph/node_types.h"
#include "common/sampling/history_draw.h"
#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {
namespace {

struct HostHistory : HostLoops {
  Recalled Recall(std::span<const EventQuery> queries, const EventOptions& options) const {
    Recalled recalled{graph.Recall(queries, options)};
    recalled.starts = recalled.events.Starts();
    return recalled;
  }

  static Array<Row> FirstPositions(std::span<const NodeId> keys) {
    Array<Row> rows(std::ssize(keys));
    NodeIndex(rows.size()).Insert(keys, rows.span());
    Array<Row> firsts(rows.size());
    for (int32_t at = 0, seen = 0; Row& row : rows) {
      if (Index(row) == seen) firsts[seen++] = Row{at};
      row = firsts[Index(row)];
      ++at;
    }
    return rows;
  }

  // Most pairs share none, which a set of bits shows at once.
  static int64_t CountShared(std::span<const NodeId> one, std::span<const NodeId> other) {
    std::bitset<1 << 14> seen;
    const auto bit_of = [](NodeId id) { return Index(id) * uint64_t{0x9E3779B97F4A7C15} >> 50; };
    for (const NodeId node : one) seen[bit_of(node)] = true;
    std::vector<NodeId> likely;
    for (const NodeId node : other) {
      if (seen[bit_of(node)]) likely.push_back(node);
    }
    std::ranges::sort(likely);
    likely.erase(std::ranges::unique(likely).begin(), likely.end());
    std::vector<bool> found(likely.size());
    for (size_t at = 0; at < one.size() && !likely.empty(); ++at) {
      const auto place = std::ranges::lower_bound(likely, one[at]);
      if (place != likely.end() && *place == one[at]) found[place - likely.begin()] = true;
    }
    return std::ranges::count(found, true);
  }

  const DistGraph& graph;
};

}  // namespace

EventOptions DrawOfHop(const SamplerOptions& options, int hop, RandomKey step) {
  const History& history = options.history;
  return {options.by_type.empty() ? std::vector{options.fanouts[hop]} : options.by_type[hop],
          history.uniform, HopKey(step, hop), history.reach(), options.memory};
}

HistorySampler::HistorySampler(const DistGraph& graph, SamplerOptions options)
    : graph_(graph), plan_{graph.info(), std::move(options), EventCode::TypesOf(graph.info())} {
  const GraphInfo& info = graph.info();
  for (size_t type = 0; type < plan_.types.size(); ++type) {
    const int source = info.edge_types.empty() ? 0 : info.edge_types[type].source;
    plan_.from_features.push_back(FeaturesOfType(info, source) != nullptr ? 1 : 0);
  }
}

int64_t HistorySampler::PairWidth(const GraphInfo& graph) {
  return (graph.directed ? 2 : 1) * EventCode(graph).summary_width() + kSharedValues;
}

std::vector<Block> HistorySampler::Sample(std::span<const NodeId> seeds,
                                          const BatchKeys& keys) const {
  HostHistory loops{.graph = graph_};
  return DrawHistory(loops, plan_, seeds, keys);
}

Block HistorySampler::SampleHop(std::span<const NodeId> destinations, int hop,
                                const BatchKeys& keys, SourceRows rows) const {
  using enum HistoryPlan::Sources;
  HostHistory loops{.graph = graph_};
  HistoryHop drawn{plan_,
                   EventCode(plan_.graph, plan_.options.history.ages, plan_.types),
                   DrawOfHop(plan_.options, hop, keys.step),
                   destinations,
                   keys.times,
                   false};
  DrawHop(loops, drawn, keys, rows == SourceRows::kPerEdge ? kEdges : kNodesAtTimes);
  return std::move(drawn.block);
}

}  // namespace mqgnn
