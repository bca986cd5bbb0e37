#pragma once

#include <functional>
#include <memory>

#include "common/base/array.h"
#include "common/kernels/views.h"
#include "trainer/parallel/table/disk_rows.h"

namespace mqgnn {

// Rows in host memory, and on the disk as far as they do not fit: a rank's shard of the table, or a
// layer's rows in inference. For one thread at a time.
class RowStore {
 public:
  struct Options {
    int64_t rows = 0;
    int64_t stride = 0;
    int64_t memory = 0;  // What does not fit goes to the disk, whose index counts too.
    Path folder;
    // For a row that was never written. Without it, each is written once before it is read, and
    // the memory holds all or none.
    std::function<void(int64_t row, float* values)> fresh;
  };

  explicit RowStore(Options options);

  void Read(std::span<const RowPlace> rows);
  void Write(std::span<const RowPlace> rows);  // Distinct ones.
  void Write(int64_t first, MatrixView<const float> rows);

  int64_t width() const { return options_.stride; }
  int64_t memory_bytes() const { return values_.bytes() + 8 * std::ssize(lines_); }
  int64_t disk_bytes() const { return disk_ ? 4 * options_.rows * width() : 0; }

  int64_t disk_rows() const { return disk_rows_; }  // Read from there so far.

 private:
  // Row r may be kept in line r % lines. One that is written again earns credit, and another takes
  // the line only once it has used that up. So the rows that most passes need stay in memory.
  struct Line {
    int64_t row : 60 = -1;
    int64_t credit : 4 = 0;
  };

  float* ValuesOf(int64_t row) { return &values_[row % std::ssize(lines_) * width()]; }

  Options options_;
  std::vector<Line> lines_;
  Array<float> values_;
  std::unique_ptr<DiskRows> disk_;
  int64_t disk_rows_ = 0;
};

}  // namespace mqgnn
