#include "trainer/infer/shared_layers.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/comm/lists.h"
#include "trainer/infer/communities.h"
#include "trainer/model/runner/runner.h"

namespace mqgnn {
namespace {

constexpr int64_t kCachedBytes = int64_t{32} << 20;
constexpr int64_t kBytesToOrder = 100;  // For each node.

// A collective: leaves a rank those of its own nodes that any rank has. Each sends the others the
// words that their ids lie in.
void KeepOwnOfAll(Communicator& comm, const Owners& owners, NodeBitmap& nodes) {
  if (comm.size() == 1) return;
  const auto words_of = [](Range ids) { return Range{ids.begin / 64, CeilDiv(ids.end, 64)}; };
  Lists<uint64_t> sent;
  for (int rank = 0; rank < comm.size(); ++rank) {
    for (const Range ids : owners.IdsOf(rank))
      std::ranges::copy(Within(nodes.words(), words_of(ids)), std::back_inserter(sent.values));
    sent.starts.push_back(std::ssize(sent.values));
  }
  const std::vector<uint64_t> received = SwapLists(comm, sent).values;
  const std::vector<Range> own = owners.IdsOf(comm.rank());
  std::ranges::fill(nodes.words(), 0);
  const auto below = [](int64_t bits) {
    return bits <= 0 ? 0 : ~uint64_t{0} >> std::max<int64_t>(64 - bits, 0);
  };
  for (auto next = received.begin(); next != received.end();) {
    for (const Range ids : own) {
      for (int64_t at = words_of(ids).begin; at < words_of(ids).end; ++at)
        nodes.words()[at] |= *next++ & below(ids.end - 64 * at) & ~below(ids.begin - 64 * at);
    }
  }
}

Owners OwnersOf(const Job& job) {
  return {ShareParts(job.graph.info(), job.homes, job.comm.size()), job.comm.size()};
}

}  // namespace

SharedLayers::SharedLayers(Setup setup) : setup_(std::move(setup)), owners_(OwnersOf(setup_.job)) {
  Plan(AllOwn(), static_cast<int>(setup_.options.layers.value_or(setup_.model.spec().layers)));
  Settle({});
}

SharedLayers::SharedLayers(Setup setup, std::span<const NodeId> targets)
    : setup_(std::move(setup)), owners_(OwnersOf(setup_.job)) {
  const auto& [job, model, options, folder, serve, training] = setup_;
  const int last = static_cast<int>(options.layers.value_or(model.spec().layers)) - 1;
  if (last == 0) {
    Settle(targets);
    return;
  }
  const Stretches edges(job.graph, model, last, targets, options, options.memory);
  NodeBitmap needed = OwnSourcesOf(last, targets, edges);
  std::vector<int64_t> counts = {0, 0};  // Of the sources, and of the edges.
  for (const uint64_t word : needed.words()) counts[0] += std::popcount(word);
  for (const Stretches::Stretch& stretch : edges.all()) counts[1] += stretch.entries;
  counts = SumOverRanks(job.comm, counts);
  // Then each source is multiplied once, to save more than that in reading it.
  setup_.options.projects = last + 1 == model.spec().layers && Runner::GainsByProjecting(model) &&
                            counts[1] >= 8 * counts[0];
  Plan(std::move(needed), last);
  Settle(targets);
}

NodeBitmap SharedLayers::AllOwn() const {
  NodeBitmap all(setup_.job.graph.info().nodes());
  all.Add(owners_.NodesOf(setup_.job.comm.rank()));
  return all;
}

// Where nearly all nodes are destinations, computing the others costs less than finding them.
NodeBitmap SharedLayers::OwnSourcesOf(int layer, std::span<const NodeId> nodes,
                                      const Stretches& edges) const {
  const auto& [job, model, options, folder, serve, training] = setup_;
  const int64_t all = job.graph.info().nodes();
  if (SumOverRanks(job.comm, std::vector{std::ssize(nodes)})[0] >= all - all / 10) return AllOwn();
  NodeBitmap needed(all);
  if (!DeviceLayers::FindSources({job, model, options, serve, training}, layer, nodes, needed))
    edges.FindSources(edges.all(), needed);
  KeepOwnOfAll(job.comm, owners_, needed);
  return needed;
}

int64_t SharedLayers::WidthOf(int layer) const {
  return Runner::OutputWidth(setup_.model, layer, setup_.options.projects);
}

void SharedLayers::Reorder(OwnNodes& own, int layer) const {
  const auto& [job, model, options, folder, serve, training] = setup_;
  const GraphInfo& graph = job.graph.info();
  const int64_t count = own.in_order.size();
  // A file is read in the order of the ids.
  const bool reorders =
      options.SamplingOf(model, layer).MostEdges() == INT64_MAX &&
      graph.edges() >= 16 * graph.nodes() &&
      4 * count * model.shapes()[layer].input_width > kCachedBytes && count <= INT32_MAX / 2 &&
      LayerStore::FitsMemory(count, std::max({WidthOf(0), WidthOf(layer), kBytesToOrder / 4}),
                             options.memory);
  if (!reorders) return;
  const Array<int32_t> order = OrderByCommunity(job.graph, own.in_order, own.numbers);
  const Array<NodeId> by_id = std::exchange(own.in_order, Array<NodeId>(count));
  own.places = Array<int32_t>(count);
  for (int32_t place = 0; const int32_t number : order) {
    own.in_order[place] = by_id[number];
    own.places[number] = place++;
  }
}

// `needed` has this rank's nodes of the highest of those layers.
void SharedLayers::Plan(NodeBitmap needed, int layers) {
  const Job& job = setup_.job;
  const int64_t nodes = job.graph.info().nodes();
  int64_t& memory = setup_.options.memory;
  const auto number = [&](NodeBitmap some) {
    auto own = std::make_shared<OwnNodes>(some.Number(), std::move(some));
    own->all = own->in_order.size() == nodes;
    return own;
  };
  nodes_.resize(layers);
  nodes_.back() = number(std::move(needed));
  for (int layer = layers - 1;; --layer) {
    const std::span<const NodeId> own = nodes_[layer]->in_order;
    memory -= std::min(memory / 4, NodeBitmap::Bytes(nodes) + 12 * std::ssize(own));
    if (layer == 0) return;
    if (SumOverRanks(job.comm, std::vector{std::ssize(own)})[0] == nodes) {
      std::fill_n(nodes_.begin(), layer, nodes_[layer]);
      return;
    }
    const Stretches edges(job.graph, setup_.model, layer, own, setup_.options, memory);
    nodes_[layer - 1] = number(OwnSourcesOf(layer, own, edges));
  }
}

// Gives the layers to the GPUs, or else orders their nodes for the CPU's caches.
void SharedLayers::Settle(std::span<const NodeId> targets) {
  const auto& [job, model, options, folder, serve, training] = setup_;
  DeviceLayers::Setup setup{job, model, options, serve, training, {}, targets};
  for (const auto& own : nodes_) setup.nodes.emplace_back(own->in_order);
  device_ = DeviceLayers::Open(setup);
  if (device_) return;
  for (int layer = 0; layer < std::ssize(nodes_); ++layer) {
    if (layer + 1 == std::ssize(nodes_) || nodes_[layer] != nodes_[layer + 1])
      Reorder(*nodes_[layer], layer);
  }
}

void SharedLayers::KeepFirstSums(int64_t bytes) {
  if (device_ || nodes_.empty() || !setup_.model.starts_from_sums()) return;
  const Model sums = setup_.model.FirstSums();
  const std::span<const NodeId> nodes = nodes_[0]->in_order;
  if (4 * std::ssize(nodes) * sums.shapes()[0].output_width > bytes) return;
  InferenceOptions options = setup_.options;
  options.layers = 1;
  options.projects = false;
  first_sums_ = InferRows(setup_.job.graph, sums, {}, nodes, options);
}

void SharedLayers::Compute(std::span<const float> weights) {
  const auto& [job, model, options, folder, serve, training] = setup_;
  if (device_) return device_->Compute(weights);
  Forget();
  for (int layer = 0; layer < std::ssize(nodes_); ++layer) {
    const Stopwatch watch;
    const OwnNodes& nodes = *nodes_[layer];
    auto next = std::make_unique<LayerStore>(
        LayerStore::Setup{job.comm, owners_, nodes, WidthOf(layer), options.memory, folder});
    InferenceOptions own = Above();
    own.layers = layer + 1;
    own.place_of = nullptr;
    own.memory -= next->memory_bytes();
    own.first_sums = layer == 0 ? first_sums_.data() : nullptr;
    Infer(
        job.graph, model, weights, nodes.in_order, own,
        next->values() != nullptr
            ? LogitSink()
            : [&](Range run, MatrixView<const float> rows) { next->Spill(run.begin, rows); },
        next->values());
    Serve();
    top_ = std::move(next);
    spilled_bytes_ += top_->disk_bytes();
    if (const int64_t bytes = top_->disk_bytes(); bytes > 0 || watch.seconds() > 3) {
      LogInfo("computed layer {} of {} in {}{}", layer + 1, model.spec().layers,
              FormatDuration(watch.seconds()),
              bytes > 0
                  ? Format("; this rank keeps {} of it in {}", FormatBytes(bytes), folder.string())
                  : "");
    }
  }
}

InferenceOptions SharedLayers::Above() {
  InferenceOptions options = setup_.options;
  options.memory = LayerStore::LessExchanges(options.memory);
  if (device_) options.on_device = device_->Above();
  if (!top_) return options;
  options.below = std::bind_front(&LayerStore::Locate, top_.get());
  if (top_->in_place())
    options.below_in_place = std::bind_front(&LayerStore::LocateHere, top_.get());
  options.memory -= top_->memory_bytes();
  if (const OwnNodes& nodes = *nodes_.back(); !nodes.places.empty())
    options.place_of = [&nodes](NodeId node) {
      return nodes.numbers.Has(node) ? nodes.PlaceOf(node) : -1;
    };
  return options;
}

void SharedLayers::Serve() {
  if (device_) return;
  if (top_) return top_->Serve();
  if (setup_.serve_learned) setup_.serve_learned();
}

Array<float> SharedLayers::Fetch(std::span<const NodeId> nodes) {
  Array<float> rows(std::ssize(nodes) * WidthOf(static_cast<int>(nodes_.size()) - 1));
  if (device_) {
    device_->Fetch(nodes, rows.data());
    return rows;
  }
  const Inputs found = top_->Locate(nodes);
  for (float* to = rows.data(); const float* row : found.types[0].addresses)
    to = std::copy_n(row, top_->width(), to);
  return rows;
}

}  // namespace mqgnn
