#pragma once

#include <memory>
#include <vector>

#include "trainer/exchange/crossing.h"
#include "trainer/models/piecewise.h"
#include "trainer/pipeline/footprint.h"

namespace mqgnn {

// A rank's share of one layer: its pieces, which are the readers of the crossing below it.
struct Cut {
  std::vector<Piece> pieces;
  Crossing below;
};

// Input rows that a rank has at hand for one piece: `matrix` x rows, or the rows themselves.
struct FixedRows {
  SparseMatrix matrix;
  Array<const float*> addresses;  // Or else the rows are in the next.
  Array<float> values;
  int64_t width = 0;
  std::vector<TypedRows> typed;  // In place of all that.

  PieceInput input() const;
};

// All that a rank needs to take its share of a step through the layers.
struct PassPlan {
  // If true, `inputs` are the rank's own rows, by writer of the first crossing. If not, they are
  // what the pieces of the first layer start from, and that crossing is not used.
  bool exchanges_inputs = false;
  bool projects = false;  // As in Piecewise.
  std::vector<FixedRows> inputs;
  std::vector<std::shared_ptr<Cut>> layers;  // Input layer first. They may be one and the same.
  Crossing top;                              // To the nodes of the rank's examples.
  std::vector<Batch> examples;               // Only those of each. None is empty.

  Array<NodeId> input_nodes;  // Those that this rank loads, until it has.
  int64_t step = 0;
  int64_t remote_rows = 0;  // This and the next came from servers.
  int64_t remote_bytes = 0;
  int64_t fetched_rows = 0;  // This and the next came from other ranks while it was prepared.
  int64_t fetched_bytes = 0;

  int first_layer() const { return exchanges_inputs ? Piecewise::kInputs : 0; }
  const Crossing& Above(int layer) const {
    return layer + 1 < std::ssize(layers) ? layers[layer + 1]->below : top;
  }
};

// Makes a cut of some blocks, one for each of the routes' readers, and empties them. It serves all
// of `layers`.
std::shared_ptr<Cut> MakeCut(const DistGraph& graph, const Model& model, Range layers,
                             std::span<Block> blocks, Routes routes);

// A collective, unless the options have no communicator: the crossing to a single reader of
// `nodes`.
Crossing PlanTop(std::span<const NodeId> nodes, const RouteOptions& options, bool gradients);

// A collective of the host. `rows` has the addresses of the rank's own input rows, each `width`
// floats, and gains those of the halo.
void AddHaloRows(Communicator& comm, const Crossing& crossing, int64_t width, FeatureRows& rows,
                 PassPlan& plan);

// What a reader of the first layer starts from, given the addresses of [own | halo].
FixedRows ReadInPlace(const Model& model, SparseMatrix& reads, Array<const float*>& addresses,
                      int64_t width);

// The floats of one stored input row.
int64_t InputWidth(const Model& model);

// What the backward pass needs kept of a layer, in floats.
int64_t KeptFloats(const LayerShape& shape, int64_t destinations, int64_t sources);
Footprint FootprintOf(const Model& model, PassPlan& plan);

// These pass every array that a device reads to `visit`, once.
template <class Visit>
void ForEachArray(SparseMatrix& matrix, Visit visit) {
  visit(matrix.offsets);
  visit(matrix.entries);
}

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
void ForEachArray(std::vector<Batch>& examples, Visit visit) {
  for (Batch& some : examples) {
    visit(some.labels);
    visit(some.targets);
    ForEachArray(some.readout.forward, visit);
    ForEachArray(some.readout.backward, visit);
  }
}

// But for the top and the examples, and for the addresses of input rows, which differ by device.
template <class Visit>
void ForEachArray(PassPlan& plan, Visit visit) {
  for (FixedRows& input : plan.inputs) {
    ForEachArray(input.matrix, visit);
    visit(input.values);
    for (TypedRows& rows : input.typed) {
      visit(rows.positions);
      visit(rows.numbers);
      visit(rows.features);
    }
  }
  for (size_t layer = 0; layer < plan.layers.size(); ++layer) {
    if (layer > 0 && plan.layers[layer] == plan.layers[layer - 1]) continue;
    Cut& cut = *plan.layers[layer];
    if (layer > 0 || plan.exchanges_inputs || plan.layers.back() == plan.layers[0])
      ForEachArray(cut.below, visit);
    for (Piece& piece : cut.pieces) {
      visit(piece.ordinals);
      visit(piece.source_ordinals);
      for (Aggregation& edges : piece.edges) {
        ForEachArray(edges.forward, visit);
        ForEachArray(edges.backward, visit);
      }
    }
  }
}

}  // namespace mqgnn
