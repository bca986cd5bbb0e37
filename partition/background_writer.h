#pragma once

#include <cstdint>
#include <future>
#include <span>
#include <utility>
#include <vector>

#include "common/tables/spool.h"

namespace mqgnn {

// Writes pieces of a spool on another thread, from two batches that it fills in turn. Nothing else
// may use the spool until Finish has returned.
class BackgroundWriter {
 public:
  static constexpr int64_t kBatchBytes = kBlockBytes;

  explicit BackgroundWriter(Spool& spool) : spool_(spool) {}

  void WriteAt(int64_t offset, std::span<const std::byte> bytes) {
    if (std::ssize(filling_.bytes) + std::ssize(bytes) > kBatchBytes) Start();
    filling_.bytes.insert(filling_.bytes.end(), bytes.begin(), bytes.end());
    filling_.pieces.push_back({offset, offset + std::ssize(bytes)});
  }

  void Finish() {
    Start();
    written_.get();
  }

 private:
  struct Batch {
    std::vector<std::byte> bytes;
    std::vector<Range> pieces;  // Where they go.
  };

  void Start() {
    if (written_.valid()) written_.get();
    std::swap(filling_, writing_);
    filling_.bytes.clear();
    filling_.pieces.clear();
    written_ = std::async(std::launch::async, [this] {
      std::span<const std::byte> rest = writing_.bytes;
      for (const Range piece : writing_.pieces) {
        spool_.WriteAt(piece.begin, rest.first(piece.size()));
        rest = rest.subspan(piece.size());
      }
    });
  }

  Spool& spool_;
  Batch filling_;
  Batch writing_;
  std::future<void> written_;  // Last, as its end waits for the thread.
};

}  // namespace mqgnn
