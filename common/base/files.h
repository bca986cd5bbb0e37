#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/descriptor.h"
#include "common/base/ids.h"

namespace mqgnn {

using Path = std::filesystem::path;

// A regular file that is read at any offset, from any thread. Unlike a mapping, what was read does
// not count as resident memory.
class FileReader {
 public:
  explicit FileReader(const Path& path);
  // The file `inside` an open folder, wherever that is now. Messages call it `name`.
  FileReader(const Descriptor& folder, const Path& inside, const std::string& name);

  const std::string& name() const { return name_; }
  const Descriptor& descriptor() const { return file_; }
  int64_t size() const { return size_; }
  std::string Stamp() const;  // Differs for any other file, and after any change to this one.

  // Throws if the file ends before `out` is full.
  void Read(int64_t offset, std::span<std::byte> out) const;

 private:
  FileReader(Descriptor file, std::string name);

  std::string name_;
  Descriptor file_;
  int64_t size_ = 0;
};

inline constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older kernels refuse.

// A read-only mapping of a regular file. Copies share it.
class MappedFile {
 public:
  explicit MappedFile(const FileReader& file);
  explicit MappedFile(const Path& path) : MappedFile(FileReader(path)) {}

  std::string_view text() const { return {static_cast<const char*>(mapping_.get()), size_}; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(text())); }

 private:
  std::shared_ptr<void> mapping_;
  size_t size_ = 0;
};

// The checksum of a file, read through a small buffer.
// With `bytes`, it is that of `head` and then of those.
std::string FileChecksum(const FileReader& file, std::optional<Range> bytes = {},
                         std::string_view head = "");
inline std::string FileChecksum(const Path& path) { return FileChecksum(FileReader(path)); }

// A path that leads to an open file or folder, wherever that is moved to, and in this process only.
Path PathThrough(const Descriptor& opened);
// For messages: where a path that starts with such a one leads now. Any other stays as it is.
Path ShownPath(const Path& path);

// Creates or empties a file and writes to it through a buffer. Every failure names the file.
class FileWriter {
 public:
  // An existing file keeps up to its first `kept` bytes.
  explicit FileWriter(const Path& path, int64_t kept = 0);

  void Write(std::span<const std::byte> bytes);
  void Write(std::string_view text) { Write(std::as_bytes(std::span(text))); }
  void WriteAt(int64_t offset, std::string_view text);  // Over what it has written to a new file.
  void Flush();  // Hands the buffer to the system. What was not flushed is lost with the writer.
  void Sync();   // Flushes, and waits for the disk.

 private:
  Path path_;  // For messages.
  Descriptor file_;
  std::string buffer_;
};

// Locks a file or folder until the descriptor is closed or the process ends. Returns no descriptor
// if another holds the lock. On a file system without locks it always succeeds. On NFS, other
// hosts see only the lock of a file that this process may write, and not that of a folder.
Descriptor TryLock(const Path& path);

// Throws InputError if other users may read or write a file that holds a secret, which is `what`.
void RequirePrivate(const Path& file, std::string_view what);

// Makes a folder and its parents, or throws naming it.
void MakeFolders(const Path& folder);

}  // namespace mqgnn
