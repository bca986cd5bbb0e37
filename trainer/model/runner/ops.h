#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "common/device/device.h"
#include "common/kernels/aggregation.h"
#include "common/kernels/attention.h"
#include "trainer/model/fusion.h"

// Our kernels as differentiable operations on float32 matrices.
namespace mqgnn {

// Where operations run: on the host, or inside QueueTorchWork on a GPU's stream, which then has all
// their arrays. It must outlive the backward pass.
struct Place {
  Stream* gpu = nullptr;
  at::TensorOptions floats = at::kFloat;

  // A tensor over memory that someone else owns.
  at::Tensor View(const float* data, at::IntArrayRef shape) const;
  at::Tensor View(std::span<const int64_t> values) const;
};

// aggregation.forward x input. The aggregation must outlive the backward pass.
at::Tensor Aggregate(const Place& place, const Aggregation& aggregation, const at::Tensor& input);

at::Tensor AggregateBackward(const Place& place, const Aggregation& aggregation,
                             const at::Tensor& input);  // Its transpose.

// matrix x input, for rows that get no gradient.
at::Tensor AggregateFixed(const Place& place, const SparseMatrix& matrix, RowsView input);
void AggregateInto(const Place& place, const SparseMatrix& matrix, RowsView input, float* out);

// Tensors over a flat buffer, in a blueprint's order.
using Weights = std::vector<at::Tensor>;

// The result of a chain on the host. `sources` are by operation, and have any tensor that it reads.
// `anchor` is one of the parameters, so that autograd comes by for them all.
at::Tensor RunFused(std::shared_ptr<Fusion> fusion, const std::map<int, at::Tensor>& sources,
                    const at::Tensor& anchor);

// On a GPU: rows x weight' + bias, where each group of rows has parameters of its own. Those are
// many, so their gradients are added to `gradients` directly. The pointers must outlive the
// backward pass.
struct GroupProduct {
  std::vector<RowGroups::Group> groups;
  const Weights* weights = nullptr;
  const Weights* gradients = nullptr;
  std::array<int, 2> parameters;  // This and the next two as in an Operation.
  int relation_stride = 0;
  int64_t first_column = 0;
  int64_t width = 0;
  bool by_head = false;  // Whether each row of the weight meets only its own piece of a row.
  Precision precision = Precision::kFloat32;
  // If set, the result is added up by these picks. Its gradient is then picked group by group.
  const Aggregation* summed = nullptr;
};
// Without rows there is no weight either.
at::Tensor MultiplyGroups(const Place& place, GroupProduct product,
                          const std::optional<at::Tensor>& rows);

// Of `attention`, only the scoring and the sizes are read. Only kDynamic has a `vector`, which is
// one row, or one for each destination.
struct AttentionInputs {
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  std::optional<at::Tensor> vector;
};
at::Tensor Attend(const Place& place, const Aggregation& edges, const Attention& attention,
                  const AttentionInputs& inputs);

at::Tensor TakeMaximum(const Place& place, const Aggregation& edges, const at::Tensor& values);

// On a GPU: ReLU, and then dropout.
at::Tensor Activate(const Place& place, const at::Tensor& rows, const Dropout& dropout);

// The product of binarised rows and a binarised weight, with Bi-GCN's gradients. The rows are
// `floats`, which `dropout` masks; or without them `packed`, which get no gradient.
struct BinaryInput {
  std::optional<at::Tensor> floats;
  Dropout dropout;
  RowsView packed;
  int64_t rows = 0;
};
at::Tensor BinaryProduct(const Place& place, const BinaryInput& input, const at::Tensor& weight);

// The gradient with respect to each input; undefined where it has no effect. `upstream` is that of
// the output, unless it is a scalar. Here so that only these files include autograd.
std::vector<at::Tensor> Gradients(const at::Tensor& output, const std::vector<at::Tensor>& inputs,
                                  const at::Tensor& upstream = {});

}  // namespace mqgnn
