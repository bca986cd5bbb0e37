#include "python/binding/feed.h"

#include "common/base/kinds.h"
#include "common/graph/node_types.h"
#include "trainer/data/caches/caches.h"
#include "trainer/model/drawing.h"

namespace mqgnn {
namespace {

std::span<const NodeId> InputsOf(const Delivery& delivery) {
  return delivery.layers.empty() ? delivery.subgraph.nodes.span()
                                 : delivery.layers[0]->block().nodes.span();
}

Array<int64_t> RowsOfLinks(const SparseMatrix& readout, bool backward) {
  const int64_t count = readout.entries.size() / 2;
  Array<int64_t> rows(2 * count);
  for (int64_t i = 0; i < 2 * count; ++i)
    rows[((i % 2 == 1) != backward ? count : 0) + i / 2] = Index(readout.entries[i].column);
  return rows;
}

}  // namespace

Feed::Feed(std::shared_ptr<OpenGraph> graph, const TrainOptions& options, BatchForm form)
    : graph_(std::move(graph)),
      sampling_(options.sampling),
      loading_(options.loading),
      form_(std::move(form)),
      rows_(graph_->job.graph, {}) {
  const Job& job = graph_->job;
  const SamplerKind& kind = KindNamed(SamplerKinds(), sampling_.sampler, "sampler");
  if (kind.layer_wise) {
    throw InputError("--sampler {} draws GCN's matrix, and is for `mqgnn train` only", kind.name);
  }
  SamplerOptions drawing = DrawingOf(job, sampling_, job.graph.info().edge_types.size() > 1);
  drawing.source_degrees = form_.source_degrees;
  drawing.input_rows = form_.in_place ? SourceRows::kPerEdge : SourceRows::kDistinct;
  drawing.edge_weights = form_.edge_weights;
  sampler_ = kind.make(job.graph, drawing);
}

std::optional<Delivery> Feed::Sample(const Examples& examples, const BatchPlan::Step& step,
                                     std::optional<int64_t> most_edges) const {
  const DistGraph& graph = graph_->job.graph;
  Seeds seeds = examples.Take(step);
  const BatchKeys keys{step.sampling_key, step.epoch_key, seeds.hidden};
  Delivery out{.graph = graph_,
               .examples = Array<int64_t>(std::ssize(step.items)),
               .links = RowsOfLinks(seeds.readout, LinksRunBackward(graph.info())),
               .targets = std::move(seeds.targets),
               .count = seeds.count,
               .global_count = seeds.global_count,
               .seeds = seeds.nodes.size(),
               .favourites = sampler_->Favourites(step.epoch_key)};
  std::ranges::transform(
      step.items, out.examples.begin(),
      [indices = examples.items().indices](int64_t item) { return indices[item]; });
  if (!form_.blocks || most_edges) {
    std::optional<Subgraph> subgraph =
        SampleSubgraph(graph, *sampler_, sampling_.fanout, seeds.nodes, keys, most_edges);
    if (!subgraph) return std::nullopt;
    out.traffic.remote_bytes = subgraph->remote_bytes;
    if (!form_.blocks) out.subgraph = std::move(*subgraph);
  }
  out.bytes = out.subgraph.edges.bytes();
  for (Block& block : form_.blocks ? sampler_->Sample(seeds.nodes, keys) : std::vector<Block>()) {
    const int64_t layer = std::ssize(out.layers);
    out.traffic.remote_bytes += block.remote_bytes;
    out.bytes += 3 * block.bytes();
    out.layers.push_back(
        std::make_shared<LayerGraph>(std::move(block), step.dropout_key.With(layer)));
    if (!form_.rule) continue;
    out.layers[layer]->Forward(*form_.rule);
    if (layer > 0) out.layers[layer]->Backward(*form_.rule);
  }
  return out;
}

void Feed::Gather(Delivery& out) const {
  if (form_.in_place) {
    const std::shared_lock lock(graph_->cache_use);
    SparseMatrix& first = out.layers.at(0)->Forward(form_.rule.value());
    out.in_place = rows_.Load(InputsOf(out), {.sums = loading_.server_sums ? &first : nullptr,
                                              .favourites = out.favourites,
                                              .max_bytes = graph_->job.memory.Of(kPythonBatchShare),
                                              .traffic = &out.traffic});
    out.bytes += out.in_place.received_bytes();
  }
  ReadColumns(out);
}

void Feed::ReadColumns(Delivery& out) const {
  const Job& job = graph_->job;
  const GraphInfo& info = job.graph.info();
  const std::span<const NodeId> nodes =
      form_.in_place ? InputsOf(out).first(out.seeds) : InputsOf(out);
  out.ordinals = graph_->Read(nodes, std::string(kOrdinalColumn));
  out.traffic.remote_bytes += out.ordinals.remote_bytes;
  out.traffic.loaded_rows = form_.in_place ? 0 : std::ssize(nodes);
  const auto read = [&](const std::string& name, std::span<const NodeId> among) {
    const Column& column = info.GetColumn(name);
    std::vector<NodeId> members;
    if (column.node_type != kAllTypes) {
      const Range ordinals = OrdinalsOfType(info, column.node_type);
      for (size_t i = 0; i < among.size(); ++i) {
        if (Contains(ordinals, out.ordinals.As<Ordinal>()[i])) members.push_back(among[i]);
      }
      among = members;
    }
    if (const int64_t needed = out.bytes + std::ssize(among) * column.row_bytes();
        needed > job.memory.Of(kPythonBatchShare)) {
      throw InputError(
          "a batch needs {} bytes, and {} are available for each; lower --batch-size or --fanout, "
          "or raise --memory",
          FormatCount(needed), FormatCount(job.memory.Of(kPythonBatchShare)));
    }
    const Rows& rows = out.columns[name] =
        HoldsFeatures(info, column)
            ? graph_->ReadFeatures(rows_, among,
                                   {.favourites = out.favourites, .traffic = &out.traffic})
            : graph_->Read(among, name);
    out.traffic.remote_bytes += rows.remote_bytes;
    out.bytes += rows.data.size();
  };
  for (const std::string& name : form_.columns) read(name, nodes);
  for (const std::string& name : form_.seed_columns) read(name, nodes.first(out.seeds));
}

void Feed::FillCache(const Examples& examples, Range steps) const {
  Job& job = graph_->job;
  if (std::exchange(graph_->cache_chosen, true)) return;
  BatchPlan plan(examples.items(), sampling_.seed);
  const auto inputs = [&](int64_t step) {
    return Array<NodeId>::CopyOf(InputsOf(*Sample(examples, plan.At(steps.begin + step))));
  };
  const auto measure = [&] {
    const int64_t rows = inputs(0).size();
    return StepSize{rows, {.features = rows * job.graph.WidestFeatures() * 4}};
  };
  FeatureCache filled = MakeHostCache(job, loading_, {steps.size(), inputs, measure, 2}, nullptr);
  const std::scoped_lock lock(graph_->cache_use);
  job.graph.set_cache(std::move(filled));
}

}  // namespace mqgnn
