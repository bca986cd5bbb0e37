#pragma once

#include <memory>
#include <optional>

#include "trainer/models/model.h"

namespace mqgnn {

// Some destinations of one layer.
struct Piece {
  Array<Ordinal> ordinals;
  Array<Ordinal> source_ordinals;  // For a binary layer, whose dropout is on its input.
  std::vector<Aggregation> edges;  // By relation, for a layer that is not fused.
  int64_t num_edges = 0;

  int64_t rows() const { return ordinals.size(); }
};

// What a piece starts from: for a fused layer its aggregated sums, and for any other its sources'
// rows. A binary first layer's are packed, and have no matrix.
struct PieceInput {
  SummedRows rows;
  int64_t count = 0;
};

// One step of a model, taken a piece of a layer at a time, so that the caller can move rows between
// ranks in between. The layers are those of Model, and so are the results.
//
// Each call queues work on the stream, whose device has all arrays. What the arguments refer to
// must last until the whole step is done; `Options::keep` can see to that.
class Piecewise {
 public:
  static constexpr int kInputs = -1;  // The layer before the first: typed rows, encoded.

  struct Options {
    TrainingMode mode;
    RandomKey dropout_key;
    // Whether the last layer's product is taken before its aggregation, by the layer below.
    bool projects = false;
    std::span<const float> weights;
    std::optional<StepOutput> output;  // Without it there is no backward pass.
    std::shared_ptr<const void> keep;
  };

  // Whether projecting is possible, and makes the rows below the last layer narrower.
  static bool GainsByProjecting(const Model& model);
  // Of the rows that a layer writes.
  static int64_t OutputWidth(const Model& model, int layer, bool projects);

  Piecewise(const Model& model, Stream& stream, Options options);

  void Multiply(const SparseMatrix& matrix, RowsView rows, float* out);

  // `index` tells a layer's pieces apart. `output` gets a row for each destination.
  void Encode(int index, std::span<const TypedRows> typed, float* output);
  void Forward(int layer, int index, const Piece& piece, const PieceInput& input, float* output);

  // Adds to the step's loss and gradient, one batch of examples after another. `input` has the last
  // layer's rows for the nodes that they all share.
  void Loss(std::span<const Batch> examples, const PieceInput& input, float* input_gradient);

  // Adds to the step's gradient, from that of the piece's output, and forgets the piece.
  // `input_gradient` is null where the input is fixed.
  void Backward(int layer, int index, SummedRows upstream, float* input_gradient);

 private:
  class Work;
  void Queue(std::function<void(Work&)> task);

  Stream& stream_;
  std::shared_ptr<Work> work_;
};

}  // namespace mqgnn
