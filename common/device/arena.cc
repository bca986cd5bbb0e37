#include "common/device/arena.h"

#include <sanitizer/asan_interface.h>

#include "common/base/ids.h"

namespace mqgnn {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kLeastChunk = int64_t{64} << 10;

// For a larger batch.
int64_t WithRoom(int64_t bytes) { return bytes + bytes / 4; }

}  // namespace

void* Arena::TakeBytes(int64_t bytes) {
  const int64_t padded = (bytes / kAlignment + 1) * kAlignment;
  if (chunks_.empty()) Grow(std::max(padded, WithRoom(expected_)));
  if (used_ + padded > chunks_.back().size()) Grow(std::max(padded, taken_ / 4));
  std::byte* piece = chunks_.back().data() + used_;
  ASAN_UNPOISON_MEMORY_REGION(piece, bytes);
  used_ += padded;
  taken_ += padded;
  return piece;
}

void Arena::Reset() {
  if (chunks_.size() > 1) {
    chunks_.clear();
    Grow(WithRoom(taken_));
  }
  if (!chunks_.empty()) ASAN_POISON_MEMORY_REGION(chunks_[0].data(), chunks_[0].size());
  used_ = taken_ = 0;
}

int64_t Arena::bytes() const {
  int64_t total = 0;
  for (const Array<std::byte>& chunk : chunks_) total += chunk.size();
  return total;
}

void Arena::Grow(int64_t bytes) {
  bytes = std::max(bytes, kLeastChunk);
  chunks_.push_back(kind_ == Kind::kDevice ? device_.Allocate<std::byte>(bytes)
                                           : device_.AllocatePinned<std::byte>(bytes));
  ASAN_POISON_MEMORY_REGION(chunks_.back().data(), bytes);
  used_ = 0;
}

}  // namespace mqgnn
