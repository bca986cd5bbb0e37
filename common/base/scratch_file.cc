#include "common/base/scratch_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "common/base/error.h"

namespace mqgnn {

Descriptor OpenScratchFile(const Path& folder) {
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (file) return file;
  std::string name = folder / ".mqgnn-spill-XXXXXX";  // Not every file system has O_TMPFILE.
  file = Descriptor(mkostemp(name.data(), O_CLOEXEC));
  if (!file) {
    throw InputError("cannot create a file in {}: {}; choose another --tmp-dir", folder.string(),
                     LastSystemError());
  }
  unlink(name.c_str());
  return file;
}

void WriteScratchFile(const Descriptor& file, const Path& folder, int64_t offset,
                      std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      throw Error("cannot write a temporary file in {}: {}; make room, or choose another --tmp-dir",
                  folder.string(), LastSystemError());
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void ReadScratchFile(const Descriptor& file, const Path& folder, int64_t offset,
                     std::span<std::byte> out) {
  while (!out.empty()) {
    const ssize_t count = pread(file.get(), out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      throw Error("cannot read a temporary file in {}: {}", folder.string(), LastSystemError());
    }
    if (count == 0) break;
    offset += count;
    out = out.subspan(count);
  }
  std::ranges::fill(out, std::byte{0});
}

}  // namespace mqgnn
