#pragma once

#include <map>
#include <memory>
#include <optional>

#include "trainer/data/batch.h"
#include "trainer/model/model.h"
#include "trainer/model/options.h"

namespace mqgnn {

// Keeps a model's learned embeddings apart from its weights. Every rank calls both in every step.
class RowLender {
 public:
  // A row for each of the inputs' `numbers`, type by type, and room for their gradient.
  struct Loan {
    const float* rows = nullptr;
    float* gradient = nullptr;
  };

  virtual ~RowLender() = default;

  virtual Loan Lend(const Inputs& inputs) = 0;
  virtual void TakeBack() = 0;
};

// Where a step's results go, on the device that computes it.
struct StepOutput {
  std::span<float> gradient;
  float* loss = nullptr;        // Null if the loss is the caller's.
  RowLender* lender = nullptr;  // For a whole batch of a model WithoutEmbeddings.
};

// Some destinations of one layer. With edges, it starts from its sources' rows, of which the
// destinations' are the first. Without, it must be `summed`, and starts from those sums.
struct Piece {
  int64_t rows = 0;
  std::span<const Ordinal> ordinals;         // Only dropout needs them.
  std::span<const Ordinal> source_ordinals;  // For a binary layer, whose dropout is on its input.
  const LayerEdges* edges = nullptr;
  const float* summaries = nullptr;  // As in those, which a summed layer lacks.
};

// Executes a model's record with one set of weights: for one step, or for inference. It chooses the
// kernels, and hides LibTorch. For one thread at a time.
//
// A call without a result queues work on the stream, whose device has all arrays. What its
// arguments refer to must last until the whole step is done; `Options::keep` can see to that.
class Runner {
 public:
  static constexpr int kInputs = -1;  // The layer before the first: typed rows, encoded.

  struct Options {
    TrainingMode mode;
    RandomKey dropout_key;
    // Whether the last layer's product is taken before its aggregation, by the layer below.
    bool projects = false;
    std::span<const float> weights;
    std::optional<StepOutput> output;  // It starts at zero. Without it there is no backward pass.
    std::shared_ptr<const void> keep;
  };

  // Whether projecting is possible, and makes the rows below the last layer narrower.
  static bool GainsByProjecting(const Model& model);
  // Of the rows that a layer writes.
  static int64_t OutputWidth(const Model& model, int layer, bool projects);

  // The model must outlive the work.
  Runner(const Model& model, Stream& stream, Options options);
  // For inference on the host.
  Runner(const Model& model, std::span<const float> weights)
      : Runner(model, HostStream(), {.weights = weights}) {}

  // A whole step: the batch's terms of the global mean loss, and their gradient.
  void Train(const Batch& batch);

  // The same a piece at a time, so that the caller can move or change rows in between. `index`
  // tells a layer's pieces apart. `output` gets a row for each destination.
  void Encode(int index, const Inputs& inputs, float* output);
  void Forward(int layer, int index, const Piece& piece, const LayerRows& input, float* output);
  // Adds to the step's loss and gradient, one batch of examples after another. `input` has the last
  // layer's rows for the nodes that they all share.
  void Loss(std::span<const Targets> examples, const LayerRows& input, float* input_gradient);
  // Adds to the step's gradient, from that of the piece's output, and forgets the piece.
  // `input_gradient` is null where the input is fixed.
  void Backward(int layer, int index, SummedRows upstream, float* input_gradient);
  void Gather(const LayerRows& input, float* out);  // Writes them one after another.

  // These two wait for the stream, and their results are on the host. The first gives the outputs
  // of a batch's examples, or without a readout the rows of its last block. The second gives the
  // outputs of pairs or graphs from the last layer's `rows`.
  Array<float> Infer(const Batch& batch);
  Array<float> ApplyHead(const Targets& examples, const float* rows);

  // The rest is for inference on the host.

  Array<float> Encode(const Inputs& inputs, Array<float> lent);  // As in a Loan, or empty.
  // The values of some operations of a layer. Those that cross the edges must be `given`, which is
  // by operation, if they are needed.
  std::vector<Array<float>> Values(int layer, std::span<const int> operations, const Piece& piece,
                                   const LayerRows& input,
                                   const std::map<int, std::span<const float>>& given = {});

 private:
  class Work;
  void Queue(std::function<void(Work&)> task);
  Array<float> ToHost(const std::function<Array<float>(Work&)>& task);

  Stream& stream_;
  RowLender* lender_;
  std::shared_ptr<Work> work_;
};

}  // namespace mqgnn
