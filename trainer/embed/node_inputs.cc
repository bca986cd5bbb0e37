#include "trainer/embed/node_inputs.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesPerQuery = 128;  // With its answer, key, place in an index, and entries.

}  // namespace

int64_t NodeInputs::bytes() const {
  int64_t total = rows.bytes() + ordinals.bytes() + pooling.bytes();
  for (const Layer& layer : layers) total += layer.edges.total_bytes();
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
      shape_(spec.has_weights() ? spec.LayOut(graph.graph().info()).shapes[0]
                                : LayerShape{AggregationRule::kSymmetric}) {}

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

SparseMatrix InputSampler::DrawHop(Draw& draw, int64_t rows, NeighborDraw hop) const {
  Executor& executor = draw.executor;
  const int64_t list_count = rows * hop.type_count;
  Reserve(draw, list_count * kBytesPerQuery / 2);
  Array<int64_t> starts = executor.Take<int64_t>(list_count + 1);
  hop.starts = starts.data();
  Array<EdgeQuery> queries = executor.Take<EdgeQuery>(list_count);
  executor.Each(list_count, AskForLists{hop, queries.data()});
  const Array<EdgeAnswer> lists = graph_.Ask(executor, queries);
  hop.lists = lists.data();
  executor.Each(list_count, CountDrawsOfLists{hop});
  const int64_t edges = executor.PrefixSums(starts);

  Reserve(draw, edges * kBytesPerQuery);
  queries = executor.Take<EdgeQuery>(edges);
  Array<int64_t> positions = executor.Take<int64_t>(edges);
  executor.Each(list_count, AskForEdges{hop, positions.data(), queries.data()});
  const Array<EdgeAnswer> sources = graph_.Ask(executor, queries);
  Array<Key> keys = executor.Take<Key>(edges);
  executor.Each(edges, KeysOfAnswers{sources.data(), keys.data()});
  const Array<Row> columns = draw.nodes.Insert(executor, keys);
  hop.nodes = draw.nodes.keys().data();
  SparseMatrix matrix{
      draw.nodes.size(), executor.Take<int64_t>(TermsOf(shape_.rule) * rows + 1),
      executor.Take<SparseMatrix::Entry>(WeighNeighbors::OwnEntries(shape_.rule) * rows + edges)};
  executor.stream().Copy<int64_t>(starts.span().first(1), matrix.offsets.data());
  executor.Each(rows, WeighNeighbors{hop, shape_.rule, sources.data(), keys.data(), columns.data(),
                                     draw.hidden, matrix.offsets.data(), matrix.entries.data()});
  return matrix;
}

// It gives each entry a source of its own, if the layer spreads.
void InputSampler::AddSelves(Executor& executor, LayerEdges& edges) const {
  SparseMatrix& matrix = edges.forward;
  const auto take = [&](int64_t count, const int64_t* offsets) {
    Array<Row> columns = executor.Take<Row>(count);
    executor.Each(count, TakeColumns{matrix.entries.data(), offsets, columns.data()});
    Aggregation picks{.forward = executor.Selection(columns, matrix.columns)};
    if (options_.training) picks.backward = executor.Transposed(picks.forward);
    return picks;
  };
  if (shape_.relations.spreads) {
    edges.sources = {take(matrix.entries.size(), nullptr), edges.pairs.groups};
    matrix.columns = matrix.entries.size();
    for (int64_t end = 0; RowGroups::Group& group : edges.sources.groups) {
      group.rows = {end, Download<int64_t>(executor.stream(),
                                           matrix.offsets.span().subspan(group.rows.end, 1))[0]};
      end = group.rows.end;
    }
  }
  edges.selves = take(matrix.rows(), matrix.offsets.data());
}

// Its destinations are all nodes so far.
LayerEdges InputSampler::DrawLayer(Draw& draw) const {
  Executor& executor = draw.executor;
  const int64_t destinations = draw.nodes.size();
  const int64_t types = std::max<int64_t>(1, std::ssize(graph_.graph().info().edge_types));
  NeighborDraw hop{draw.nodes.keys().data(), types, nullptr, nullptr, draw.fanout, draw.key};
  LayerEdges edges;
  if (!shape_.typed()) {
    edges.forward = DrawHop(draw, destinations, hop);
    return edges;
  }
  Array<Row> owners = executor.Take<Row>(destinations * shape_.relations.most_of_a_type);
  Array<int32_t> relations = executor.Take<int32_t>(owners.size());
  Array<int64_t> starts = executor.Take<int64_t>(destinations + 1);
  int64_t pairs = 0;
  for (int relation = 0; relation < types; ++relation) {
    executor.Each(destinations,
                  CountTargets{hop.nodes, shape_.relations.targets[relation], starts.data()});
    const int64_t first = std::exchange(pairs, pairs + executor.PrefixSums(starts));
    executor.Each(destinations, ListTargets{starts.data(), relation, owners.data() + first,
                                            relations.data() + first});
    edges.pairs.groups.push_back({{first, pairs}, {relation}});
  }
  edges.forward =
      DrawHop(draw, pairs, {hop.nodes, 1, owners.data(), relations.data(), hop.fanout, hop.key});
  edges.pairs.picks.forward = executor.Selection(owners.span().first(pairs), destinations);
  edges.pairs.picks.backward = executor.Transposed(edges.pairs.picks.forward);
  AddSelves(executor, edges);
  return edges;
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
  const int64_t row_bytes = 4 * spec_.width();
  for (int64_t hop = 0; hop < spec_.layers; ++hop) {
    draw.fanout = options_.fanouts.empty() ? kAllNeighbors : options_.fanouts[hop];
    draw.key = key.With(hop);
    const int64_t destinations = draw.nodes.size();
    NodeInputs::Layer layer{destinations, DrawLayer(draw)};
    const int64_t entries = layer.edges.forward.entries.size();
    // A node's row and what the convolution makes of it, each with a gradient.
    const int64_t made = shape_.Floats(destinations, draw.nodes.size(), 0) +
                         (shape_.relations.spreads ? entries * shape_.relations.spread_floats : 0);
    Reserve(draw, 2 * (draw.nodes.size() * row_bytes + 4 * made));
    if (options_.training) layer.edges.backward = executor.Transposed(layer.edges.forward);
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
