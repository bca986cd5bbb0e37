#include "trainer/parallel/strategies/step_plan.h"

#include <algorithm>

#include "common/graph/packed_features.h"

namespace mqgnn {

void TakeSourceDegrees(Communicator& comm, const Routes& routes, std::span<const uint32_t> own,
                       std::span<Block> blocks) {
  const Rows halo{
      FetchHalo(comm, routes.crossing, sizeof(uint32_t), [&](int64_t row) { return &own[row]; })};
  for (size_t reader = 0; Block& block : blocks) {
    const Array<Row>& rows = routes.rows[reader++];
    for (int64_t e = 0; e < block.source_degrees.size(); ++e) {
      const size_t row = Index(rows[Index(block.sources[e])]);
      block.source_degrees[e] = row < own.size() ? own[row] : halo.As<uint32_t>()[row - own.size()];
    }
  }
}

std::shared_ptr<Cut> MakeCut(const DistGraph& graph, const Model& model, Range layers,
                             std::span<Block> blocks, Routes routes) {
  const LayerShape& shape = model.shapes()[layers.end - 1];
  const auto cut = std::make_shared<Cut>();
  std::vector<SparseMatrix> reads;
  for (Block& block : blocks) {
    Cut::Arrays& piece = cut->pieces.emplace_back();
    piece.num_edges = block.num_edges();
    if (shape.summed) {
      reads.push_back(AggregationMatrix(block, shape.rule));
      if (shape.summary_width > 0) piece.summaries = SummariesOf(block, shape);
    } else {
      reads.push_back(Identity(block.num_sources()));
      piece.edges = std::move(PlanAggregations({&block, 1}, {&shape, 1})[0]);
    }
    if (model.spec().binary && layers.end > 1)
      piece.source_ordinals = graph.Sample(block.nodes, {.fanout = 0}).ordinals;
    piece.ordinals = std::exchange(block, {}).ordinals;
  }
  const bool learns = layers.end > 1 || model.encodes();
  cut->below = Connect(std::move(routes), std::move(reads), learns);
  return cut;
}

Crossing PlanTop(std::span<const NodeId> nodes, const RouteOptions& options, bool gradients) {
  std::vector<SparseMatrix> reads;
  reads.push_back(Identity(std::ssize(nodes)));
  return Connect(PlanRoutes({&nodes, 1}, options), std::move(reads), gradients);
}

void AddHaloRows(Communicator& comm, const Crossing& crossing, Inputs& own, Traffic& traffic) {
  if (crossing.rounds.empty()) return;
  InputRows& rows = own.types[0];
  Rows halo{FetchHalo(comm, crossing, rows.width * int64_t{sizeof(float)},
                      [&](int64_t row) { return rows.addresses[row]; })};
  Array<const float*> all(crossing.own_rows() + crossing.halo_rows());
  const float** next = std::ranges::copy(rows.addresses, all.begin()).out;
  for (int64_t i = 0; i < crossing.halo_rows(); ++i) *next++ = &halo.As<float>()[i * rows.width];
  traffic.exchanged_rows += crossing.halo_rows();
  traffic.exchanged_bytes += halo.data.size();
  rows.addresses = std::move(all);
  own.received.push_back(std::move(halo));
}

InputRows ReadInPlace(const Model& model, SparseMatrix& reads, InputRows& all) {
  const auto share = []<class T>(Array<T>& array) { return Array<T>(array.owner(), array.span()); };
  if (!model.spec().binary) {
    return {.addresses = share(all.addresses),
            .width = all.width,
            .matrix = {reads.columns, share(reads.offsets), share(reads.entries)}};
  }
  // Even a sum of one term may change bits.
  InputRows packed{.addresses = Array<const float*>(reads.rows()), .width = all.width};
  for (int64_t i = 0; i < reads.rows(); ++i)
    packed.addresses[i] = all.addresses[Index(reads.entries[i].column)];
  return packed;
}

int64_t InputWidth(const Model& model) {
  return model.spec().binary ? PackedWidth(model.spec().features) : model.spec().features;
}

Footprint FootprintOf(const Model& model, StepPlan& plan, bool on_gpu) {
  Footprint size;
  const auto count = [&](const auto& array) { size.structure += array.bytes(); };
  ForEachArray(plan, count);
  ForEachArray(plan.top, count);
  for (const Inputs& inputs : plan.inputs) {
    // These count below, as what the first layer keeps.
    if (!plan.exchanges_inputs) size.structure -= inputs.types[0].values.bytes();
  }
  ForEachArray(plan.examples, count);
  const int64_t width = model.shapes().back().output_width;
  int64_t head = 0;
  for (const Targets& some : plan.examples) head = std::max(head, some.HeadBytes(width));
  int64_t floats = 2 * plan.top.read_rows() * width;
  std::array<int64_t, 2> buffers{};
  int64_t passing = 0;
  for (int layer = plan.first_layer(); layer < model.spec().layers; ++layer) {
    const Crossing& above = plan.Above(layer);
    int64_t& buffer = buffers[(layer + 1) % 2];
    buffer =
        std::max(buffer, above.buffer_rows() * Runner::OutputWidth(model, layer, plan.projects));
    if (layer < 0) continue;
    const Cut& cut = *plan.layers[layer];
    int64_t edges = 0;
    for (const Cut::Arrays& piece : cut.pieces) edges += piece.num_edges;
    const LayerShape& shape = model.shapes()[layer];
    if (!on_gpu) {
      floats += shape.KeptFloats(above.own_rows(), cut.below.read_rows(), edges);
      continue;
    }
    // Autograd keeps each output, and a piece's backward pass has a gradient for each value.
    const int64_t all = shape.Floats(above.own_rows(), cut.below.read_rows(), edges);
    floats += all;
    passing = std::max(passing, CeilDiv(2 * all, std::ssize(cut.pieces)));
  }
  size.activations = head + (floats + passing + buffers[0] + buffers[1]) * int64_t{sizeof(float)};
  return size;
}

}  // namespace mqgnn
