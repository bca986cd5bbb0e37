#include "trainer/parallel/strategies/step_runner.h"

#include <deque>

#include "common/comm/lists.h"

namespace mqgnn {
namespace {

// One direction of one crossing, in a buffer.
class Flow {
 public:
  struct Context {
    Communicator& comm;
    Runner& runner;
    StepWork& work;
  };

  Flow(const Context& context, const Crossing& crossing, int64_t width, Array<float>& buffer)
      : context_(context), crossing_(crossing), width_(width), buffer_(buffer) {
    const int64_t floats = crossing.buffer_rows() * width;
    if (buffer.size() > floats) return;
    buffer = {};
    // With room for a slightly larger batch.
    buffer = context.comm.stream().device().Allocate<float>(floats + floats / 16 + 1);
  }
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  ~Flow() {
    if (!open_.empty()) context_.comm.Abandon();
  }

  // The forward direction.

  float* OutputOf(int writer) const { return At(crossing_.writers[writer].rows.begin); }

  void Wrote(int writer) {
    for (; started_ < rounds() && crossing_.rounds[started_].last_writer <= writer; ++started_) {
      const Crossing::Round& round = crossing_.rounds[started_];
      float* sent = At(crossing_.own_rows() + crossing_.halo_rows() + round.sent.begin);
      context_.runner.Gather({{&round.picks, rows()}, round.picks.rows()}, sent);
      Start(sent, round.sent_starts, At(crossing_.own_rows() + round.halo.begin),
            round.halo_starts);
      context_.work.traffic.exchanged_rows += round.halo.size();
    }
  }

  LayerRows AwaitInput(int reader) {
    while (!open_.empty() && crossing_.rounds[ended()].first_reader <= reader) AwaitOldest();
    const SparseMatrix& reads = crossing_.readers[reader].reads;
    return {{&reads, rows()}, reads.rows()};
  }

  // The backward direction.

  float* InputGradientOf(int reader) const { return At(crossing_.readers[reader].rows.begin); }

  void Differentiated(int reader) {
    for (; started_ < rounds() && FromLast(started_).first_reader >= reader; ++started_) {
      const Crossing::Round& round = FromLast(started_);
      float* halo = At(crossing_.read_rows() + crossing_.sent_rows() + round.halo.begin);
      context_.runner.Gather({{&round.gradient, rows()}, round.gradient.rows()}, halo);
      Start(halo, round.halo_starts, At(crossing_.read_rows() + round.sent.begin),
            round.sent_starts);
    }
  }

  SummedRows AwaitGradient(int writer) {
    while (!open_.empty() && FromLast(ended()).last_writer >= writer) AwaitOldest();
    return {&crossing_.writers[writer].gradient, rows()};
  }

 private:
  int64_t rounds() const { return std::ssize(crossing_.rounds); }
  int64_t ended() const { return started_ - std::ssize(open_); }
  const Crossing::Round& FromLast(int64_t i) const { return crossing_.rounds[rounds() - 1 - i]; }
  float* At(int64_t row) const { return buffer_.data() + row * width_; }
  RowsView rows() const { return {.data = At(0), .width = width_}; }

  void Start(const float* from, const std::vector<int64_t>& from_starts, float* to,
             const std::vector<int64_t>& to_starts) {
    open_.push_back(context_.comm.AllToAll(
        RowExchange(from, from_starts, to, to_starts, width_, buffer_.owner())));
    context_.work.traffic.exchanged_bytes += to_starts.back() * width_ * int64_t{sizeof(float)};
  }

  void AwaitOldest() {
    Stream& stream = context_.comm.stream();
    const Event before = stream.Record();
    open_.front().get();
    open_.pop_front();
    context_.work.exchange_waits.push_back({before, stream.Record()});
  }

  Context context_;
  const Crossing& crossing_;
  int64_t width_;
  Array<float>& buffer_;
  int64_t started_ = 0;
  std::deque<std::future<void>> open_;
};

}  // namespace

// One step, or one inference.
class StepRunner::Step {
 public:
  Step(StepRunner& owner, const StepPlan& plan, const Crossing& top, Runner::Options options)
      : owner_(owner),
        plan_(plan),
        top_(top),
        layers_(static_cast<int>(plan.layers.size())),
        runner_(owner.model_, owner.comm_.stream(), std::move(options)) {}

  Runner& runner() { return runner_; }
  StepWork& work() { return work_; }

  // Returns what the top reads.
  LayerRows Forward() {
    std::unique_ptr<Flow> below;
    for (int layer = plan_.first_layer(); layer < layers_; ++layer) {
      std::unique_ptr<Flow> above = FlowAbove(layer);
      for (int i = 0; i < Pieces(layer); ++i) {
        const LayerRows input = below ? below->AwaitInput(i) : LayerRows();
        if (HasRows(layer, i)) Compute(layer, i, below ? &input : nullptr, above->OutputOf(i));
        above->Wrote(i);
      }
      below = std::move(above);
    }
    return below->AwaitInput(0);
  }

  void Backward(const LayerRows& rows) {
    // The loss has read its rows by the time that it writes their gradient over them.
    std::unique_ptr<Flow> above = FlowAbove(layers_ - 1);
    if (!plan_.examples.empty()) runner_.Loss(plan_.examples, rows, above->InputGradientOf(0));
    above->Differentiated(0);
    const int lowest = owner_.model_.encodes() ? Runner::kInputs : 0;
    for (int layer = layers_ - 1; layer >= lowest; --layer) {
      std::unique_ptr<Flow> below = layer > lowest ? FlowAbove(layer - 1) : nullptr;
      for (int i = Pieces(layer) - 1; i >= 0; --i) {
        const SummedRows upstream = above->AwaitGradient(i);
        if (HasRows(layer, i))
          runner_.Backward(layer, i, upstream, below ? below->InputGradientOf(i) : nullptr);
        if (below) below->Differentiated(i);
      }
      above = std::move(below);
    }
  }

 private:
  const Crossing& Above(int layer) const { return layer + 1 < layers_ ? plan_.Above(layer) : top_; }
  int Pieces(int layer) const { return static_cast<int>(Above(layer).writers.size()); }
  bool HasRows(int layer, int piece) const { return Above(layer).writers[piece].rows.size() > 0; }

  std::unique_ptr<Flow> FlowAbove(int layer) {
    return std::make_unique<Flow>(Flow::Context{owner_.comm_, runner_, work_}, Above(layer),
                                  Runner::OutputWidth(owner_.model_, layer, plan_.projects),
                                  owner_.buffers_[(layer + 1) % 2]);
  }

  void Compute(int layer, int i, const LayerRows* exchanged, float* output) {
    if (layer != Runner::kInputs) {
      runner_.Forward(layer, i, plan_.layers[layer]->pieces[i].view(),
                      exchanged != nullptr ? *exchanged : plan_.inputs[i].types[0].rows(), output);
    } else if (!owner_.model_.encodes()) {
      runner_.Gather(plan_.inputs[i].types[0].rows(), output);
    } else {
      runner_.Encode(i, plan_.inputs[i], output);
    }
  }

  StepRunner& owner_;
  const StepPlan& plan_;
  const Crossing& top_;
  int layers_;
  Runner runner_;
  StepWork work_;
};

StepWork StepRunner::Train(const std::shared_ptr<const StepPlan>& plan, RandomKey dropout_key,
                           std::span<const float> weights, StepOutput output) {
  const Event began = comm_.stream().Record();
  Step step(*this, *plan, plan->top, {mode_, dropout_key, plan->projects, weights, output, plan});
  step.Backward(step.Forward());

  StepWork work = std::move(step.work());
  // Its gradient has the terms of the nodes that it computes, whoever's examples they serve.
  work.own_share = 1 / static_cast<float>(comm_.size());
  work.batch_wait = {began, began};
  work.compute = {began, comm_.stream().Record()};
  for (const std::shared_ptr<Cut>& cut : plan->layers) {
    int64_t& rows = work.layer_rows.emplace_back();
    for (const Cut::Arrays& piece : cut->pieces) {
      rows += piece.ordinals.size();
      work.edges += piece.num_edges;
    }
  }
  return work;
}

std::vector<float> StepRunner::Infer(const StepPlan& plan, const Crossing& top,
                                     std::span<const float> weights) {
  Stream& stream = comm_.stream();
  Step step(*this, plan, top, {.projects = plan.projects, .weights = weights});
  const LayerRows input = step.Forward();
  Array<float> rows = stream.device().Allocate<float>(input.count * input.rows.rows.width);
  step.runner().Gather(input, rows.data());
  std::vector<float> copy = Download<float>(stream, rows);
  comm_.Check();
  return copy;
}

}  // namespace mqgnn
