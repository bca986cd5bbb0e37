#include "python/binding/layer_graph.h"

#include "common/base/error.h"
#include "common/kernels/gpu_kernels.h"

namespace mqgnn {

const Block& LayerGraph::block() {
  if (!drawn_there_) return drawn_;
  const std::scoped_lock lock(mutex_);
  if (copy_) return *copy_;
  return copy_.emplace(buffer_->Fill([&](BatchBuffer& buffer) {
    const auto copy = [&]<class T>(const Array<T>& there) {
      return Array<T>::CopyOf(buffer.Receive(there.span()));
    };
    return Block{.nodes = Array<NodeId>(drawn_.num_sources()),  // Only their number is read.
                 .ordinals = copy(drawn_.ordinals),
                 .degrees = copy(drawn_.degrees),
                 .offsets = copy(drawn_.offsets),
                 .sources = copy(drawn_.sources),
                 .source_degrees = copy(drawn_.source_degrees),
                 .weights = copy(drawn_.weights),
                 .types = copy(drawn_.types),
                 .edge_weights = copy(drawn_.edge_weights)};
  }));
}

SparseMatrix& LayerGraph::Forward(AggregationRule rule) {
  const std::scoped_lock lock(mutex_);
  if (!plans_.contains(rule)) plans_[rule].forward = AggregationMatrix(block(), rule);
  return plans_[rule].forward;
}

const SparseMatrix& LayerGraph::Backward(AggregationRule rule) {
  const std::scoped_lock lock(mutex_);
  const SparseMatrix& forward = Forward(rule);
  SparseMatrix& backward = plans_[rule].backward;
  if (backward.offsets.empty()) backward = Transpose(forward);
  return backward;
}

SharedBuffer& LayerGraph::BufferOn(ScriptGpu& gpu) {
  const std::scoped_lock lock(mutex_);
  if (!buffer_) buffer_ = std::make_shared<SharedBuffer>(gpu, gpu.buffers());
  if (&buffer_->gpu() != &gpu) throw InputError("the block is on another GPU than the rows");
  return *buffer_;
}

const SparseMatrix& LayerGraph::MatrixOn(ScriptGpu& gpu, AggregationRule rule, bool transposed) {
  const std::scoped_lock lock(mutex_);
  auto& [forward, backward] = gpu_plans_[rule];
  if (forward.offsets.empty()) {
    // That of the host may have servers' sums for columns.
    const SparseMatrix* made = drawn_there_ ? nullptr : &Forward(rule);
    forward = BufferOn(gpu).Fill([&](BatchBuffer& buffer) {
      return made == nullptr ? AggregationMatrix(buffer, drawn_, rule)
                             : SparseMatrix{made->columns, buffer.Send(made->offsets.span()),
                                            buffer.Send(made->entries.span())};
    });
  }
  if (transposed && backward.offsets.empty())
    backward = BufferOn(gpu).Fill([&](BatchBuffer& buffer) { return Transpose(buffer, forward); });
  return transposed ? backward : forward;
}

std::span<const Ordinal> LayerGraph::OrdinalsOn(ScriptGpu& gpu) {
  if (drawn_there_) return drawn_.ordinals;
  const std::scoped_lock lock(mutex_);
  if (!copy_) {
    copy_ = BufferOn(gpu).Fill([&](BatchBuffer& buffer) {
      return Block{.ordinals = buffer.Send<Ordinal>(drawn_.ordinals)};
    });
  }
  return copy_->ordinals;
}

}  // namespace mqgnn
