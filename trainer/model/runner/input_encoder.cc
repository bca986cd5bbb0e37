#include "trainer/model/runner/input_encoder.h"

#include <ATen/ops/linear.h>

#include "common/kernels/columns.h"
#include "common/kernels/gpu_kernels.h"
#include "trainer/model/runner/autograd.h"
#include "trainer/model/runner/forward.h"

namespace mqgnn {

Chain InputEncoder::ChainOf(size_t type) const {
  const auto parameter = [&](int at) {
    return Chain::Parameter{
        setup_.weights[at].const_data_ptr<float>(),
        setup_.gradients.empty() ? nullptr : setup_.gradients[at].data_ptr<float>()};
  };
  const auto [rows, count] = setup_.inputs.types[type].rows();
  return Chain::Of({{rows},
                    count,
                    rows.rows.width,
                    width(),
                    parameter(FirstOf(type)),
                    parameter(FirstOf(type) + 1)});
}

// `table` has a row for each column that the sparse features use.
void InputEncoder::MoveColumns(size_t type, const at::Tensor& table, bool to_gradient) const {
  const std::vector<InputFactor>& first = setup_.model.blueprint().input_factors;
  float* place = table.data_ptr<float>();
  for (const auto [parameter, column] :
       first.empty() ? std::vector{InputFactor{FirstOf(type)}} : first) {
    const at::Tensor& weight = (to_gradient ? setup_.gradients : setup_.weights)[parameter];
    if (table.size(0) == 0) return;
    RunAt(setup_.place,
          ColumnMove{{weight.data_ptr<float>() + column, weight.size(0), weight.size(1)},
                     setup_.inputs.types[type].columns.data(),
                     {std::exchange(place, place + weight.size(0)), table.size(0), width()},
                     to_gradient});
  }
}

at::Tensor InputEncoder::Multiply(size_t type) {
  const auto& [place, model, inputs, weights, gradients, loan] = setup_;
  const InputRows& given = inputs.types[type];
  if (given.sparse) {
    const at::Tensor table = at::empty({given.columns.size(), width()}, place.floats);
    MoveColumns(type, table, false);
    const at::Tensor rows = AggregateFixed(
        place, given.matrix, {.data = table.const_data_ptr<float>(), .width = width()});
    return model.spec().inputs.empty() ? rows : rows.add_(weights[FirstOf(type) + 1]);
  }
  if (place.gpu != nullptr) {
    features_[type] = DenseRows(place, given.rows());
    return at::linear(features_[type], weights[FirstOf(type)], weights[FirstOf(type) + 1]);
  }
  at::Tensor rows = at::empty({given.positions.size(), width()}, at::kFloat);
  RunChain(ChainOf(type), rows.data_ptr<float>(), &kept_[type]);
  return rows;
}

void InputEncoder::MultiplyBackward(size_t type, const at::Tensor& upstream) const {
  const auto& [place, model, inputs, weights, gradients, loan] = setup_;
  const InputRows& given = inputs.types[type];
  const RowsView above{.data = upstream.const_data_ptr<float>(), .width = width()};
  if (given.sparse) {
    TorchGpu gpu(place);
    const SparseMatrix transpose =
        gpu.get() != nullptr ? Transpose(gpu, given.matrix) : Transpose(given.matrix);
    MoveColumns(type, AggregateFixed(place, transpose, above), true);
    if (model.spec().inputs.empty()) return;
  } else if (place.gpu != nullptr) {
    gradients[FirstOf(type)].addmm_(upstream.t(), features_[type]);
  } else {
    return RunChainBackward(ChainOf(type), kept_[type], {.rows = above}, {});
  }
  gradients[FirstOf(type) + 1].add_(upstream.sum(0));
}

// No node is here twice, so the copies by index need no sums, and are deterministic.
at::Tensor InputEncoder::Forward() {
  const c10::NoGradGuard by_hand;
  const auto& [place, model, inputs, weights, gradients, loan] = setup_;
  int64_t count = 0;
  for (const InputRows& rows : inputs.types) count += rows.positions.size();
  at::Tensor all;
  const float* lent = loan.rows;
  for (size_t type = 0; type < inputs.types.size(); ++type) {
    const InputRows& given = inputs.types[type];
    if (given.positions.empty()) continue;
    at::Tensor rows;
    if (given.numbers.empty()) {
      rows = Multiply(type);
    } else if (lent != nullptr) {
      rows = place.View(lent, {given.numbers.size(), width()});
      lent += rows.numel();
    } else {
      rows = weights[FirstOf(type)].index_select(0, place.View(given.numbers));
    }
    if (rows.size(0) == count) return rows;
    if (!all.defined()) all = at::empty({count, width()}, place.floats);
    all.index_copy_(0, place.View(given.positions), rows);
  }
  return all.defined() ? all : at::empty({0, width()}, place.floats);
}

void InputEncoder::Backward(const at::Tensor& upstream) const {
  const auto& [place, model, inputs, weights, gradients, loan] = setup_;
  float* lent = loan.gradient;
  for (size_t type = 0; type < inputs.types.size(); ++type) {
    const InputRows& given = inputs.types[type];
    if (given.positions.empty()) continue;
    const bool alone = given.positions.size() == upstream.size(0);
    const at::Tensor rows =
        alone ? upstream : upstream.index_select(0, place.View(given.positions));
    if (given.numbers.empty()) {
      MultiplyBackward(type, rows);
    } else if (lent != nullptr) {
      lent += place.View(lent, rows.sizes()).copy_(rows).numel();
    } else {
      gradients[FirstOf(type)].index_add_(0, place.View(given.numbers), rows);
    }
  }
}

}  // namespace mqgnn
