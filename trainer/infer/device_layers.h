#pragma once

#include "trainer/data/row_source.h"
#include "trainer/infer/stretches.h"
#include "trainer/job/job.h"
#include "trainer/model/runner/runner.h"

namespace mqgnn {

// SharedLayers on GPUs. Each rank computes its own nodes of a layer, a stretch at a time, and then
// every GPU gets the rows of all ranks. So the layer above finds its sources where it runs.
//
// Features that are not all on the GPU would cross the bus for every stretch that reads them. The
// host then computes the first layer, and only its rows cross.
class DeviceLayers {
 public:
  // What the references and the spans refer to must outlive the layers.
  struct Setup {
    const Job& job;
    const Model& model;
    const InferenceOptions& options;
    std::function<void()> serve_learned;  // As for SharedLayers.
    const DeviceFeed* training;  // If set, its topology and rows are used, and its steps keep room.
    std::vector<std::span<const NodeId>> nodes;  // This rank's, by layer.
    std::span<const NodeId> targets;             // All that ComputeAbove may be asked for.
  };

  // A collective. Null unless every rank has a GPU with room for two layers' rows, and for the
  // edges of any one node.
  static std::unique_ptr<DeviceLayers> Open(const Setup& setup);

  void Compute(std::span<const float> weights);  // A collective.

  // These two write to the host. The first computes the layer above, and the second copies rows of
  // the last.
  void ComputeAbove(std::span<const NodeId> nodes, float* out);
  void Fetch(std::span<const NodeId> nodes, float* out);

  explicit DeviceLayers(const Setup& setup);  // For Open.

 private:
  struct Level {
    std::vector<int64_t> starts;     // Of each rank's rows, and their end.
    Array<Row> places;               // By node, on the GPU. Empty if a node's row is its id.
    std::optional<Stretches> edges;  // None if the host computes it.
  };
  // One stretch, on its way to the GPU.
  struct Work {
    Block block;
    LayerEdges edges;
    Inputs inputs;
  };

  int64_t WidthOf(int layer) const { return Runner::OutputWidth(model_, layer, options_.projects); }
  RowsView RowsOf(int layer) const {
    return {.data = tables_[layer % 2].data(), .width = WidthOf(layer)};
  }
  bool DrawsOnDevice(int layer) const;
  SourceRows SourceRowsOf(int layer) const;
  int64_t BytesOf(int layer, int64_t rows, int64_t entries) const;
  Stretches Cut(int layer, std::span<const NodeId> nodes) const;

  int64_t SizeTables();
  int64_t PlaceGraph(int64_t spare);
  bool Plan();
  void Allocate();
  Work List(int layer, std::span<const NodeId> nodes) const;
  LayerRows InputOf(int layer, Work& work, std::span<const NodeId> sources, Runner& runner);
  // `out` is on the GPU, but for the layer above, whose rows go to the host.
  void ComputeLayer(int layer, const Stretches& edges, float* out);
  void ComputeFirstOnHost(std::span<const float> weights, float* out);
  void ShareRows(int layer);

  Setup setup_;
  const Model& model_;
  const InferenceOptions& options_;
  Stream& stream_;
  DeviceFeed own_;                        // What training has not put on the GPU.
  const DeviceFeed* features_ = nullptr;  // Null if the host computes the first layer.
  bool in_table_ = false;                 // Whether they are found by id, without the host.
  const DeviceFeed* edges_ = nullptr;     // Null if the host lists them.
  std::optional<RowSource> rows_;
  int64_t stretch_bytes_ = 0;
  std::vector<Level> levels_;
  std::array<int64_t, 2> table_floats_{};
  std::array<Array<float>, 2> tables_;  // For the even layers, and for the odd ones.
  Array<float> weights_;
  BatchBuffer buffer_;
};

}  // namespace mqgnn
