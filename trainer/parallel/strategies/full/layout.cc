#include "trainer/parallel/strategies/full/layout.h"

#include "common/graph/scan.h"
#include "common/sampling/neighbor_sampler.h"
#include "trainer/data/row_source.h"

namespace mqgnn {
namespace {

// A matrix and its transpose; and beside them, while they are made, a block.
constexpr int64_t kBytesPerKeptEdge = 16;
constexpr int64_t kBytesPerReadEdge = 32;

void RequireRoom(const Job& job, int64_t nodes, int64_t needed, bool on_device) {
  const int64_t memory = (on_device ? job.device_memory : job.memory).left();
  if (needed <= memory) return;
  throw InputError(
      "a full batch needs at least {} bytes for the {} of rank {}, and {} are available to it; add "
      "ranks on more {}, lower --hidden, raise --{}memory, or sample with --strategy data",
      FormatCount(needed), FormatCount(nodes, "node"), job.comm.rank(), FormatCount(memory),
      on_device ? "GPUs" : "hosts", on_device ? "device-" : "");
}

// From the degrees alone, before anything large is allocated.
void RequireRoomAtLeast(const Job& job, const Model& model, std::span<const NodeId> nodes) {
  const int64_t edges = CountEdges(job.graph, nodes);
  int64_t floats = 0;
  for (const LayerShape& shape : model.shapes())
    floats += shape.KeptFloats(std::ssize(nodes), std::ssize(nodes), edges);
  RequireRoom(job, std::ssize(nodes),
              edges * (kBytesPerReadEdge + model.shapes()[0].EdgeFeatureBytes()), false);
  RequireRoom(job, std::ssize(nodes), edges * kBytesPerKeptEdge + floats * int64_t{sizeof(float)},
              job.resources.gpu != nullptr);
}

// The same values in memory of their own, with any sums worked out.
InputRows Settle(InputRows given) {
  if (given.sparse) return given;
  const auto [summed, count] = given.rows();
  InputRows settled{.values = Array<float>(count * given.width),
                    .width = given.width,
                    .positions = std::move(given.positions),
                    .numbers = std::move(given.numbers)};
  if (summed.matrix != nullptr) {
    SparseProduct(*summed.matrix, summed.rows, settled.values.data());
    return settled;
  }
  for (int64_t i = 0; i < count; ++i)
    std::copy_n(summed.rows.row(i), given.width, &settled.values[i * given.width]);
  return settled;
}

// The plan's matrices; the rank's own features, unless they are used where they are mapped; those
// of the halo, with a round's worth to send; and what is made of them.
int64_t BytesWhileReading(const Job& job, const Model& model, std::span<const NodeId> nodes,
                          StepPlan& plan) {
  const Crossing& crossing = plan.layers[0]->below;
  const GraphInfo& info = job.graph.info();
  const bool widened = job.graph.IsCopied(info.GetColumn(kFeatureColumn));
  const int64_t copied = std::ranges::count_if(
      nodes, [&](NodeId node) { return widened || !job.graph.IsMapped(node); });
  int64_t sent = 0;
  for (const Crossing::Round& round : crossing.rounds) sent = std::max(sent, round.sent.size());
  const int64_t floats = copied * info.feature_width() +
                         (crossing.halo_rows() + sent + crossing.read_rows()) * InputWidth(model);
  return FootprintOf(model, plan, false).structure + floats * int64_t{sizeof(float)};
}

void ReadInputs(const Job& job, const Model& model, std::span<const NodeId> nodes, Precision wire,
                StepPlan& plan) {
  Crossing& crossing = plan.layers[0]->below;
  const RowSource source(job.graph, model.input_plan(), {wire});
  if (plan.exchanges_inputs) {
    for (const auto& [rows, gradient] : crossing.writers) {
      Inputs own = source.Load(nodes.subspan(rows.begin, rows.size()), {.traffic = &plan.traffic});
      Inputs& settled = plan.inputs.emplace_back();
      for (InputRows& type : own.types) settled.types.push_back(Settle(std::move(type)));
    }
    return;
  }
  RequireRoom(job, std::ssize(nodes), BytesWhileReading(job, model, nodes, plan), false);
  Inputs own = source.Load(nodes, {.traffic = &plan.traffic});
  AddHaloRows(job.comm, crossing, own, plan.traffic);
  for (Crossing::Reader& reader : crossing.readers) {
    plan.inputs.emplace_back().types.push_back(
        Settle(ReadInPlace(model, reader.reads, own.types[0])));
  }
}

}  // namespace

void RequireRoom(const Job& job, const Model& model, StepPlan& plan) {
  const Footprint size = FootprintOf(model, plan, job.resources.gpu != nullptr);
  RequireRoom(job, plan.top.own_rows(), size.structure + size.activations,
              job.resources.gpu != nullptr);
  if (job.resources.gpu) job.resources.gpu->KeepForSteps(size.structure + size.activations);
}

std::shared_ptr<StepPlan> LayOutNodes(const Job& job, const Model& model,
                                      std::span<const NodeId> nodes, const RouteOptions& routes,
                                      const HiddenEdges& hidden, Precision wire) {
  RequireRoomAtLeast(job, model, nodes);
  const ModelSpec& spec = model.spec();
  SampleOptions all = model.AllNeighbors();
  all.hidden = hidden;
  const auto plan = std::make_shared<StepPlan>();
  std::vector<Block> blocks;
  std::vector<std::span<const NodeId>> sources;
  for (int piece = 0; piece < routes.writers; ++piece) {
    const Range rows = EvenShare(std::ssize(nodes), routes.writers, piece);
    Block& block = blocks.emplace_back(
        SampleBlock(job.graph, nodes.subspan(rows.begin, rows.size()), all, SourceRows::kDistinct));
    block.nodes = Array<NodeId>::CopyOf(block.nodes);  // It had room for a node per edge.
    sources.emplace_back(block.nodes);
    plan->traffic.remote_bytes += block.remote_bytes;
  }
  Routes planned = PlanRoutes(sources, routes);
  if (!hidden.hidden.empty() && all.source_degrees) {
    std::vector<uint32_t> own;
    for (const Block& block : blocks) std::ranges::copy(block.degrees, std::back_inserter(own));
    TakeSourceDegrees(job.comm, planned, own, blocks);
  }
  plan->layers.assign(spec.layers,
                      MakeCut(job.graph, model, {0, spec.layers}, blocks, std::move(planned)));
  plan->projects = Runner::GainsByProjecting(model);
  plan->exchanges_inputs = model.encodes();  // Encoded rows are learned.
  plan->top = PlanTop({}, {.writers = routes.writers, .number = routes.number}, true);
  RequireRoom(job, model, *plan);
  ReadInputs(job, model, nodes, wire, *plan);
  MoveToDevice(job.gradients().stream(), *plan);
  MoveToDevice(job.gradients().stream(), plan->top);
  return plan;
}

}  // namespace mqgnn
