#pragma once

#include <span>
#include <vector>

#include "common/base/files.h"

namespace mqgnn {

// A row of a shard, and where its values are in memory.
struct RowPlace {
  int64_t row;
  float* values;
};

// The disk tier: a plain scratch file with room for every row twice, read through a mapping.
//
// A row is never written where it was. Writes sweep through the file and fill the places that
// others have left, so they are sequential. It holds nothing that a checkpoint needs.
class DiskRows {
 public:
  static constexpr int64_t kMostRows = INT32_MAX - (1 << 20);
  static int64_t MemoryFor(int64_t rows) { return 4 * rows + rows / 4; }

  // Throws InputError if the folder has no room. Rows that are not `rewritten` need only one place.
  DiskRows(const Path& folder, int64_t rows, int64_t stride, bool rewritten = true);

  bool Has(int64_t row) const { return place_of_[row] != kNowhere; }

  // Rows that it has, with the calling thread's team.
  void Read(std::span<const RowPlace> rows) const;
  void Write(std::span<const RowPlace> rows);  // Distinct ones.

 private:
  static constexpr uint32_t kNowhere = UINT32_MAX;

  void CacheUpTo(int64_t end);

  Path folder_;
  Descriptor file_;
  int64_t row_bytes_;
  int64_t block_rows_;  // That are written at once.
  int64_t places_;
  std::shared_ptr<std::byte> mapping_;
  std::vector<uint32_t> place_of_;
  std::vector<bool> taken_;  // By place.
  int64_t next_ = 0;
  int64_t cached_ = 0;
  std::vector<std::byte> block_;
};

}  // namespace mqgnn
