#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/base/files.h"

namespace mqgnn {

// All models and checkpoints are safetensors files, with a description, a format version and a
// checksum in their metadata. docs/formats.md has each kind.
enum class FileKind : uint8_t { kModel, kCheckpoint, kEmbedding, kPython };

// A whole file that only another version of mqgnn, or another command, can read.
class LaterFormatError : public InputError {
 public:
  using InputError::InputError;
};

struct Tensor {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype = "F32";
  int64_t item_bytes = 4;

  int64_t bytes() const;
};

// Streams a new file.
class TensorWriter {
 public:
  TensorWriter(const Path& file, FileKind kind, const std::string& description,
               std::span<const Tensor> tensors);

  // The tensors' values, end to end.
  template <class Values>
  void Append(const Values& values) {
    checksum_.Add(std::as_bytes(std::span(values)));
    file_.Write(std::as_bytes(std::span(values)));
  }
  void Finish();  // It also syncs the file.

 private:
  FileWriter file_;
  Checksum checksum_;
  int64_t checksum_at_;
};

// An open file that is whole. Its values stay on the disk until they are asked for.
class TensorFile {
 public:
  // Reads the description, and says which tensors the values start with.
  using Describe = std::function<std::vector<Tensor>(const TensorFile& file)>;

  static bool Is(const Path& file, FileKind kind);  // Whether it claims to be.

  // Reads it all once. Throws InputError, naming the file, for any damage, and for whatever
  // `describe` throws; or LaterFormatError.
  TensorFile(const Path& file, FileKind kind, const Describe& describe = nullptr);

  const std::string& description() const { return description_; }
  int64_t tensors() const { return std::ssize(header_); }       // At most.
  std::vector<int64_t> ShapeOf(const std::string& name) const;  // Empty if there is none.

  // From that byte of the tensors' values on.
  template <class T>
  void Read(int64_t offset, std::span<T> out) const {
    file_.Read(start_ + offset, std::as_writable_bytes(out));
  }

 private:
  void RequireLayout(std::span<const Tensor> tensors) const;
  void Verify(FileKind kind, int64_t version, std::string head) const;

  FileReader file_;
  nlohmann::json header_;
  std::string description_;
  int64_t start_ = 0;
};

}  // namespace mqgnn
