#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/ids.h"

namespace mqgnn {

// How much of anything on disk is in memory at a time.
inline constexpr int64_t kBlockBytes = int64_t{1} << 20;

// Bytes in a file without a name, which ends with the process, however that ends. A few need no
// file.
class Spool {
 public:
  explicit Spool(const Path& folder);

  int64_t size() const { return size_; }

  void AppendBytes(std::span<const std::byte> bytes);
  template <class Values>
  void Append(const Values& values) {
    AppendBytes(std::as_bytes(std::span(values)));
  }

  // Gaps read as zeros.
  void WriteAt(int64_t offset, std::span<const std::byte> bytes);

  // Gives the space of bytes that will not be read again back, where the file system can.
  void Discard(Range bytes);

  // Reads from element `first` on.
  template <class T>
  void Read(int64_t first, std::span<T> out) {
    ReadBytes(first * static_cast<int64_t>(sizeof(T)), std::as_writable_bytes(out));
  }

  // What has been written so far.
  std::shared_ptr<const FileReader> Reopen();

 private:
  void ReadBytes(int64_t offset, std::span<std::byte> out);
  void Put(int64_t offset, std::span<const std::byte> bytes);
  void Flush();

  Path folder_;
  Descriptor file_;
  std::vector<std::byte> buffer_;  // The last bytes.
  int64_t size_ = 0;
};

// Consecutive rows of a column.
struct RowBlock {
  Range rows;
  std::span<const std::byte> data;
  std::span<const int64_t> offsets;  // Into `data`, for a ragged column only.

  std::string_view text(int64_t row) const {
    const int64_t i = row - rows.begin;
    return {reinterpret_cast<const char*>(data.data()) + offsets[i],
            static_cast<size_t>(offsets[i + 1] - offsets[i])};
  }
};

using RowVisitor = std::function<void(const RowBlock&)>;

// A list of texts on disk.
class TextSpool {
 public:
  explicit TextSpool(const Path& folder);

  int64_t size() const { return size_; }
  int64_t bytes() const { return bytes_.size(); }
  void Append(std::string_view text);
  std::string At(int64_t row);
  void Scan(const RowVisitor& visit);
  void ForEach(const std::function<void(int64_t row, std::string_view text)>& visit);

 private:
  Spool bytes_;
  Spool offsets_;
  int64_t size_ = 0;
};

}  // namespace mqgnn
