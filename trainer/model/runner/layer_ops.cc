// The operations of ops.h that are not linear.

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include "common/base/chunks.h"
#include "common/kernels/binary.h"
#include "trainer/model/runner/autograd.h"

namespace mqgnn {
namespace {

float* Values(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

at::Tensor Like(const at::Tensor& tensor) { return at::empty(tensor.sizes(), tensor.options()); }

struct AttendFunction : torch::autograd::Function<AttendFunction> {
  // `saved` are the queries, keys, values, vector, output and logs.
  static Attention Describe(Scoring scoring, const variable_list& saved) {
    const int64_t heads = saved[5].size(1);
    return {scoring,
            heads,
            saved[2].size(1) / heads,
            Values(saved[0]),
            Values(saved[1]),
            Values(saved[2]),
            Values(saved[3]),
            Values(saved[4]),
            Values(saved[5]),
            saved[3].defined() && saved[3].size(0) != 1};
  }

  static at::Tensor forward(AutogradContext* context, const at::Tensor& queries,
                            const at::Tensor& keys, const at::Tensor& values,
                            const std::optional<at::Tensor>& vector, const Place* place,
                            const Aggregation* edges, const Attention* sizes) {
    const int64_t rows = edges->forward.rows();
    TORCH_CHECK(queries.size(0) == rows && values.size(0) == edges->forward.columns &&
                    keys.size(0) == values.size(0),
                "attention was given rows that do not fit its edges");
    const variable_list saved = {queries,
                                 keys,
                                 values,
                                 vector.value_or(at::Tensor()),
                                 at::empty({rows, values.size(1)}, place->floats),
                                 at::empty({rows, sizes->heads}, place->floats)};
    Attend(TorchGpu(*place).get(), edges->forward, Describe(sizes->scoring, saved));
    context->save_for_backward(saved);
    context->saved_data["scoring"] = Index(sizes->scoring);
    SavePointer(context, "place", place);
    SavePointer(context, "edges", edges);
    return saved[4];
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const variable_list saved = context->get_saved_variables();
    const auto& edges = SavedPointer<Aggregation>(context, "edges");
    const at::Tensor above = upstream[0].contiguous();
    const at::Tensor scratch = Like(saved[5]);
    variable_list of = {Like(saved[0]), Like(saved[1]), Like(saved[2]),
                        saved[3].defined() ? Like(above) : at::Tensor()};
    AttendBackward(TorchGpu(SavedPointer<Place>(context, "place")).get(), edges.forward,
                   edges.backward,
                   Describe(static_cast<Scoring>(context->saved_data["scoring"].toInt()), saved),
                   {Values(above), Values(of[0]), Values(of[1]), Values(of[2]), Values(of[3]),
                    Values(scratch)});
    if (of[3].defined() && saved[3].size(0) == 1) of[3] = of[3].sum(0, true);
    of.resize(7);
    return of;
  }
};

struct MaximumFunction : torch::autograd::Function<MaximumFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& values, const Place* place,
                            const Aggregation* edges) {
    at::Tensor output = at::empty({edges->forward.rows(), values.size(1)}, place->floats);
    const at::Tensor winners = at::empty(output.sizes(), place->floats.dtype(at::kInt));
    TakeMaximum(TorchGpu(*place).get(), edges->forward,
                {values.size(1), Values(values), Values(output), winners.data_ptr<int32_t>()});
    context->save_for_backward({winners});
    SavePointer(context, "place", place);
    SavePointer(context, "transpose", &edges->backward);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const at::Tensor winners = context->get_saved_variables()[0];
    const auto& transpose = SavedPointer<SparseMatrix>(context, "transpose");
    const at::Tensor above = upstream[0].contiguous();
    const at::Tensor gradient = at::empty({transpose.rows(), above.size(1)}, above.options());
    MaximumBackward(TorchGpu(SavedPointer<Place>(context, "place")).get(), transpose,
                    {.width = above.size(1), .winners = winners.data_ptr<int32_t>()}, Values(above),
                    Values(gradient));
    return {gradient, at::Tensor(), at::Tensor()};
  }
};

struct ActivateFunction : torch::autograd::Function<ActivateFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& rows, const Place* place,
                            const Dropout* dropout) {
    at::Tensor output = Like(rows);
    Run(*TorchGpu(*place).get(),
        Activating{
            {Values(rows), rows.size(0), rows.size(1)}, Activation(*dropout), Values(output)});
    context->save_for_backward({output});
    context->saved_data["scale"] = double{dropout->scale()};
    SavePointer(context, "place", place);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const at::Tensor output = context->get_saved_variables()[0];
    const at::Tensor above = upstream[0].contiguous();
    const at::Tensor passed = Like(output);
    const auto scale = static_cast<float>(context->saved_data["scale"].toDouble());
    Run(*TorchGpu(SavedPointer<Place>(context, "place")).get(),
        PassedGradient{Values(output), Values(above), scale, Values(passed)}, output.numel());
    return {passed, at::Tensor(), at::Tensor()};
  }
};

struct Packed {
  at::Tensor words;  // Undefined if someone else owns them.
  PackedRows rows;
};

Packed Pack(const Place& place, const at::Tensor& floats, const Dropout& dropout) {
  const bool masked = dropout.rate > 0;
  const MatrixView<const float> input{Values(floats), floats.size(0), floats.size(1)};
  const at::Tensor words =
      at::empty({input.rows, PackedWords(input.columns, masked)}, place.floats);
  RunAt(place, Packing{input, Activation(dropout), dropout.scale(), masked, Values(words)});
  return {words,
          {{.data = Values(words), .width = words.size(1)}, input.rows, input.columns, masked}};
}

at::Tensor Unpack(const Place& place, const PackedRows& rows, Range some) {
  at::Tensor floats = at::empty({some.size(), rows.width}, place.floats);
  RunAt(place, Unpacking{rows, some.begin, Values(floats)}, some.size());
  return floats;
}

struct BinaryFunction : torch::autograd::Function<BinaryFunction> {
  struct Saved : torch::CustomClassHolder {
    Packed input;
    double scale = 1;
  };

  static at::Tensor forward(AutogradContext* context, const std::optional<at::Tensor>& floats,
                            const at::Tensor& weight, const Place* place,
                            const BinaryInput* input) {
    auto saved = c10::make_intrusive<Saved>();
    saved->input = floats ? Pack(*place, *floats, input->dropout)
                          : Packed{.rows = {input->packed, input->rows, weight.size(1)}};
    saved->scale = input->dropout.scale();
    const Packed signs = Pack(*place, weight, {});
    at::Tensor output = at::empty({saved->input.rows.rows, weight.size(0)}, place->floats);
    RunAt(*place, PackedProduct{saved->input.rows, signs.rows, Values(output)});
    context->save_for_backward({floats.value_or(at::Tensor()), weight});
    context->saved_data["saved"] = c10::IValue::make_capsule(std::move(saved));
    SavePointer(context, "place", place);
    return output;
  }

  // The sign passes a gradient straight through where its argument is within 1 of 0.
  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    constexpr int64_t kValuesAtOnce = int64_t{1} << 22;
    const auto capsule = context->saved_data["saved"].toCapsule();
    const auto& saved = static_cast<const Saved&>(*capsule);
    const auto& place = SavedPointer<Place>(context, "place");
    const variable_list tensors = context->get_saved_variables();
    const at::Tensor& weight = tensors[1];
    const PackedRows& rows = saved.input.rows;
    const at::Tensor signs = weight.lt(0).to(at::kFloat).mul_(-2).add_(1);
    const at::Tensor sizes = weight.abs().mean(1, true);
    const at::Tensor plain = at::zeros(weight.sizes(), place.floats);
    at::Tensor of_input;
    if (tensors[0].defined()) {
      of_input = upstream[0].mm(signs * sizes).mul_(tensors[0].abs().le(1)).mul_(saved.scale);
    }
    for (const Range some : Chunks(rows.rows, CeilDiv(kValuesAtOnce, rows.width))) {
      const at::Tensor binarised = Unpack(place, rows, some);
      plain.addmm_(upstream[0].slice(0, some.begin, some.end).t(), binarised);
      if (of_input.defined() && rows.masked)
        of_input.slice(0, some.begin, some.end).mul_(binarised.ne(0));
    }
    return {of_input, sizes * plain * weight.abs().le(1) + signs * (plain * signs).mean(1, true),
            at::Tensor(), at::Tensor()};
  }
};

}  // namespace

at::Tensor Attend(const Place& place, const Aggregation& edges, const Attention& attention,
                  const AttentionInputs& inputs) {
  return AttendFunction::apply(inputs.queries.contiguous(), inputs.keys.contiguous(),
                               inputs.values.contiguous(), inputs.vector, &place, &edges,
                               &attention);
}

at::Tensor TakeMaximum(const Place& place, const Aggregation& edges, const at::Tensor& values) {
  return MaximumFunction::apply(values.contiguous(), &place, &edges);
}

at::Tensor Activate(const Place& place, const at::Tensor& rows, const Dropout& dropout) {
  return ActivateFunction::apply(rows.contiguous(), &place, &dropout);
}

at::Tensor BinaryProduct(const Place& place, const BinaryInput& input, const at::Tensor& weight) {
  return BinaryFunction::apply(input.floats, weight, &place, &input);
}

}  // namespace mqgnn
