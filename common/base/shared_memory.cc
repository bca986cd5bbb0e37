#include "common/base/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <filesystem>
#include <random>

#include "common/base/error.h"

namespace mqgnn {
namespace {

std::string NameOf(uint64_t token) { return Format("mqgnn-{:016x}", token); }

}  // namespace

SharedMemory::SharedMemory(int64_t bytes) {
  std::random_device entropy;
  const uint64_t token = uint64_t{entropy()} << 32 | entropy();
  file_ = Descriptor(memfd_create(NameOf(token).c_str(), MFD_CLOEXEC));
  // Allocated now, so that a shortage is an error here and not a signal later.
  if (!file_ || (bytes > 0 && fallocate(file_.get(), 0, 0, bytes) != 0)) {
    throw Error("cannot allocate {} of shared memory: {}", FormatBytes(bytes), LastSystemError());
  }
  handle_ = {.process = getpid(), .descriptor = file_.get(), .token = token, .bytes = bytes};
  Map(PROT_READ | PROT_WRITE);
}

std::optional<SharedMemory> SharedMemory::Open(const Handle& handle) {
  // In another container these numbers may name something else, which must not be opened.
  const std::string path = Format("/proc/{}/fd/{}", handle.process, handle.descriptor);
  std::error_code unreadable;
  const std::string target = std::filesystem::read_symlink(path, unreadable);
  if (!target.starts_with("/memfd:" + NameOf(handle.token))) return std::nullopt;
  SharedMemory memory;
  memory.handle_ = handle;
  memory.file_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory.file_) return std::nullopt;
  memory.Map(PROT_READ);
  return memory;
}

void SharedMemory::Map(int protection) {
  const auto bytes = static_cast<size_t>(handle_.bytes);
  if (bytes == 0) return;
  void* start = mmap(nullptr, bytes, protection, MAP_SHARED | MAP_POPULATE, file_.get(), 0);
  if (start == MAP_FAILED) {
    throw Error("cannot map {} of shared memory: {}", FormatBytes(handle_.bytes),
                LastSystemError());
  }
  mapping_ = {start, [bytes](void* address) { munmap(address, bytes); }};
}

}  // namespace mqgnn
