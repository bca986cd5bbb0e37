#include "trainer/embed/node_inputs.h"

#include <numeric>

namespace mqgnn {
namespace {

constexpr int64_t kBytesPerQuery = 128;  // With its answer, key, place in an index, and entries.

}  // namespace

int64_t NodeInputs::bytes() const {
  const auto size = [](const Aggregation& each) {
    return each.forward.bytes() + each.backward.bytes();
  };
  int64_t total = rows.bytes() + ordinals.bytes() + size(pooling);
  for (const Layer& layer : layers) {
    for (const Aggregation& edges : layer.edges) total += size(edges);
  }
  return total;
}

struct InputSampler::Draw {
  Executor& executor;
  KeyIndex nodes;
  const KeyTable& hidden;
  int fanout = 0;
  RandomKey key;
  int64_t bytes = 0;
};

InputSampler::InputSampler(const EmbeddingSpec& spec, const WalkGraph& graph,
                           const SlotLists& slots, Options options)
    : spec_(spec),
      graph_(graph),
      slots_(slots),
      options_(std::move(options)),
      types_(std::max<size_t>(1, graph.graph().info().edge_types.size())) {
  std::iota(types_.begin(), types_.end(), 0);
}

void InputSampler::Reserve(Draw& draw, int64_t bytes) const {
  draw.bytes += bytes;
  if (draw.bytes <= options_.memory) return;
  throw TooLargeForMemory(
      "{} needs over {} bytes, and {} are available to it on this rank; {}, or raise --{}memory",
      options_.training ? "a step" : "the vector of one node", FormatCount(draw.bytes),
      FormatCount(options_.memory),
      options_.training ? "lower --batch-size, --fanout or --dim" : "give an --eval-fanout",
      draw.executor.stream().on_gpu() ? "device-" : "");
}

SparseMatrix InputSampler::DrawHop(Draw& draw, int64_t destinations,
                                   std::span<const int32_t> types) const {
  Executor& executor = draw.executor;
  const int64_t list_count = destinations * std::ssize(types);
  Reserve(draw, list_count * kBytesPerQuery / 2);
  const Array<int32_t> sent_types = executor.Send(types);
  Array<int64_t> starts = executor.Take<int64_t>(list_count + 1);
  NeighborDraw hop{draw.nodes.keys().data(),
                   sent_types.data(),
                   std::ssize(types),
                   draw.fanout,
                   draw.key,
                   nullptr,
                   starts.data()};
  Array<EdgeQuery> queries = executor.Take<EdgeQuery>(list_count);
  executor.Each(list_count, AskForLists{hop, queries.data()});
  const Array<EdgeAnswer> lists = graph_.Ask(executor, queries);
  hop.lists = lists.data();
  executor.Each(list_count, CountDrawsOfLists{hop});
  const int64_t edges = executor.PrefixSums(starts);

  Reserve(draw, edges * kBytesPerQuery);
  queries = executor.Take<EdgeQuery>(edges);
  executor.Each(list_count, AskForEdges{hop, queries.data()});
  const Array<EdgeAnswer> sources = graph_.Ask(executor, queries);
  Array<Key> keys = executor.Take<Key>(edges);
  executor.Each(edges, KeysOfAnswers{sources.data(), keys.data()});
  const Array<Row> rows = draw.nodes.Insert(executor, keys);

  hop.nodes = draw.nodes.keys().data();
  const TowerRule rule = spec_.rule();
  SparseMatrix matrix{
      .offsets = executor.Take<int64_t>(WeighNeighbors::Terms(rule) * destinations + 1),
      .entries = executor.Take<SparseMatrix::Entry>(
          WeighNeighbors::OwnEntries(rule) * destinations + edges)};
  executor.Each(destinations,
                WeighNeighbors{hop, rule, sources.data(), keys.data(), rows.data(), draw.hidden,
                               matrix.offsets.data(), matrix.entries.data()});
  return matrix;
}

void InputSampler::Pool(Draw& draw, Array<Key> ordinals, NodeInputs& inputs) const {
  Executor& executor = draw.executor;
  inputs.slots = slots_.most_slots;
  Array<int64_t> starts = executor.Take<int64_t>(inputs.nodes + 1);
  executor.Each(inputs.nodes, CountInputKeys{slots_, ordinals.data(), starts.data()});
  const int64_t count = executor.PrefixSums(starts);
  const int64_t rows = inputs.nodes * (1 + inputs.slots);
  Reserve(draw, count * kBytesPerQuery / 2 + rows * 4 * spec_.width());
  Array<Key> keys = executor.Take<Key>(count);
  Array<int64_t> offsets = executor.Take<int64_t>(rows + 1);
  executor.Each(inputs.nodes,
                ListInputKeys{slots_, ordinals.data(), starts.data(), keys.data(), offsets.data()});
  KeyIndex distinct(executor);
  const Array<Row> places = distinct.Insert(executor, keys);
  Reserve(draw, (distinct.size() - inputs.nodes) * 16 * spec_.width());
  inputs.pooling.forward = executor.Selection(places, distinct.size());
  inputs.pooling.forward.offsets = std::move(offsets);
  if (options_.training) inputs.pooling.backward = executor.Transposed(inputs.pooling.forward);
  inputs.keys = distinct.TakeKeys();
}

NodeInputs InputSampler::Sample(Executor& executor, std::span<const Key> nodes, RandomKey key,
                                const KeyTable& hidden) const {
  if (nodes.empty()) return {};
  Draw draw{executor, KeyIndex(executor), hidden};
  NodeInputs inputs{.rows = draw.nodes.Insert(executor, nodes), .vectors = draw.nodes.size()};
  // A node's row, its gradient and their copies; and what each convolution keeps of it.
  const int64_t row_bytes = 4 * spec_.width();
  const int64_t kept = spec_.has_weights() ? 2 + 6 * std::ssize(types_) : 2;
  for (int64_t hop = 0; hop < spec_.layers; ++hop) {
    draw.fanout = options_.fanouts.empty() ? kAllNeighbors : options_.fanouts[hop];
    draw.key = key.With(hop);
    NodeInputs::Layer layer{.destinations = draw.nodes.size()};
    const size_t together = spec_.has_weights() ? 1 : types_.size();
    for (size_t first = 0; first < types_.size(); first += together) {
      layer.edges.push_back({.forward = DrawHop(draw, layer.destinations,
                                                std::span(types_).subspan(first, together))});
    }
    Reserve(draw, draw.nodes.size() * kept * row_bytes);
    for (Aggregation& edges : layer.edges) {
      edges.forward.columns = draw.nodes.size();
      if (options_.training) edges.backward = executor.Transposed(edges.forward);
    }
    inputs.layers.insert(inputs.layers.begin(), std::move(layer));
  }
  inputs.nodes = draw.nodes.size();
  Reserve(draw, inputs.nodes * 4 * row_bytes);
  const auto ordinals = [&] {
    Array<Key> all = executor.Take<Key>(inputs.nodes);
    executor.Each(inputs.nodes, OrdinalsOfNodes{draw.nodes.keys().data(), all.data()});
    return all;
  };
  if (spec_.has_weights()) inputs.ordinals = ordinals();
  slots_.most_slots == 0 ? void(inputs.keys = ordinals()) : Pool(draw, ordinals(), inputs);
  return inputs;
}

}  // namespace mqgnn
