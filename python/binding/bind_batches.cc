#include <numeric>

#include "python/binding/batch_stream.h"
#include "python/binding/bindings.h"
#include "python/binding/column_view.h"
#include "python/binding/waiting.h"

namespace mqgnn {
namespace {

using HeldGraph = Held<OpenGraph>;
using HeldExamples = Held<const Examples>;
using HeldFeed = Held<const Feed>;
using HeldBatch = Held<Delivery>;

HeldBatch Deliver(Delivery batch) {
  if (batch.buffer) batch.buffer->HandOver();
  return {std::make_shared<Delivery>(std::move(batch))};
}

std::optional<HeldBatch> TakePiece(const HeldFeed& feed, const HeldExamples& examples,
                                   int64_t first, int64_t count,
                                   std::optional<int64_t> most_edges) {
  if (first < 0 || count < 0 || first + count > std::ssize(examples->items().indices))
    throw Error("a piece lies outside this rank's examples");
  std::optional<Delivery> piece = Interruptibly([=] {
    const RandomKey key = RandomKey::For(Purpose::kEvaluation, feed->sampling().seed);
    BatchPlan::Step step{.items = std::vector<int64_t>(count),
                         .global_size = examples->items().total,
                         .sampling_key = key,
                         .epoch_key = key};
    std::iota(step.items.begin(), step.items.end(), first);
    std::optional<Delivery> batch = feed->Sample(*examples.shared, step, most_edges);
    if (batch) feed->Gather(*batch);
    return batch;
  });
  if (!piece) return std::nullopt;
  return Deliver(std::move(*piece));
}

void BindFeed(nb::module_& module) {
  using Stream = Held<BatchStream>;
  nb::class_<BatchForm>(module, "Form")
      .def(nb::init<>())
      .def_rw("blocks", &BatchForm::blocks)
      .def_rw("rule", &BatchForm::rule)
      .def_rw("in_place", &BatchForm::in_place)
      .def_rw("source_degrees", &BatchForm::source_degrees)
      .def_rw("edge_weights", &BatchForm::edge_weights)
      .def_rw("columns", &BatchForm::columns)
      .def_rw("seed_columns", &BatchForm::seed_columns)
      .def_rw("gpu", &BatchForm::gpu)
      .def_rw("placed", &BatchForm::placed);
  module.def("open_feed",
             [](const HeldGraph& graph, const Settings& settings, const BatchForm& form) {
               return HeldFeed{Interruptibly([=, options = settings.train] {
                 return std::make_shared<const Feed>(graph.shared, options, form);
               })};
             });
  nb::class_<HeldFeed>(module, "Feed")
      .def("piece", TakePiece, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "free_idle_buffers", [](const HeldFeed& feed) { feed->FreeIdleBuffers(); }, WithoutGil())
      .def("fill_cache",
           [](const HeldFeed& feed, const HeldExamples& examples, int64_t begin, int64_t end) {
             Interruptibly([=] { feed->FillCache(*examples.shared, {begin, end}); });
           })
      .def("stream", [](const HeldFeed& feed, const HeldExamples& examples, int64_t begin,
                        int64_t end, bool shuffled, bool evened_out) {
        using enum BatchPlan::Order;
        return Stream{ShareWithoutWaiting(
            std::make_unique<BatchStream>(feed.shared, examples.shared, Range{begin, end},
                                          evened_out ? kShuffledAndEvenedOut
                                          : shuffled ? kShuffled
                                                     : kByIndex))};
      });
  nb::class_<Stream>(module, "Stream")
      .def_prop_ro("depth", [](const Stream& stream) { return stream->depth(); })
      .def(
          "stop", [](const Stream& stream) { stream->Stop(); }, WithoutGil())
      .def("next", [](const Stream& stream) {
        return Deliver(Interruptibly([stream] { return stream->Next(); }));
      });
}

nb::dict ColumnsOf(const HeldBatch& batch) {
  nb::dict columns;
  const GraphInfo& info = batch->graph->job.graph.info();
  for (const auto& [name, rows] : batch->columns)
    columns[name.c_str()] = ColumnView(info, info.GetColumn(name), rows);
  return columns;
}

Numpy PairsView(const Array<int64_t>& rows) { return ViewOf(rows, {2, rows.size() / 2}); }

Numpy EdgesOnHost(const HeldBatch& batch) {
  if (!batch->subgraph.on_gpu) return PairsView(batch->subgraph.edges);
  if (!batch->buffer) throw Error("the batch has left its GPU");
  return PairsView(batch->buffer->Fill([&](BatchBuffer& buffer) {
    return Array<int64_t>::CopyOf(buffer.Receive<int64_t>(batch->subgraph.edges));
  }));
}

// The shape of each.
std::map<std::string, std::pair<int64_t, int64_t>> FeaturesOnGpu(const HeldBatch& batch) {
  std::map<std::string, std::pair<int64_t, int64_t>> shapes;
  for (const auto& [name, rows] : batch->features)
    shapes[name] = {rows.types[0].addresses.size(), rows.types[0].width};
  return shapes;
}

void BindDelivery(nb::module_& module) {
  using Self = const HeldBatch&;
  nb::class_<HeldBatch>(module, "Delivery")
      .def_prop_ro("own", [](Self batch) { return batch->count; })
      .def_prop_ro("everywhere", [](Self batch) { return batch->global_count; })
      .def("examples", [](Self batch) { return ViewOf(batch->examples); })
      .def("links", [](Self batch) { return PairsView(batch->links); })
      .def("relations", [](Self batch) { return ViewOf(batch->relations); })
      .def("members", [](Self batch) { return ViewOf(batch->members); })
      .def("labels", [](Self batch) { return ViewOf(batch->labels); })
      .def("shifts", [](Self batch) { return ViewOf(batch->shifts); })
      .def("own_features", [](Self batch) { return ViewOf(batch->own_features); })
      .def("targets", [](Self batch) { return ViewOf(batch->targets); })
      .def("ordinals",
           [](Self batch) {
             const Array<std::byte>& data = batch->ordinals.data;
             return ViewOf(data.owner(), data.data(), DType::Of<int64_t>(), {data.size() / 8});
           })
      .def("columns", ColumnsOf)
      .def("features_on_gpu", FeaturesOnGpu)
      .def_prop_ro("edges_on_gpu", [](Self batch) { return batch->subgraph.on_gpu; })
      .def("edges", EdgesOnHost)
      .def("leave_gpu",
           [](Self batch) {
             batch->features.clear();
             batch->buffer.reset();
           })
      .def("edge_types", [](Self batch) { return ViewOf(batch->subgraph.types); })
      .def("edge_weights", [](Self batch) { return ViewOf(batch->subgraph.weights); })
      .def("times",
           [](Self batch) {
             return ViewOf(batch->layers.empty() ? batch->subgraph.times
                                                 : batch->layers[0]->drawn().times);
           })
      .def("edge_features", [](Self batch) { return ViewOf(batch->subgraph.edge_features); })
      .def("edge_times", [](Self batch) { return ViewOf(batch->subgraph.edge_times); })
      .def("reversed", [](Self batch) { return ViewOf(batch->subgraph.reversed); })
      .def("nodes_per_hop", [](Self batch) { return batch->subgraph.nodes_per_hop; })
      .def("edges_per_hop", [](Self batch) { return batch->subgraph.edges_per_hop; })
      .def("layers", [](Self batch) {
        std::vector<Held<LayerGraph>> layers;
        for (const std::shared_ptr<LayerGraph>& layer : batch->layers) layers.push_back({layer});
        return layers;
      });
}

}  // namespace

void BindBatches(nb::module_& module) {
  BindDelivery(module);
  BindFeed(module);
}

}  // namespace mqgnn
