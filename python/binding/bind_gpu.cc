// The CUDA kernels behind mqgnn.nn, and the arrays of a batch that is on a GPU. PyTorch allocates
// all results, so that it may keep them for as long as it likes.

#include "common/kernels/attention.h"
#include "common/kernels/gpu_kernels.h"
#include "python/binding/feed.h"
#include "python/binding/weighing.h"

namespace mqgnn {
namespace {

using There = nb::ndarray<float, nb::ndim<2>, nb::c_contig>;
using HeldBatch = Held<Delivery>;

int64_t RowsOf(const There& array) { return static_cast<int64_t>(array.shape(0)); }
int64_t WidthOf(const There& array) { return static_cast<int64_t>(array.shape(1)); }

// The address of a tensor that has that shape.
float* Checked(const ScriptGpu& gpu, const There& array, int64_t rows, int64_t width,
               std::string_view what) {
  if (std::pair(array.device_type(), array.device_id()) != gpu.whereabouts())
    throw InputError("the {} are not on the block's GPU", what);
  RequireSize(array.shape(0), rows, Format("rows of the {}", what));
  RequireSize(array.shape(1), width, Format("columns of the {}", what));
  return array.data();
}

const SparseMatrix& MatrixOf(ScriptGpu& gpu, const Weighing& weighing, bool transposed) {
  const SparseMatrix& matrix = weighing.layer->MatrixOn(gpu, weighing.rule, transposed);
  weighing.layer->BufferOn(gpu).HandOver();
  return matrix;
}

void MultiplyThere(ScriptGpu& gpu, const SparseMatrix& matrix, RowsView rows, const There& out) {
  SparseProduct(gpu.Scratch(), matrix, rows, Checked(gpu, out, matrix.rows(), rows.width, "sums"));
}

void MultiplyTensor(ScriptGpu& gpu, const Weighing& weighing, bool transposed, const There& rows,
                    const There& out) {
  const SparseMatrix& matrix = MatrixOf(gpu, weighing, transposed);
  const float* data = Checked(gpu, rows, matrix.columns, WidthOf(rows), "rows to aggregate");
  MultiplyThere(gpu, matrix, {.data = data, .width = WidthOf(rows)}, out);
}

void RequireOn(const ScriptGpu& gpu, const HeldBatch& batch) {
  if (!batch->buffer || &batch->buffer->gpu() != &gpu) throw Error("the batch is not on this GPU");
}

void MultiplyInPlace(ScriptGpu& gpu, const Weighing& weighing, const HeldBatch& batch,
                     const There& out) {
  RequireOn(gpu, batch);
  const InputRows& rows = batch->in_place.types.at(0);
  const SparseMatrix& matrix = MatrixOf(gpu, weighing, false);
  RequireSize(rows.addresses.size(), matrix.columns, "rows to aggregate");
  MultiplyThere(gpu, matrix, rows.view(), out);
}

void ActivateThere(ScriptGpu& gpu, const Weighing& weighing, float rate, uint64_t seed,
                   const There& rows, const There& out) {
  const std::span<const Ordinal> ordinals = weighing.layer->OrdinalsOn(gpu);
  weighing.layer->BufferOn(gpu).HandOver();
  const int64_t count = std::ssize(ordinals);
  Run(gpu.Scratch(),
      Activating{{Checked(gpu, rows, count, WidthOf(rows), "rows"), count, WidthOf(rows)},
                 Activation(weighing.layer->DropoutOf(rate, seed, ordinals)),
                 Checked(gpu, out, count, WidthOf(rows), "outputs")});
}

void PassGradient(ScriptGpu& gpu, float rate, const There& output, const There& above,
                  const There& out) {
  const auto checked = [&](const There& array) {
    return Checked(gpu, array, RowsOf(output), WidthOf(output), "gradients");
  };
  Run(gpu.Scratch(),
      PassedGradient{checked(output), checked(above), Dropout{rate}.scale(), checked(out)},
      static_cast<int64_t>(output.size()));
}

// The queries, keys, values, output and logs of GAT's attention, or their gradients and a scratch.
using AttentionArrays = std::tuple<There, There, There, There, There>;

Attention AttentionOf(const ScriptGpu& gpu, const SparseMatrix& edges, const AttentionArrays& given,
                      int64_t heads, int64_t width) {
  const auto& [queries, keys, values, output, logs] = given;
  return {.heads = heads,
          .width = width,
          .queries = Checked(gpu, queries, edges.rows(), heads, "queries"),
          .keys = Checked(gpu, keys, edges.columns, heads, "keys"),
          .values = Checked(gpu, values, edges.columns, heads * width, "values"),
          .output = Checked(gpu, output, edges.rows(), heads * width, "outputs"),
          .logs = Checked(gpu, logs, edges.rows(), heads, "logs")};
}

// With `gradients`, of which the output's is given, it is the backward pass.
void AttendThere(ScriptGpu& gpu, const Weighing& weighing, const AttentionArrays& given,
                 const std::optional<AttentionArrays>& gradients) {
  const SparseMatrix& edges = MatrixOf(gpu, weighing, false);
  const int64_t heads = std::max<int64_t>(WidthOf(std::get<1>(given)), 1);
  const int64_t width = WidthOf(std::get<2>(given)) / heads;
  const Attention attention = AttentionOf(gpu, edges, given, heads, width);
  if (!gradients) return Attend(&gpu.Scratch(), edges, attention);
  const Attention of = AttentionOf(gpu, edges, *gradients, heads, width);
  const auto& [queries, keys, values, output, scratch] = *gradients;
  AttendBackward(&gpu.Scratch(), edges, MatrixOf(gpu, weighing, true), attention,
                 {of.output, queries.data(), keys.data(), values.data(), nullptr, of.logs});
}

// Each is to be copied at once, as the batch's memory goes to another.
TorchView EdgesOfBatch(const ScriptGpu& gpu, const HeldBatch& batch) {
  RequireOn(gpu, batch);
  const Array<int64_t>& edges = batch->subgraph.edges;
  return ViewOf<TorchView>(batch->buffer, edges.data(), DType::Of<int64_t>(), {2, edges.size() / 2},
                           gpu.whereabouts());
}

TorchView EdgesOfLayer(ScriptGpu& gpu, const Held<LayerGraph>& layer) {
  if (!layer->drawn_on_gpu()) throw Error("the block is not on a GPU");
  const int64_t count = layer->drawn().num_edges();
  const int64_t* ends = layer->BufferOn(gpu).Fill([&](BatchBuffer& buffer) {
    int64_t* sources = buffer.Take<int64_t>(2 * count).data();
    ListEnds(buffer, layer->drawn(), 0, sources, sources + count);
    return sources;
  });
  layer->BufferOn(gpu).HandOver();
  return ViewOf<TorchView>(layer.shared, ends, DType::Of<int64_t>(), {2, count}, gpu.whereabouts());
}

void GatherFeatures(ScriptGpu& gpu, const HeldBatch& batch, const std::string& column,
                    const There& out) {
  RequireOn(gpu, batch);
  const InputRows& rows = batch->features.at(column).types.at(0);
  const int64_t count = rows.addresses.size();
  GatherRows(gpu.Scratch(), rows.view(), count, Checked(gpu, out, count, rows.width, "features"));
}

}  // namespace

void BindGpu(nb::module_& module) {
  module.def(
      "open_gpu",
      [](int index, std::pair<int, int> whereabouts, uintptr_t stream) {
        return new ScriptGpu(index, whereabouts, std::bit_cast<CudaStream>(stream));
      },
      nb::rv_policy::reference);
  nb::class_<ScriptGpu>(module, "Gpu")
      .def("follow",
           [](ScriptGpu& gpu, uintptr_t stream) {
             gpu.stream().Follow(std::bit_cast<CudaStream>(stream));
           })
      .def("multiply", MultiplyTensor)
      .def("multiply_in_place", MultiplyInPlace)
      .def("activate", ActivateThere)
      .def("pass_gradient", PassGradient)
      .def("attend", AttendThere, nb::arg(), nb::arg(), nb::arg().none())
      .def("edges_of_batch", EdgesOfBatch)
      .def("edges_of_layer", EdgesOfLayer)
      .def("gather_features", GatherFeatures);
}

}  // namespace mqgnn
