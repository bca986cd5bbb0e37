#include "trainer/models/piecewise.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mm.h>
#include <c10/core/GradMode.h>

#include <map>

#include "trainer/models/forward.h"

namespace mqgnn {

// Lives on the thread that runs the stream's LibTorch operations.
class Piecewise::Work {
 public:
  Work(const Model& model, Options options) : model_(model), options_(std::move(options)) {}

  void Run(const Place& place, const std::function<void(Work&)>& task) {
    const c10::AutoGradMode recording(trains());
    if (weights_.empty()) {
      place_ = place;
      weights_ = ViewWeights(place_, model_.blueprint(), options_.weights.data());
      for (const at::Tensor& parameter : weights_) parameter.requires_grad_(trains());
      if (trains())
        gradients_ = ViewWeights(place_, model_.blueprint(), options_.output->gradient.data());
    }
    task(*this);
  }

  const Place& place() const { return place_; }

  void Encode(int index, std::span<const TypedRows> typed, float* output) {
    Saved saved{.output = EncodeInputs(place_, spec(), model_.blueprint(), weights_, typed)};
    Emit(kInputs, index, saved.output, std::move(saved), output);
  }

  void Forward(int layer, int index, const Piece& piece, const PieceInput& input, float* output) {
    Saved saved{
        .dropout = {options_.mode.dropout, options_.dropout_key.With(layer), piece.ordinals}};
    if (HasHostKernel(layer)) {
      saved.hidden = HiddenForward(HiddenOf(layer, saved), input.rows, piece.rows());
      saved.sums = {input.rows.matrix != nullptr ? saved.hidden.input.data() : input.rows.rows.data,
                    piece.rows(), shape(layer).aggregated_width()};
      const at::Tensor rows =
          place_.View(saved.hidden.output.data(), {piece.rows(), shape(layer).output_width});
      return Emit(layer, index, rows, std::move(saved), output);
    }
    saved.output = shape(layer).fused() ? FusedLayer(layer, piece.rows(), input, saved)
                                        : RecordedLayer(layer, piece, input, saved);
    Emit(layer, index, saved.output, std::move(saved), output);
  }

  void Loss(std::span<const Batch> examples, const PieceInput& input, float* input_gradient) {
    const at::Tensor rows = Dense(input).requires_grad_();
    for (const Batch& some : examples) {
      const at::Tensor loss = LossOf(place_, model_, weights_, rows, some);
      Differentiate(loss, {}, rows, input_gradient,
                    &some == examples.data() ? Output::kOverwrite : Output::kAdd);
      const c10::NoGradGuard adding;
      place_.View(options_.output->loss, {}).add_(loss);
    }
  }

  void Backward(int layer, int index, SummedRows upstream, float* input_gradient) {
    Saved saved = std::move(saved_.extract({layer, index}).mapped());
    at::Tensor above;
    if (Projects(layer)) {
      const c10::NoGradGuard by_hand;
      const at::Tensor narrow = Dense({upstream});
      Projection(gradients_).addmm_(narrow.t(), saved.projected);
      above = narrow.mm(Projection(weights_));
      upstream = {.rows = {.data = above.const_data_ptr<float>(), .width = above.size(1)}};
    }
    if (!HasHostKernel(layer)) {
      return Differentiate(saved.output, above.defined() ? above : Dense({upstream}), saved.input,
                           input_gradient);
    }
    const at::Tensor weight = at::empty(weights_[2L * layer].sizes(), at::kFloat);
    const at::Tensor bias = at::empty(weights_[2L * layer + 1].sizes(), at::kFloat);
    HiddenBackward(HiddenOf(layer, saved), saved.sums, saved.hidden.passes.data(), upstream,
                   {weight.data_ptr<float>(), bias.data_ptr<float>(), input_gradient});
    gradients_[2L * layer].add_(weight);
    gradients_[2L * layer + 1].add_(bias);
  }

 private:
  // From a piece's forward pass to its backward one.
  struct Saved {
    Dropout dropout;
    at::Tensor input;  // These two are the ends of autograd's record.
    at::Tensor output;
    HiddenActivations hidden;  // These two are in their place, for the host's kernel.
    MatrixView<const float> sums;
    at::Tensor projected;
  };

  const ModelSpec& spec() const { return model_.spec(); }
  const LayerShape& shape(int layer) const { return model_.shapes()[layer]; }
  bool trains() const { return options_.output.has_value(); }
  bool IsLast(int layer) const { return layer + 1 == spec().layers; }
  bool Projects(int layer) const { return options_.projects && IsLast(layer + 1); }
  bool Learns(int layer) const { return trains() && (layer > 0 || !spec().inputs.empty()); }

  // That kernel sums the gradient of its output as it goes, which autograd would have stored.
  bool HasHostKernel(int layer) const {
    return place_.gpu == nullptr && layer != kInputs && shape(layer).fused() && !IsLast(layer);
  }

  HiddenLayer HiddenOf(int layer, const Saved& saved) const {
    const at::Tensor& weight = weights_[2L * layer];
    return {{weight.const_data_ptr<float>(), weight.size(0), weight.size(1)},
            weights_[2L * layer + 1].const_data_ptr<float>(),
            saved.dropout,
            options_.mode.precision};
  }

  // The last layer's weight, with a row for each output and term.
  at::Tensor Projection(const Weights& all) const {
    return all[2 * (spec().layers - 1)].view({-1, model_.shapes().back().input_width});
  }

  at::Tensor Dense(const PieceInput& input) const {
    const auto& [matrix, rows] = input.rows;
    return matrix != nullptr ? AggregateFixed(place_, *matrix, rows)
                             : place_.View(rows.data, {input.count, rows.width});
  }

  at::Tensor FusedLayer(int layer, int64_t rows, const PieceInput& input, Saved& saved) const {
    const at::Tensor& weight = weights_[2L * layer];
    const at::Tensor& bias = weights_[2L * layer + 1];
    HiddenStep step{.fixed = input.rows,
                    .rows = rows,
                    .dropout = saved.dropout,
                    .precision = options_.mode.precision,
                    .fused = options_.mode.fused};
    if (IsLast(layer) || Learns(layer) || input.rows.matrix == nullptr)
      step.sums = saved.input = Dense(input).requires_grad_(Learns(layer));
    if (!IsLast(layer)) return ApplyHidden(place_, step, weight, bias);
    if (!options_.projects) return at::linear(saved.input.view({rows, -1}), weight, bias);
    // Each term's sum has the products with every term's weights, and its own are wanted.
    const int64_t terms = TermsOf(shape(layer).rule);
    const at::Tensor sums = saved.input.view({rows, terms, -1, terms});
    return (terms == 1 ? saved.input : sums.diagonal(0, 1, 3).sum(2)).add(bias);
  }

  at::Tensor RecordedLayer(int layer, const Piece& piece, const PieceInput& input,
                           Saved& saved) const {
    BinaryInput rows{.packed = input.rows.rows, .rows = input.count};
    if (layer > 0 || !spec().binary) {
      rows.floats = saved.input = Dense(input).requires_grad_(Learns(layer));
      rows.dropout = {options_.mode.dropout, options_.dropout_key.With(layer - 1),
                      piece.source_ordinals};
    }
    return LayerRun(place_, model_.blueprint().layers[layer], weights_,
                    {piece.ordinals, piece.edges, saved.dropout, rows})
        .Output();
  }

  void Emit(int layer, int index, const at::Tensor& rows, Saved&& saved, float* output) {
    const c10::NoGradGuard by_hand;
    if (Projects(layer)) {
      const at::Tensor weight = Projection(weights_);
      at::Tensor out = place_.View(output, {rows.size(0), weight.size(0)});
      at::mm_out(out, rows, weight.t());
      saved.projected = rows;
    } else {
      place_.View(output, rows.sizes()).copy_(rows);
      saved.hidden.output = {};
    }
    if (trains()) saved_[{layer, index}] = std::move(saved);
  }

  void Differentiate(const at::Tensor& output, const at::Tensor& upstream, const at::Tensor& input,
                     float* input_gradient, Output mode = Output::kOverwrite) {
    std::vector<at::Tensor> wanted = weights_;
    if (input_gradient != nullptr) wanted.push_back(input);
    const std::vector<at::Tensor> found = Gradients(output, wanted, upstream);
    const c10::NoGradGuard copying;
    for (size_t i = 0; i < gradients_.size(); ++i) {
      if (found[i].defined()) gradients_[i].add_(found[i]);
    }
    if (input_gradient == nullptr) return;
    const at::Tensor out = place_.View(input_gradient, input.sizes());
    mode == Output::kAdd ? out.add_(found.back()) : out.copy_(found.back());
  }

  const Model& model_;
  Options options_;
  Place place_;
  Weights weights_;
  Weights gradients_;
  std::map<std::pair<int, int>, Saved> saved_;  // By layer and piece.
};

bool Piecewise::GainsByProjecting(const Model& model) {
  const LayerShape& last = model.shapes().back();
  return model.spec().layers > 1 && last.fused() &&
         TermsOf(last.rule) * last.output_width < last.input_width;
}

int64_t Piecewise::OutputWidth(const Model& model, int layer, bool projects) {
  const std::vector<LayerShape>& shapes = model.shapes();
  if (layer == kInputs) return shapes[0].input_width;
  if (!projects || layer + 2 != std::ssize(shapes)) return shapes[layer].output_width;
  return TermsOf(shapes.back().rule) * shapes.back().output_width;
}

Piecewise::Piecewise(const Model& model, Stream& stream, Options options) : stream_(stream) {
  if (options.output) {
    stream.Zero(options.output->gradient);
    stream.Zero({options.output->loss, 1});
  }
  work_ = std::make_shared<Work>(model, std::move(options));
}

void Piecewise::Queue(std::function<void(Work&)> task) {
  RunOn(stream_, [work = work_, task = std::move(task)](const Place& at) { work->Run(at, task); });
}

void Piecewise::Multiply(const SparseMatrix& matrix, RowsView rows, float* out) {
  if (matrix.rows() == 0) return;
  Queue([&matrix, rows, out](Work& work) { AggregateInto(work.place(), matrix, rows, out); });
}

void Piecewise::Encode(int index, std::span<const TypedRows> typed, float* output) {
  Queue([=](Work& work) { work.Encode(index, typed, output); });
}

void Piecewise::Forward(int layer, int index, const Piece& piece, const PieceInput& input,
                        float* output) {
  Queue([=, &piece](Work& work) { work.Forward(layer, index, piece, input, output); });
}

void Piecewise::Loss(std::span<const Batch> examples, const PieceInput& input,
                     float* input_gradient) {
  Queue([=](Work& work) { work.Loss(examples, input, input_gradient); });
}

void Piecewise::Backward(int layer, int index, SummedRows upstream, float* input_gradient) {
  Queue([=](Work& work) { work.Backward(layer, index, upstream, input_gradient); });
}

}  // namespace mqgnn
