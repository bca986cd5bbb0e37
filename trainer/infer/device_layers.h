#pragma once

#include "trainer/data/row_source.h"
#include "trainer/infer/stretches.h"
#include "trainer/job/job.h"
#include "trainer/model/runner/runner.h"

namespace mqgnn {

// SharedLayers on GPUs. Each rank computes its own nodes of a layer, a stretch at a time, and then
// every GPU gets the rows of all ranks. So the layer above finds its sources where it runs.
//
// Rows that servers hold, or that the host must work out, would be made anew for every stretch that
// reads them. The host then computes the first layer, and only its rows cross the bus.
class DeviceLayers {
 public:
  // What the references and the spans refer to must outlive the layers.
  struct Setup {
    const Job& job;
    const Model& model;
    const InferenceOptions& options;
    std::function<void()> serve_learned;         // As for SharedLayers.
    const DeviceGraph* training;                 // If set, its edges and rows are used.
    std::vector<std::span<const NodeId>> nodes;  // This rank's, by layer.
    std::span<const NodeId> targets;             // All that the layer above may be asked for.
  };

  // A collective. Null unless every rank has a GPU with room for two layers' rows, and for the
  // edges of any one node.
  static std::unique_ptr<DeviceLayers> Open(const Setup& setup);

  // Adds some nodes and their sources in a layer, if the edges that training has put on the GPU
  // serve. Only the first five fields of the setup are read.
  static bool FindSources(const Setup& setup, int layer, std::span<const NodeId> nodes,
                          NodeBitmap& sources);

  void Compute(std::span<const float> weights);  // A collective.

  LayerOnDevice Above();
  void Fetch(std::span<const NodeId> nodes, float* out);  // Rows of the last layer, to the host.

  explicit DeviceLayers(const Setup& setup);  // For Open.
  DeviceLayers(const DeviceLayers&) = delete;
  DeviceLayers& operator=(const DeviceLayers&) = delete;
  ~DeviceLayers();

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
  SourceRows SourceRowsOf(int layer) const;
  int64_t BytesOf(int layer, int64_t rows, int64_t entries) const;
  Stretches Cut(int layer, std::span<const NodeId> nodes) const;

  int64_t SizeTables();
  int64_t PlaceGraph(int64_t spare);
  bool Plan();
  void Allocate();
  Work List(int layer, std::span<const NodeId> nodes) const;
  LayerRows InputOf(int layer, Work& work, std::span<const NodeId> sources, Runner& runner);
  void ComputeLayer(int layer, const Stretches& edges, float* out);
  void ComputeFirstOnHost(std::span<const float> weights, float* out);
  void ShareRows(int layer);

  Setup setup_;
  const Model& model_;
  const InferenceOptions& options_;
  Stream& stream_;
  DeviceGraph own_;                        // What training has not put on the GPU.
  const DeviceGraph* features_ = nullptr;  // Null if the host computes the first layer.
  const DeviceGraph* edges_ = nullptr;     // Null if the host lists them.
  std::optional<RowSource> rows_;
  int64_t stretch_bytes_ = 0;
  int64_t held_ = 0;  // The most that it takes of the GPU.
  std::vector<Level> levels_;
  std::array<int64_t, 2> table_floats_{};
  std::array<Array<float>, 2> tables_;  // For the even layers, and for the odd ones.
  Array<float> weights_;
  BatchBuffer buffer_;
};

}  // namespace mqgnn
