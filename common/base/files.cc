#include "common/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "common/base/checksum.h"
#include "common/base/chunks.h"
#include "common/base/error.h"

namespace mqgnn {
namespace {

constexpr size_t kBufferBytes = size_t{2} << 20;  // The system can cache it as one huge page.
constexpr std::string_view kOpenFiles = "/proc/self/fd/";

Descriptor OpenForReading(int folder, const Path& path, const std::string& name) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor file(openat(folder, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw InputError("cannot open {}: {}", name, LastSystemError());
  return file;
}

}  // namespace

Path PathThrough(const Descriptor& opened) { return Format("{}{}", kOpenFiles, opened.get()); }

Path ShownPath(const Path& path) {
  const std::string& text = path.native();
  if (!text.starts_with(kOpenFiles)) return path;
  const size_t end = std::min(text.find('/', kOpenFiles.size()), text.size());
  std::error_code closed;
  const Path place = std::filesystem::read_symlink(text.substr(0, end), closed);
  if (!place.is_absolute()) return path;
  return end == text.size() ? place : place / text.substr(end + 1);
}

FileReader::FileReader(const Path& path)
    : FileReader(OpenForReading(AT_FDCWD, path, ShownPath(path)), ShownPath(path)) {}

FileReader::FileReader(const Descriptor& folder, const Path& inside, const std::string& name)
    : FileReader(OpenForReading(folder.get(), inside, name), name) {}

FileReader::FileReader(Descriptor file, std::string name)
    : name_(std::move(name)), file_(std::move(file)) {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError("{} is {}, where a file is needed", name_,
                     S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  }
  size_ = status.st_size;
}

std::string FileReader::Stamp() const {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) throw Error("cannot read {}: {}", name_, LastSystemError());
  return Format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size,
                status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void FileReader::Read(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(file_.get(), out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error("cannot read {}: {}", name_, LastSystemError());
    if (count == 0) throw InputError("{} ends too soon; was it changed while being read?", name_);
    offset += count;
    out = out.subspan(count);
  }
}

MappedFile::MappedFile(const FileReader& file) : size_(file.size()) {
  if (size_ == 0) return;
  void* memory = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor().get(), 0);
  if (memory == MAP_FAILED) throw Error("cannot map {}: {}", file.name(), LastSystemError());
  mapping_.reset(memory, [size = size_](void* start) { munmap(start, size); });
}

std::string FileChecksum(const FileReader& file, std::optional<Range> bytes,
                         std::string_view head) {
  std::vector<std::byte> piece;
  Checksum checksum = Checksum().Add(std::as_bytes(std::span(head)));
  for (const Range some : Chunks(bytes.value_or(Range{0, file.size()}), kBufferBytes / 8)) {
    piece.resize(some.size());
    file.Read(some.begin, piece);
    checksum.Add(piece);
  }
  return checksum.hex();
}

FileWriter::FileWriter(const Path& path, int64_t kept)
    : path_(ShownPath(path)),
      file_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (kept > 0 ? O_APPEND : O_TRUNC),
                 0666)) {
  if (!file_) throw Error("cannot create {}: {}", path_.string(), LastSystemError());
  if (kept > 0 && lseek(file_.get(), 0, SEEK_END) > kept && ftruncate(file_.get(), kept) != 0) {
    throw Error("cannot shorten {}: {}", path_.string(), LastSystemError());
  }
}

void FileWriter::Write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kBufferBytes - buffer_.size());
    buffer_.append(reinterpret_cast<const char*>(bytes.data()), count);
    bytes = bytes.subspan(count);
    if (buffer_.size() < kBufferBytes) continue;
    Flush();
    sync_file_range(file_.get(), 0, 0,
                    SYNC_FILE_RANGE_WRITE);  // So that Sync has less to wait for.
  }
}

void FileWriter::Flush() {
  while (!buffer_.empty()) {
    const ssize_t count = write(file_.get(), buffer_.data(), buffer_.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error("cannot write {}: {}", path_.string(), LastSystemError());
    buffer_.erase(0, count);
  }
}

void FileWriter::WriteAt(int64_t offset, std::string_view text) {
  Flush();
  if (pwrite(file_.get(), text.data(), text.size(), offset) != std::ssize(text))
    throw Error("cannot write {}: {}", path_.string(), LastSystemError());
}

void FileWriter::Sync() {
  Flush();
  if (fsync(file_.get()) != 0) {
    throw Error("cannot write {}: {}", path_.string(), LastSystemError());
  }
}

Descriptor TryLock(const Path& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) file = OpenForReading(AT_FDCWD, path, ShownPath(path));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return Descriptor();
  return file;
}

void RequirePrivate(const Path& file, std::string_view what) {
  using std::filesystem::perms;
  // The group may read: that is how Kubernetes hands a secret to a user other than root.
  const perms open = perms::others_read | perms::others_write | perms::group_write;
  if ((std::filesystem::status(file).permissions() & open) != perms::none)
    throw InputError("{} {} is open to other users; run chmod 600 on it", what, file.string());
}

void MakeFolders(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw InputError("cannot create the folder {}: {}", ShownPath(folder).string(),
                     error.message());
}

}  // namespace mqgnn
