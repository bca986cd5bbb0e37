#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/base/checksum.h"
#include "common/base/dtype.h"
#include "common/base/files.h"

namespace mqgnn {

// How an array of numbers lies in a file.
struct ArrayLayout {
  DType dtype;
  std::vector<int64_t> shape;
  bool column_major = false;
  bool big_endian = false;
  int64_t start = 0;  // The offset of its first byte.

  int64_t size() const;  // In elements.
  std::string ShapeText() const;

  // Throws unless the array ends within a file of that size. Only then is size() safe.
  void RequireWithin(int64_t file_bytes, const std::string& name) const;
};

inline constexpr int64_t kLongestNpyHeader = 1 << 16;

// Reads the header of a NumPy `.npy` file from its first bytes, and checks it against the file's
// size. Nothing is ever unpickled.
ArrayLayout ParseNpyHeader(std::string_view start, int64_t file_bytes, const std::string& name);

// A mapped `.npy` file. Copies share the mapping.
class NpyFile {
 public:
  NpyFile(MappedFile file, std::string name);
  explicit NpyFile(const Path& path) : NpyFile(MappedFile(path), path) {}

  const std::string& name() const { return name_; }
  const ArrayLayout& layout() const { return layout_; }

  // Whether bytes() can be used in place: row-major, little-endian and aligned.
  bool is_native() const;
  std::span<const std::byte> bytes() const;

 private:
  std::string name_;
  MappedFile file_;
  ArrayLayout layout_;
};

// Streams a row-major array of known shape to a `.npy` file.
class NpyWriter {
 public:
  // A `result` has no comma after its header's last entry, as NumPy's files all have. By that,
  // IsResultArray knows a file that may be replaced.
  NpyWriter(const Path& path, DType dtype, const std::vector<int64_t>& shape, bool result = false);

  template <class Values>
  void Append(const Values& values) {
    AppendBytes(std::as_bytes(std::span(values)));
  }

  // Syncs the file, and returns its checksum. Throws unless exactly the shape was written.
  std::string Finish();

  int64_t bytes() const { return bytes_; }  // Of the finished file.

 private:
  void AppendBytes(std::span<const std::byte> bytes);

  FileWriter file_;
  Checksum checksum_;
  int64_t remaining_;
  int64_t bytes_;
};

bool IsResultArray(std::string_view content);

}  // namespace mqgnn
