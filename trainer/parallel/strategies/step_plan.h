#pragma once

#include <memory>
#include <vector>

#include "trainer/model/runner/runner.h"
#include "trainer/parallel/exchange/crossing.h"

namespace mqgnn {

// A rank's share of one layer: its pieces, which are the readers of the crossing below it.
struct Cut {
  // What a Piece views.
  struct Arrays {
    Array<Ordinal> ordinals;
    Array<Ordinal> source_ordinals;
    std::optional<LayerEdges> edges;
    Array<float> summaries;  // Of a layer without those.
    int64_t num_edges = 0;

    Piece view() const {
      return {ordinals.size(), ordinals, source_ordinals, edges ? &*edges : nullptr,
              (edges ? edges->summaries : summaries).data()};
    }
  };

  std::vector<Arrays> pieces;
  Crossing below;
};

// All that a rank needs to take its share of a step through the layers.
struct StepPlan {
  // If true, `inputs` are the rank's own rows, by writer of the first crossing. If not, they are
  // what the pieces of the first layer start from, and that crossing is not used.
  bool exchanges_inputs = false;
  bool projects = false;  // As in Runner.
  std::vector<Inputs> inputs;
  std::vector<std::shared_ptr<Cut>> layers;  // Input layer first. They may be one and the same.
  Crossing top;                              // To the nodes of the rank's examples.
  std::vector<Targets> examples;             // None is empty.

  Array<NodeId> input_nodes;  // Those that this rank loads, until it has.
  Traffic traffic;            // Of its preparation.

  int first_layer() const { return exchanges_inputs ? Runner::kInputs : 0; }
  const Crossing& Above(int layer) const {
    return layer + 1 < std::ssize(layers) ? layers[layer + 1]->below : top;
  }
};

// A collective: gives the blocks, one for each of the routes' readers, the degrees that their
// sources' owners have for their `own` rows. A degree that counted a hidden edge would give it
// away, and only the owner has seen which are hidden.
void TakeSourceDegrees(Communicator& comm, const Routes& routes, std::span<const uint32_t> own,
                       std::span<Block> blocks);

// Makes a cut of some blocks, one for each of the routes' readers, and empties them. It serves all
// of `layers`.
std::shared_ptr<Cut> MakeCut(const DistGraph& graph, const Model& model, Range layers,
                             std::span<Block> blocks, Routes routes);

// A collective, unless the options have no communicator: the crossing to a single reader of
// `nodes`.
Crossing PlanTop(std::span<const NodeId> nodes, const RouteOptions& options, bool gradients);

// A collective of the host. `own` has the addresses of the rank's own input rows, and gains those
// of the halo.
void AddHaloRows(Communicator& comm, const Crossing& crossing, Inputs& own, Traffic& traffic);

// What a reader of the first layer starts from, given the addresses of [own | halo].
InputRows ReadInPlace(const Model& model, SparseMatrix& reads, InputRows& all);

// The floats of one stored input row.
int64_t InputWidth(const Model& model);

Footprint FootprintOf(const Model& model, StepPlan& plan, bool on_gpu);

template <class Visit>
void ForEachArray(Crossing& crossing, Visit visit) {
  for (Crossing::Writer& writer : crossing.writers) ForEachArray(writer.gradient, visit);
  for (Crossing::Reader& reader : crossing.readers) ForEachArray(reader.reads, visit);
  for (Crossing::Round& round : crossing.rounds) {
    ForEachArray(round.picks, visit);
    ForEachArray(round.gradient, visit);
  }
}

template <class Visit>
void ForEachArray(std::vector<Targets>& examples, Visit visit) {
  for (Targets& some : examples) ForEachArray(some, visit);
}

// But for the top and the examples, and for the addresses of input rows, which differ by device.
template <class Visit>
void ForEachArray(StepPlan& plan, Visit visit) {
  for (Inputs& inputs : plan.inputs) ForEachArray(inputs, visit);
  for (size_t layer = 0; layer < plan.layers.size(); ++layer) {
    if (layer > 0 && plan.layers[layer] == plan.layers[layer - 1]) continue;
    Cut& cut = *plan.layers[layer];
    if (layer > 0 || plan.exchanges_inputs || plan.layers.back() == plan.layers[0])
      ForEachArray(cut.below, visit);
    for (Cut::Arrays& piece : cut.pieces) {
      visit(piece.ordinals);
      visit(piece.source_ordinals);
      visit(piece.summaries);
      if (piece.edges) ForEachArray(*piece.edges, visit);
    }
  }
}

}  // namespace mqgnn
