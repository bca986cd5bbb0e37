#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/base/checksum.h"
#include "common/base/dtype.h"
#include "common/base/files.h"

namespace mqgnn {

// A mapped NumPy `.npy` file of numbers. The header is checked against the file's size, and
// nothing is ever unpickled. Copies share the mapping.
class NpyFile {
 public:
  explicit NpyFile(const Path& path);

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  std::string ShapeText() const;
  int64_t size() const { return std::ssize(data_) / dtype_.size; }

  // Whether bytes() can be used in place: row-major, little-endian and aligned.
  bool is_native() const;
  std::span<const std::byte> bytes() const { return data_; }

  // The distance in elements between neighbours along `axis`.
  int64_t stride(int axis) const;

  // Converts the elements at `first`, `first + step`... from any type and byte order.
  void Read(int64_t first, int64_t step, std::span<double> out) const;

 private:
  void ParseHeader(std::string_view header);

  std::string name_;
  MappedFile file_;
  std::span<const std::byte> data_;
  DType dtype_;
  std::vector<int64_t> shape_;
  bool column_major_ = false;
  bool big_endian_ = false;
};

// Streams a row-major array of known shape to a `.npy` file.
class NpyWriter {
 public:
  NpyWriter(const Path& path, DType dtype, const std::vector<int64_t>& shape);

  template <class Values>
  void Append(const Values& values) {
    AppendBytes(std::as_bytes(std::span(values)));
  }

  // Syncs the file, and returns its checksum. Throws unless exactly the shape was written.
  std::string Finish();

 private:
  void AppendBytes(std::span<const std::byte> bytes);

  FileWriter file_;
  Checksum checksum_;
  int64_t remaining_;
};

}  // namespace mqgnn
