#pragma once

#include "common/base/array.h"
#include "common/base/files.h"
#include "common/kernels/views.h"

namespace mqgnn {

// Rows that are written once and then read: in memory if they fit, and else in a scratch file.
class RowFile {
 public:
  struct Room {
    int64_t memory = 0;
    Path folder;
  };
  struct Wanted {
    int64_t row;
    float* to;
  };

  // Throws InputError if they fit in neither.
  RowFile(int64_t rows, int64_t width, Room room);

  int64_t width() const { return width_; }
  int64_t memory_bytes() const { return values_.bytes(); }
  int64_t disk_bytes() const { return disk_bytes_; }

  void Write(int64_t first, MatrixView<const float> rows);

  // The rows must ascend, so the file is read from front to back. They may repeat.
  void Read(std::span<const Wanted> rows) const;

 private:
  int64_t width_;
  Path folder_;
  Array<float> values_;
  Descriptor file_;
  int64_t disk_bytes_ = 0;
};

}  // namespace mqgnn
