#include "python/binding/feed.h"

#include "common/base/kinds.h"
#include "common/graph/node_types.h"
#include "python/binding/copy_rows.h"
#include "trainer/data/caches/caches.h"
#include "trainer/model/drawing.h"

namespace mqgnn {
namespace {

std::span<const NodeId> InputsOf(const Delivery& delivery) {
  if (delivery.layers.empty()) return delivery.subgraph.nodes;
  return delivery.layers[0]->drawn_on_gpu() ? delivery.nodes : delivery.layers[0]->drawn().nodes;
}

OpenGraph::OnGpu* DeviceOf(OpenGraph& graph, const ScriptGpu* gpu) {
  if (gpu == nullptr) return nullptr;
  const std::scoped_lock lock(graph.cache_use);
  return &graph.gpus.try_emplace(gpu->stream().device().index(), gpu->stream()).first->second;
}

Array<int64_t> RowsOfLinks(const SparseMatrix& readout) {
  const int64_t count = readout.entries.size() / 2;
  Array<int64_t> rows(2 * count);
  for (int64_t i = 0; i < 2 * count; ++i)
    rows[i % 2 * count + i / 2] = Index(readout.entries[i].column);
  return rows;
}

Array<int64_t> ColumnsOf(const SparseMatrix& picks) {
  Array<int64_t> columns(picks.entries.size());
  for (int64_t i = 0; i < columns.size(); ++i) columns[i] = Index(picks.entries[i].column);
  return columns;
}

}  // namespace

Feed::Feed(std::shared_ptr<OpenGraph> graph, const TrainOptions& options, BatchForm form)
    : graph_(std::move(graph)),
      sampling_(options.sampling),
      loading_(options.loading),
      form_(std::move(form)),
      device_(DeviceOf(*graph_, form_.gpu)),
      buffers_(device_ != nullptr ? std::make_shared<BatchBuffers>(device_->computing) : nullptr),
      rows_(graph_->job.graph, {}, {.device = device_}) {
  if (form_.placed) {
    graph_->by_ordinal();
    graph_->edge_numbers();
    return;
  }
  const Job& job = graph_->job;
  const SamplerKind& kind = KindNamed(SamplerKinds(), sampling_.sampler, "sampler");
  if (kind.layer_wise) {
    throw InputError("--sampler {} draws GCN's matrix, and is for `mqgnn train` only", kind.name);
  }
  SamplerOptions drawing = DrawingOf(job, sampling_, job.graph.info().edge_types.size() > 1);
  drawing.source_degrees = form_.source_degrees;
  drawing.input_rows = form_.in_place ? SourceRows::kPerEdge : SourceRows::kDistinct;
  drawing.edge_weights = form_.edge_weights;
  drawing.edge_features = job.graph.info().edge_feature_width() > 0;
  sampler_ = SamplerNamed(kind.name, job.graph, drawing);
}

std::optional<Delivery> Feed::Sample(const Examples& examples, const BatchPlan::Step& step,
                                     std::optional<int64_t> most_edges) const {
  if (device_ == nullptr) return Draw(examples, step, most_edges, nullptr);
  const std::shared_lock lock(graph_->cache_use);
  return Draw(examples, step, most_edges, std::make_shared<SharedBuffer>(*form_.gpu, buffers_));
}

std::optional<Delivery> Feed::Draw(const Examples& examples, const BatchPlan::Step& step,
                                   std::optional<int64_t> most_edges,
                                   const std::shared_ptr<SharedBuffer>& buffer) const {
  const DistGraph& graph = graph_->job.graph;
  const bool there = buffer && device_->edges && loading_.sample_on != SampleOn::kHost;
  Seeds seeds = examples.Take(step);
  if (form_.placed) {
    Subgraph subgraph = SamplePlaced(graph, *form_.placed, seeds, step.sampling_key);
    const int64_t bytes = 2 * subgraph.edges.bytes() + subgraph.edge_data.bytes();
    return Delivery{.graph = graph_, .subgraph = std::move(subgraph), .bytes = bytes};
  }
  const BatchKeys keys = seeds.KeysAt(step.sampling_key, step.epoch_key);
  Delivery out{.graph = graph_,
               .examples = Array<int64_t>(std::ssize(step.items)),
               .links = RowsOfLinks(seeds.readout),
               .relations = ColumnsOf(seeds.relations),
               .members = std::move(seeds.readout.offsets),
               .labels = std::move(seeds.labels),
               .own_features = std::move(seeds.features),
               .targets = std::move(seeds.targets),
               .shifts = std::move(seeds.shifts),
               .count = seeds.count,
               .global_count = seeds.global_count,
               .seeds = seeds.nodes.size(),
               .favourites = sampler_->Favourites(step.epoch_key),
               .buffer = buffer};
  std::ranges::transform(
      step.items, out.examples.begin(),
      [indices = examples.items().indices](int64_t item) { return indices[item]; });
  if (!form_.blocks || most_edges) {
    std::optional<Subgraph> subgraph =
        there ? buffer->Fill([&](BatchBuffer& on) {
          return SampleSubgraph(on, device_->edges->view(), graph, *sampler_, sampling_.fanout,
                                seeds.nodes, keys, most_edges);
        })
              : SampleSubgraph(graph, *sampler_, sampling_.fanout, seeds.nodes, keys, most_edges);
    if (!subgraph) return std::nullopt;
    out.traffic.remote_bytes = subgraph->remote_bytes;
    if (!form_.blocks) out.subgraph = std::move(*subgraph);
  }
  out.bytes = out.subgraph.edges.bytes();
  if (!form_.blocks) return out;
  const auto draw_there = [&](BatchBuffer& on) {
    const DeviceEdges::Drawing drawing{
        *sampler_, static_cast<int>(sampling_.fanout.size()),
        form_.in_place ? SourceRows::kPerEdge : SourceRows::kDistinct};
    std::vector<Block> blocks = device_->edges->Sample(on, drawing, seeds.nodes, keys);
    out.nodes = form_.in_place ? std::move(seeds.nodes)
                               : Array<NodeId>::CopyOf(on.Receive<NodeId>(blocks[0].nodes));
    return blocks;
  };
  for (Block& block : there ? buffer->Fill(draw_there) : sampler_->Sample(seeds.nodes, keys)) {
    const int64_t layer = std::ssize(out.layers);
    out.traffic.remote_bytes += block.remote_bytes;
    out.bytes += 3 * block.bytes();
    out.layers.push_back(std::make_shared<LayerGraph>(std::move(block),
                                                      step.dropout_key.With(layer), buffer, there));
    if (!form_.rule || there) continue;
    out.layers[layer]->Forward(*form_.rule);
    if (layer > 0 && !buffer) out.layers[layer]->Backward(*form_.rule);
  }
  return out;
}

void Feed::Gather(Delivery& out) const {
  if (form_.in_place) LoadInPlace(out);
  ReadColumns(out);
  if (form_.placed) SortByType(out);
  if (!out.buffer) return;
  for (size_t layer = 0; form_.rule && layer < out.layers.size(); ++layer) {
    out.layers[layer]->MatrixOn(*form_.gpu, *form_.rule, layer > 0 || !form_.in_place);
    out.layers[layer]->OrdinalsOn(*form_.gpu);
  }
  out.buffer->Seal();
}

void Feed::SortByType(Delivery& out) const {
  out.by_type = {graph_->job.graph.info(), graph_->edge_numbers(), out.subgraph, out.ordinals.data};
  out.subgraph = {};
  for (const LentRows& rows : form_.lent) {
    const Array<int64_t>& numbers = rows.of_edges ? out.by_type.edges.at(rows.type).numbers
                                                  : out.by_type.nodes.at(rows.type).numbers;
    if (!numbers.empty() && std::ranges::max(numbers) >= rows.count)
      throw InputError("an attribute has {} rows, which is too few", rows.count);
    out.lent.push_back(CopyRows(numbers.size(), rows.row_bytes, [&](int64_t i) {
      return rows.data + numbers[i] * rows.row_bytes;
    }));
    out.bytes += out.lent.back().bytes();
  }
}

void Feed::LoadInPlace(Delivery& out) const {
  const std::shared_lock lock(graph_->cache_use);
  LayerGraph& first = *out.layers.at(0);
  const bool there = first.drawn_on_gpu();
  const RowRequest request{
      .sums = loading_.server_sums && !there ? &first.Forward(form_.rule.value()) : nullptr,
      .favourites = out.favourites,
      .max_bytes = graph_->job.memory.Of(kPythonBatchShare),
      .traffic = &out.traffic};
  const std::span<const NodeId> nodes = first.drawn().nodes;
  out.in_place =
      !out.buffer ? rows_.Load(nodes, request) : out.buffer->Fill([&](BatchBuffer& buffer) {
        if (there && rows_.FindsOnDevice(request)) return rows_.Find(buffer, nodes, request);
        Inputs inputs = rows_.Load(there ? buffer.Receive(nodes) : nodes, request);
        SendRows(buffer, inputs);
        return inputs;
      });
  out.bytes += out.in_place.received_bytes();
}

Inputs Feed::LoadForGpu(Delivery& out, std::span<const NodeId> nodes, const Column& column) const {
  const std::shared_lock lock(graph_->cache_use);
  const RowRequest request{
      .favourites = out.favourites, .traffic = &out.traffic, .type = std::max(column.node_type, 0)};
  Inputs inputs = out.buffer->Fill([&](BatchBuffer& buffer) {
    if (rows_.FindsOnDevice(request)) return rows_.Find(buffer, buffer.Send(nodes), request);
    Inputs loaded = rows_.Load(nodes, request);
    SendRows(buffer, loaded);
    return loaded;
  });
  inputs.types[0].width = column.width;  // Also without nodes.
  return inputs;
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
    if (out.buffer && HoldsFeatures(info, column)) {
      out.features[name] = LoadForGpu(out, among, column);
      return;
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
  const bool fills_gpu = !OnAnyRank(job.comm, device_ == nullptr || device_->filled);
  const bool fills_host = !std::exchange(graph_->cache_chosen, true);
  BatchPlan plan(examples.items(), sampling_.seed);
  const auto draw = [&](int64_t step) {
    return Draw(examples, plan.At(steps.begin + step), std::nullopt, nullptr).value();
  };
  const auto inputs = [&](int64_t step) { return Array<NodeId>::CopyOf(InputsOf(draw(step))); };
  const auto measure = [&] {
    const Delivery first = draw(0);
    const int64_t rows = std::ssize(InputsOf(first));
    return StepSize{rows,
                    {.structure = first.bytes, .features = rows * job.graph.WidestFeatures() * 4}};
  };
  const Rehearsal rehearsal{steps.size(), inputs, measure, 2};
  if (fills_gpu) {
    // PyTorch keeps the other half. A shared cache would have to be closed by all ranks together.
    const int64_t sharers = CeilDiv(job.resources.local_size(), std::ssize(ListGpus()));
    job.device_memory = {device_->computing.device().FreeMemory() / 2 / sharers, "--device-cache"};
    Barrier(job.comm);  // All that share a GPU have measured before one of them allocates.
    LoadingOptions own = loading_;
    own.shard_cache = false;
    const std::scoped_lock lock(graph_->cache_use);
    FillDevice(job, own, rehearsal, {sampler_.get(), static_cast<int>(sampling_.fanout.size())},
               *device_);
    device_->filled = true;
  }
  if (!fills_host) return;
  FeatureCache filled = MakeHostCache(job, loading_, rehearsal, device_);
  const std::scoped_lock lock(graph_->cache_use);
  job.graph.set_cache(std::move(filled));
}

void Feed::FreeIdleBuffers() const {
  if (buffers_) buffers_->Trim(0);
}

}  // namespace mqgnn
