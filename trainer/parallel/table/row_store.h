#pragma once

#include <functional>
#include <optional>

#include "common/base/array.h"
#include "trainer/parallel/table/disk_rows.h"

namespace mqgnn {

// The host and disk tiers of one rank's shard. For one thread at a time.
class RowStore {
 public:
  struct Options {
    int64_t rows = 0;
    int64_t stride = 0;
    int64_t memory = 0;  // What does not fit goes to the disk, whose index counts too.
    Path folder;
    std::function<void(int64_t row, float* values)> fresh;  // For a row that was never written.
  };

  explicit RowStore(Options options);

  void Read(std::span<const RowPlace> rows);
  void Write(std::span<const RowPlace> rows);  // Distinct ones.

  int64_t disk_rows() const { return disk_rows_; }  // Read from there so far.

 private:
  // Row r may be kept in line r % lines. One that is written again earns credit, and another takes
  // the line only once it has used that up. So the rows that most passes need stay in memory.
  struct Line {
    int64_t row : 60 = -1;
    int64_t credit : 4 = 0;
  };

  Options options_;
  std::vector<Line> lines_;
  Array<float> values_;
  std::optional<DiskRows> disk_;
  int64_t disk_rows_ = 0;
};

}  // namespace mqgnn
