#include "common/sampling/history_sampler.h"

#include <bitset>
#include <numeric>

#include "common/base/chunks.h"
#include "common/graph/node_index.h"
#include "common/graph/node_types.h"
#include "common/sampling/neighbor_sampler.h"

namespace mqgnn {

// The answers to some queries, with each one's events at hand.
struct Recalled {
  Recalled(const DistGraph& graph, Array<EventQuery> asked, EventOptions given)
      : queries(std::move(asked)),
        options(std::move(given)),
        events(graph.Recall(queries, options)),
        starts(events.Starts()),
        width(graph.info().edge_feature_width()) {}

  EventList operator[](int64_t query) const {
    return {Within(events.runs, {events.offsets[query], events.offsets[query + 1]}),
            events.times.data() + starts[query], events.features.data() + starts[query] * width,
            queries[query].time};
  }
  std::span<const NodeId> SourcesOf(Row query) const {
    return Within(events.sources, {starts[Index(query)], starts[Index(query) + 1]});
  }
  uint32_t Degree(int64_t query) const {
    uint32_t degree = 0;
    for (const EventRun run : (*this)[query].runs) degree += run.visible;
    return degree;
  }

  Array<EventQuery> queries;
  EventOptions options;
  Events events;
  Array<int64_t> starts;
  int64_t width;
};

namespace {

constexpr int64_t kSharedValues = 2;

// Gives the block its source rows: the destinations, and then each new one of the edges' `sources`.
// Without `moments`, which number the destinations' times, a node has one row for all times.
void NumberSources(std::span<const NodeId> destinations, std::span<const NodeId> sources,
                   std::span<const Row> moments, Block& block) {
  const auto key = [&](NodeId node, int64_t destination) {
    return moments.empty() ? node : KeyAt(node, moments[destination]);
  };
  const int64_t count = std::ssize(destinations);
  Array<NodeId> keys(std::ssize(sources));
  for (int64_t d = 0; d < count; ++d) {
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) keys[e] = key(sources[e], d);
  }
  NodeIndex index(count + keys.size());
  Array<Row> row_of(count + keys.size());  // By place in the index.
  for (int64_t d = count - 1; d >= 0; --d)
    row_of[Index(index.Insert(key(destinations[d], d)))] = static_cast<Row>(d);
  int64_t known = std::ssize(index.nodes());
  int64_t rows = count;
  index.Insert(keys, block.sources.span());
  for (int64_t d = 0; d < count; ++d) {
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      if (Index(block.sources[e]) == known) {
        block.nodes[rows] = sources[e];
        block.times[rows] = block.times[d];
        row_of[known++] = static_cast<Row>(rows++);
      }
      block.sources[e] = row_of[Index(block.sources[e])];
    }
  }
  block.nodes.Truncate(rows);
  block.times.Truncate(rows);
}

// How many distinct nodes are in both. Most pairs share none, which a set of bits shows at once.
int64_t CountShared(std::span<const NodeId> one, std::span<const NodeId> other) {
  std::bitset<4096> seen;
  const auto bit_of = [](NodeId node) { return Index(node) * uint64_t{0x9E3779B97F4A7C15} >> 52; };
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

}  // namespace

HistorySampler::HistorySampler(const DistGraph& graph, SamplerOptions options)
    : graph_(graph), options_(std::move(options)), code_(graph.info(), options_.history.ages) {
  const GraphInfo& info = graph.info();
  for (int type = 0; type < std::max<int64_t>(std::ssize(info.edge_types), 1); ++type) {
    const int source = info.edge_types.empty() ? 0 : info.edge_types[type].source;
    from_features_.push_back(FeaturesOfType(info, source) != nullptr);
  }
}

int64_t HistorySampler::PairWidth(const GraphInfo& graph) {
  return (graph.directed ? 2 : 1) * EventCode(graph, {}).summary_width() + kSharedValues;
}

EventOptions HistorySampler::DrawAt(int hop, const BatchKeys& keys) const {
  const History& history = options_.history;
  return {options_.by_type.empty() ? std::vector{options_.fanouts[hop]} : options_.by_type[hop],
          history.uniform, HopKey(keys.step, hop), history.window > 0 ? history.window : INFINITY,
          options_.memory};
}

std::vector<Block> HistorySampler::Sample(std::span<const NodeId> seeds,
                                          const BatchKeys& keys) const {
  const int hops = static_cast<int>(options_.fanouts.size());
  const Sources inputs = !options_.summaries                           ? Sources::kNodesAtTimes
                         : options_.input_rows == SourceRows::kPerEdge ? Sources::kEdges
                                                                       : Sources::kNodes;
  std::vector<Block> blocks(hops);
  BatchKeys own = keys;
  for (int hop = 0, layer = hops - 1; layer >= 0; ++hop, --layer) {
    blocks[layer] = Draw(seeds, hop, own, layer == 0 ? inputs : Sources::kNodesAtTimes, layer == 0);
    seeds = blocks[layer].nodes;
    own.times = blocks[layer].times;
    own.pairs = {};
  }
  return blocks;
}

Block HistorySampler::SampleHop(std::span<const NodeId> destinations, int hop,
                                const BatchKeys& keys, SourceRows rows) const {
  return Draw(destinations, hop, keys,
              rows == SourceRows::kPerEdge ? Sources::kEdges : Sources::kNodesAtTimes, false);
}

Block HistorySampler::Draw(std::span<const NodeId> destinations, int hop_number,
                           const BatchKeys& keys, Sources rows, bool inputs) const {
  const int64_t count = std::ssize(destinations);
  if (std::ssize(keys.times) != count)
    throw InputError("the graph has times, so each of these nodes needs one to be sampled as of");
  Array<EventQuery> queries(count);
  for (int64_t d = 0; d < count; ++d) queries[d] = {destinations[d], keys.times[d]};
  const Recalled hop(graph_, std::move(queries), DrawAt(hop_number, keys));
  Block block{.ordinals = Array<Ordinal>::CopyOf(hop.events.ordinals),
              .degrees = Array<uint32_t>(count),
              .remote_bytes = hop.events.remote_bytes};
  const int64_t width = options_.summaries ? code_.summary_width() : 0;
  block.summaries = Array<float>(count * width);
  for (int64_t d = 0; d < count; ++d) {
    block.degrees[d] = hop.Degree(d);
    if (width > 0) code_.Summarize(hop[d], &block.summaries[d * width]);
  }
  Array<NodeId> sources;
  ListEdges(hop, inputs, block, sources);
  if (options_.source_degrees) CountDegrees(hop, sources, block);
  if (!keys.pairs.empty() && options_.summaries) DescribePairs(hop, keys.pairs, block);

  const int64_t most = Narrow<int32_t>(count + sources.size(), "the number of rows in a batch");
  block.nodes = Array<NodeId>(most);
  block.times = Array<double>(most);
  block.sources = Array<Row>(sources.size());
  std::ranges::copy(destinations, block.nodes.begin());
  std::ranges::copy(keys.times, block.times.begin());
  if (rows != Sources::kEdges) {
    NumberSources(destinations, sources,
                  rows == Sources::kNodes ? Array<Row>() : NumberMoments(keys.times), block);
    return block;
  }
  std::ranges::copy(sources, block.nodes.begin() + count);
  for (int64_t d = 0; d < count; ++d) {
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      block.sources[e] = static_cast<Row>(count + e);
      block.times[count + e] = keys.times[d];
    }
  }
  return block;
}

// An edge stands only for itself, as a summary has the counts. GCN scales by the degrees, so there
// it stands for those that were not drawn too.
void HistorySampler::ListEdges(const Recalled& hop, bool inputs, Block& block,
                               Array<NodeId>& sources) const {
  // Beyond its summary, an edge from an input without features says nothing.
  const bool prunes = inputs && options_.summaries && !options_.edge_features;
  const int64_t most = hop.events.sources.size();
  const int64_t width = !options_.edge_features ? 0
                        : options_.summaries    ? code_.event_width()
                                                : hop.width;
  sources = Array<NodeId>(most);
  block.offsets = Array<int64_t>(hop.queries.size() + 1, 0);
  block.weights = Array<float>(most);
  block.types = Array<uint16_t>(options_.by_type.empty() ? 0 : most);
  block.edge_features = Array<float>(most * width);
  if (!options_.summaries) {
    block.edge_times = Array<double>::CopyOf(hop.events.times);
    block.reversed = Array<uint8_t>(most);
  }
  int64_t to = 0;
  for (int64_t d = 0, from = 0; d < hop.queries.size(); block.offsets[++d] = to) {
    float* features = block.edge_features.data() + to * width;
    if (width > 0 && options_.summaries) code_.Describe(hop[d], features);
    if (width > 0 && !options_.summaries) code_.CopyKnown(hop[d], features, width);
    for (const EventRun run : hop[d].runs) {
      const NodeId* drawn = hop.events.sources.data() + std::exchange(from, from + run.drawn);
      if (run.drawn == 0 || (prunes && !from_features_[run.type])) continue;
      const float share = static_cast<float>(run.visible) / static_cast<float>(run.drawn);
      std::copy_n(drawn, run.drawn, &sources[to]);
      std::fill_n(&block.weights[to], run.drawn, options_.source_degrees ? share : 1);
      if (!block.types.empty()) std::fill_n(&block.types[to], run.drawn, run.type);
      if (!block.reversed.empty()) std::fill_n(&block.reversed[to], run.drawn, run.reversed);
      to += run.drawn;
    }
  }
  sources.Truncate(to);
  block.weights.Truncate(to);
  if (!block.types.empty()) block.types.Truncate(to);
}

void HistorySampler::CountDegrees(const Recalled& hop, std::span<const NodeId> sources,
                                  Block& block) const {
  Array<EventQuery> queries(std::ssize(sources));
  for (int64_t d = 0; d < block.num_destinations(); ++d) {
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e)
      queries[e] = {sources[e], hop.queries[d].time};
  }
  const Recalled counts(graph_, std::move(queries), {.fanouts = {0}, .window = hop.options.window});
  block.source_degrees = Array<uint32_t>(std::ssize(sources));
  for (int64_t e = 0; e < std::ssize(sources); ++e) block.source_degrees[e] = counts.Degree(e);
  block.remote_bytes += counts.events.remote_bytes;
}

// Without reverses, each end has only the events that lead to it.
void HistorySampler::DescribePairs(const Recalled& hop, std::span<const Row> pairs,
                                   Block& block) const {
  const int64_t count = std::ssize(pairs) / 2;
  const int64_t asked = graph_.info().directed ? 2 : 1;
  Array<EventQuery> queries(count * asked);
  for (int64_t i = 0; i < queries.size(); ++i) {
    const int64_t first = 2 * (i / asked);
    queries[i] = hop.queries[Index(pairs[first + 1 - i % asked])];
    queries[i].source = block.ordinals[Index(pairs[first + i % asked])];
    queries[i].source_node = hop.queries[Index(pairs[first + i % asked])].node;
  }
  EventOptions latest = hop.options;
  latest.uniform = false;
  const Recalled between(graph_, std::move(queries), latest);
  block.remote_bytes += between.events.remote_bytes;
  const int64_t width = code_.summary_width();
  block.pair_rows = Array<float>(count * (asked * width + kSharedValues));
  float* row = block.pair_rows.data();
  for (int64_t pair = 0; pair < count; ++pair) {
    for (int64_t i = 0; i < asked; ++i, row += width)
      code_.Summarize(between[pair * asked + i], row);
    const auto both = static_cast<float>(
        CountShared(hop.SourcesOf(pairs[2 * pair]), hop.SourcesOf(pairs[2 * pair + 1])));
    *row++ = std::sqrt(both) / 2;
    *row++ = std::min(both, 1.0F);
  }
}

}  // namespace mqgnn
