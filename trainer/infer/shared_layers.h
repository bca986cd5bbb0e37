#pragma once

#include <memory>

#include "trainer/infer/device_layers.h"
#include "trainer/infer/layer_store.h"

namespace mqgnn {

// Layers that the ranks compute together: each node that any of them needs once, by its owner.
// Which those are is worked out once, for any weights. If the job has GPUs with room for them,
// they are computed there. Every function but the accessors is a collective.
class SharedLayers {
 public:
  // What the references refer to must outlive the layers.
  struct Setup {
    const Job& job;
    const Model& model;
    InferenceOptions options;
    Path folder;  // For a layer that does not fit in a quarter of the memory.
    std::function<void()> serve_learned;    // What LearnedRows needs after `options.learned`.
    const DeviceGraph* training = nullptr;  // As for DeviceLayers.
  };

  // The first `options.layers`, for all nodes.
  explicit SharedLayers(Setup setup);
  // All of those but the last, as far as the ranks' `targets` depend on them.
  SharedLayers(Setup setup, std::span<const NodeId> targets);

  // Keeps the first layer's sums for all calls of Compute, if they do not change and fit in
  // `bytes`. It is no collective.
  void KeepFirstSums(int64_t bytes);

  void Compute(std::span<const float> weights);
  void Forget() { top_.reset(); }  // The rows of the last call.

  // For the layer above, whose computation becomes a collective. A rank that has done so, as often
  // as it needs, must call Serve.
  InferenceOptions Above();
  void Serve();

  // Rows of the last layer, one after another.
  Array<float> Fetch(std::span<const NodeId> nodes);

  bool on_device() const { return device_ != nullptr; }
  int64_t spilled_bytes() const { return spilled_bytes_; }  // By this rank.

 private:
  NodeBitmap AllOwn() const;
  NodeBitmap OwnSourcesOf(int layer, std::span<const NodeId> nodes, const Stretches& edges) const;
  void Plan(NodeBitmap needed, int layers);
  void Settle(std::span<const NodeId> targets);
  void Reorder(OwnNodes& own, int layer) const;
  int64_t WidthOf(int layer) const;

  Setup setup_;
  Owners owners_;
  std::vector<std::shared_ptr<OwnNodes>> nodes_;  // By layer. They may be the same.
  std::unique_ptr<DeviceLayers> device_;          // It takes the place of the rest.
  Array<float> first_sums_;
  std::unique_ptr<LayerStore> top_;
  int64_t spilled_bytes_ = 0;
};

}  // namespace mqgnn
