#include "trainer/data/batch_buffers.h"

namespace mqgnn {
namespace {

// With the computing stream and NCCL's, that is within the eight queues that a GPU has by default.
constexpr size_t kStreams = 4;

}  // namespace

void BatchBuffer::SendBytes(std::span<const std::byte> bytes, void* to) {
  const std::span<std::byte> staged = TakePinned<std::byte>(std::ssize(bytes));
  std::ranges::copy(bytes, staged.begin());
  queue_.CopyBytes(staged.data(), to, staged.size());
}

const void* BatchBuffer::ReceiveBytes(std::span<const std::byte> bytes) {
  const std::span<std::byte> copy = TakePinned<std::byte>(std::ssize(bytes));
  queue_.Copy(bytes, copy.data());
  queue_.Finish();
  return copy.data();
}

// A sampling thread waits for each of its short kernels, which must not queue behind a step's.
BatchBuffers::BatchBuffers(Stream& computing) : computing_(computing), streams_(kStreams) {
  for (std::unique_ptr<Stream>& stream : streams_) stream = computing.device().NewStream(true);
}

BatchBuffer& BatchBuffers::Acquire() {
  std::unique_lock lock(mutex_);
  if (std::ssize(idle_) <= StepsAhead(computing_) &&
      (idle_.empty() || !idle_.front().consumed->Reached())) {
    return buffers_.emplace_back(*streams_[buffers_.size() % kStreams], largest_);
  }
  const auto [buffer, consumed] = idle_.front();
  idle_.pop_front();
  lock.unlock();
  consumed->Await();
  buffer->Reset();
  return *buffer;
}

void BatchBuffers::Release(BatchBuffer& buffer) {
  Event consumed = computing_.Record();
  const std::scoped_lock lock(mutex_);
  largest_ = {std::max(largest_.device, buffer.taken().device),
              std::max(largest_.pinned, buffer.taken().pinned)};
  idle_.push_back({&buffer, std::move(consumed)});
}

void BatchBuffers::Trim(int64_t most) {
  std::list<BatchBuffer> dropped;  // Freed after the lock is.
  const std::scoped_lock lock(mutex_);
  for (; std::ssize(buffers_) > most && !idle_.empty(); idle_.pop_front()) {
    const auto is_oldest = [&](const BatchBuffer& buffer) {
      return &buffer == idle_.front().buffer;
    };
    dropped.splice(dropped.end(), buffers_, std::ranges::find_if(buffers_, is_oldest));
  }
}

int64_t BatchBuffers::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(buffers_);
}

}  // namespace mqgnn
