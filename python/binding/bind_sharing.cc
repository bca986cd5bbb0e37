// RaCoM with an optimiser in Python, and the figures of the steps.

#include <numeric>

#include "python/binding/batch_stream.h"
#include "python/binding/bindings.h"
#include "python/binding/feed.h"
#include "trainer/parallel/racom/racom.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/step_meter.h"

namespace mqgnn {
namespace {

// The model and the optimiser's moments are Python's. The flat weights are a copy of the true ones,
// by which the replicas are compared and repaired.
class Sharing final : private Optimizer {
 public:
  using Losses = std::vector<std::pair<int64_t, float>>;

  // Its buffers are on `gpu`, if there is one.
  Sharing(const Settings& settings, std::span<const float> weights, ScriptGpu* gpu)
      : gpu_(gpu),
        connected_(gpu != nullptr
                       ? &gpu->Connect({.nccl = settings.train.job.nccl, .timeout = WorldTimeout()})
                       : nullptr),
        racom_(gpu != nullptr ? *connected_->comm : World(), *this, weights,
               settings.train.sync.racom(),
               [this](int64_t step, float loss) { losses_.emplace_back(step, loss); }) {}

  Racom& racom() { return racom_; }
  bool drained() const { return drained_; }
  bool over_nccl() const { return connected_ != nullptr && connected_->collectives == "nccl"; }
  Racom::Waits TakeWaits() { return std::exchange(waits_, {}); }

  // An array of NumPy on the host, and a tensor on a GPU.
  nb::object View(std::shared_ptr<const void> owner, std::span<const float> values) const {
    const std::vector shape{std::ssize(values)};
    constexpr DType kType = DType::Of<float>();
    if (gpu_ == nullptr) return nb::cast(ViewOf(std::move(owner), values.data(), kType, shape));
    return nb::cast(
        ViewOf<TorchView>(std::move(owner), values.data(), kType, shape, gpu_->whereabouts()));
  }

  // Each of these has `update` take the updates that are due: the true ones, or the scratch ones.
  Losses Submit(nb::handle update, float loss, float share, bool checkpoint, bool stop) {
    // CUDA has read so few bytes of pageable memory by the time that it returns.
    (gpu_ != nullptr ? gpu_->stream() : HostStream()).Copy<float>({&loss, 1}, racom_.LossBuffer());
    drained_ = false;
    return Run(update, [&] { return racom_.Submit(share, {checkpoint, stop}); });
  }

  void LookAhead(nb::handle update) {
    update_ = update;
    racom_.ScratchWeights();
  }

  Losses Drain(nb::handle update) {
    Losses losses = Run(update, [&] { return racom_.Drain(); });
    drained_ = true;
    return losses;
  }

 private:
  static constexpr size_t kMostWaits = 1024;

  template <class Work>
  Losses Run(nb::handle update, Work work) {
    update_ = update;
    const nb::gil_scoped_release released;
    if (waits_.size() > kMostWaits) waits_.clear();  // No meter takes them.
    std::ranges::move(work(), std::back_inserter(waits_));
    return std::exchange(losses_, {});
  }

  TrainingState Start(Stream& stream, std::span<const float> weights) const override {
    return {.weights = Upload(stream, weights)};
  }

  void Update(Stream& /*stream*/, TrainingState& state, std::span<const float> gradient,
              float scale) const override {
    ++state.updates;
    const nb::gil_scoped_acquire gil;
    update_(View(nullptr, gradient.first(state.weights.size())), scale, &state == &racom_.state());
  }

  ScriptGpu* gpu_;
  const Accelerator* connected_;
  nb::handle update_;
  bool drained_ = true;
  Losses losses_;
  Racom::Waits waits_;
  Racom racom_;
};

// MPI may yet write to the buffers of one that was not drained, so those are never freed.
Held<Sharing> StartSharing(const Settings& settings, const Given<float>& weights, ScriptGpu* gpu) {
  const nb::gil_scoped_release released;
  return {{new Sharing(settings, SpanOf(weights), gpu), [](Sharing* sharing) {
             if (sharing->drained()) delete sharing;
           }}};
}

class Meter {
 public:
  // `gpu` must be that of the steps' RaCoM.
  Meter(int64_t layers, const RunFolder* folder, bool trace, const ScriptGpu* gpu)
      : layers_(layers),
        stream_(gpu != nullptr ? gpu->stream() : HostStream()),
        meter_(layers, stream_, folder, trace) {}

  // Before the wait for a batch, after it, and after the backward pass.
  void Mark(size_t moment) { marks_.at(moment) = stream_.Record(); }

  void Add(int64_t step, const Held<Delivery>& batch, const Held<BatchStream>& stream,
           const std::optional<Held<Sharing>>& sharing) {
    StepWork work{.batch_wait = {marks_[0], marks_[1]},
                  .compute = {marks_[1], marks_[2]},
                  .queue_depth = stream->depth(),
                  .traffic = batch->traffic,
                  .stages = stream->times()};
    const Subgraph& subgraph = batch->subgraph;
    for (int64_t layer = 0; layer < layers_; ++layer) {
      if (batch->layers.empty()) {  // What the layer has to compute; it may do more.
        const auto nodes = std::span(subgraph.nodes_per_hop).first(layers_ - layer);
        const auto edges = std::span(subgraph.edges_per_hop).first(layers_ - layer);
        work.layer_rows.push_back(std::reduce(nodes.begin(), nodes.end()));
        work.edges += std::reduce(edges.begin(), edges.end());
      } else {
        const Block& block = batch->layers.at(layer)->drawn();
        work.layer_rows.push_back(block.num_destinations());
        work.edges += block.num_edges();
      }
    }
    meter_.Add({step,
                std::move(work),
                {marks_[0], stream_.Record()},
                sharing ? (*sharing)->TakeWaits() : Racom::Waits(),
                sharing ? (*sharing)->racom().pending() : 0});
  }

  void Share() { meter_.Share(World()); }

  std::string Report() { return meter_.Report(World()).dump(); }  // A collective.

 private:
  int64_t layers_;
  Stream& stream_;
  StepMeter meter_;
  std::array<Event, 3> marks_;
};

}  // namespace

void BindSharing(nb::module_& module) {
  using Self = const Held<Sharing>&;
  using Control = std::tuple<int64_t, int64_t, int64_t>;
  module.def("start_sharing", StartSharing, nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Held<Sharing>>(module, "Sharing")
      .def("weights",
           [](Self self) { return self->View(self.shared, self->racom().state().weights); })
      .def("gradient",
           [](Self self) { return self->View(self.shared, self->racom().GradientBuffer()); })
      .def_prop_ro("over_nccl", [](Self self) { return self->over_nccl(); })
      .def("submit", [](Self self, nb::handle update, float loss, float share, bool checkpoint,
                        bool stop) { return self->Submit(update, loss, share, checkpoint, stop); })
      .def("look_ahead", [](Self self, nb::handle update) { self->LookAhead(update); })
      .def("drain", [](Self self, nb::handle update) { return self->Drain(update); })
      .def("take_requests",
           [](Self self) {
             const auto [checkpoint, stop] = self->racom().TakeRequests();
             return std::pair(checkpoint, stop);
           })
      .def("restore",
           [](Self self, int64_t step, const Control& control) {
             self->racom().Restore(step, {}, std::make_from_tuple<SyncController::State>(control));
           })
      .def_prop_ro("control",
                   [](Self self) {
                     const auto [staleness, period, ceiling] = self->racom().controller().state();
                     return Control(staleness, period, ceiling);
                   })
      .def_prop_ro("pending", [](Self self) { return self->racom().pending(); })
      .def_prop_ro("repairs", [](Self self) { return self->racom().repairs(); })
      .def_prop_ro("max_staleness", [](Self self) { return self->racom().max_staleness(); });
  nb::class_<Meter>(module, "Meter")
      .def(nb::init<int64_t, const RunFolder*, bool, const ScriptGpu*>(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg().none())
      .def("share", &Meter::Share, WithoutGil())
      .def("mark", &Meter::Mark)
      .def("add", &Meter::Add, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("report", &Meter::Report, WithoutGil());
}

}  // namespace mqgnn
