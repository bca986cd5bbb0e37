#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/device/device.h"
#include "common/graph/dist_graph.h"
#include "trainer/data/examples.h"
#include "trainer/model/model.h"

namespace mqgnn {

inline constexpr int64_t kIndexBytesPerNode =
    24;  // Its id, its address, and its place in an index.

// A GPU that computes a layer, and has all that lies below.
struct LayerOnDevice {
  Stream* stream = nullptr;
  int64_t memory = 0;              // That a caller may take there.
  std::span<const float> weights;  // This and the rows that the next writes are there too.
  std::function<void(std::span<const NodeId>, float*)> compute;
};

struct InferenceOptions {
  std::vector<int> fanouts;  // From the targets outward. Empty takes all neighbours.
  RandomKey key;             // Only matters with fan-outs.
  int64_t memory = INT64_MAX;
  std::optional<int64_t> layers;  // For Infer: stop after so many.
  // If set, it gives the input rows of the last of those layers, and no other is computed.
  std::function<Inputs(std::span<const NodeId>)> below;
  // Set too if those are all in memory here. It is safe to call from many threads.
  std::function<Inputs(std::span<const NodeId>)> below_in_place;
  std::optional<LayerOnDevice> on_device;   // If set, it has the last of those layers.
  std::function<int64_t(NodeId)> place_of;  // If set, targets are best computed in this order.
  bool projects = false;                    // As in Runner.
  const float* first_sums = nullptr;  // If set, those of the targets, for the first layer alone.

  // For a model WithoutEmbeddings: their rows, as a RowLender would give them.
  std::function<Array<float>(const Inputs&)> learned;

  // Throws InputError unless there is no fan-out, or one for each layer. `name` is their option's.
  static void RequireFanouts(std::span<const int> fanouts, int64_t layers, std::string_view name);

  SampleOptions SamplingOf(const Model& model, int layer) const;  // Within the model's reach.
};

// How many layers give a node's vector: the hidden ones. Throws InputError if there are none.
int64_t LayersOfVectors(const ModelSpec& spec);

// Receives the rows of the targets at `positions`, in order.
using LogitSink = std::function<void(Range positions, MatrixView<const float> logits)>;

// Computes the last layer's rows for distinct `targets`, one layer at a time, on just the nodes
// that they depend on.
//
// While a layer's rows fit in memory, each is computed once. Past that, destinations are taken in
// groups and their sources in chunks, whose partial sums are added up: lower layers are then partly
// recomputed, but the result is the same. Only the ids of one node's neighbours must fit at once.
//
// The rows go to `sink`, or without one straight to `all`.
void Infer(const DistGraph& graph, const Model& model, std::span<const float> weights,
           std::span<const NodeId> targets, const InferenceOptions& options, const LogitSink& sink,
           float* all = nullptr);

// The same, all together.
Array<float> InferRows(const DistGraph& graph, const Model& model, std::span<const float> weights,
                       std::span<const NodeId> targets, const InferenceOptions& options);

// The same up to the model's outputs, with a row for each of the seeds' examples.
void InferOutputs(const DistGraph& graph, const Model& model, std::span<const float> weights,
                  const Seeds& seeds, const InferenceOptions& options, const LogitSink& sink);

// The same from the last layer's `rows` for the seeds' nodes.
void OutputsFromRows(const Model& model, std::span<const float> weights, const Seeds& seeds,
                     std::span<const float> rows, int64_t memory, const LogitSink& sink);

}  // namespace mqgnn
