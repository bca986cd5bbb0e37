#include "partition/readers/zip_file.h"

#include <sys/stat.h>
#include <zip.h>

#include "common/base/error.h"
#include "common/base/input_stream.h"
#include "common/base/progress.h"

namespace mqgnn {

ZipFile::ZipFile(const FileReader& file, std::string name, int64_t most_expansion)
    : name_(std::move(name)) {
  const int descriptor = dup(file.descriptor().get());
  zip_t* opened = zip_fdopen(descriptor, 0, nullptr);
  if (opened == nullptr) {
    close(descriptor);
    throw InputError("{} is a zip file that is damaged or cut short", name_);
  }
  zip_.reset(opened, zip_discard);
  int64_t total = 0;
  for (int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    zip_stat_t status;
    zip_uint8_t system = 0;
    zip_uint32_t attributes = 0;
    if (zip_stat_index(opened, index, 0, &status) != 0 || status.size > uint64_t{1} << 56 ||
        zip_file_get_external_attributes(opened, index, 0, &system, &attributes) != 0) {
      throw InputError("{} is a damaged zip file", name_);
    }
    entries_.push_back({.name = status.name,
                        .size = static_cast<int64_t>(status.size),
                        .index = status.index,
                        .link = system == ZIP_OPSYS_UNIX && S_ISLNK(attributes >> 16)});
    CheckExpansion(name_, file.size(), total += entries_.back().size, most_expansion);
  }
}

void ZipFile::Unpack(const Entry& entry, const std::function<void(std::string_view)>& take) const {
  const auto fail = [&](const char* cause) {
    throw InputError("cannot unpack {:.200} from {}: {}", entry.name, name_, cause);
  };
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
  if (!file) fail(zip_strerror(zip_.get()));
  Progress activity("unpacking " + entry.name, entry.size);
  std::string buffer(size_t{1} << 18, '\0');
  int64_t done = 0;
  while (const int64_t count = zip_fread(file.get(), buffer.data(), buffer.size())) {
    if (count < 0) fail(zip_file_strerror(file.get()));
    done += count;
    if (done > entry.size) fail("it is longer than its header says");
    take(std::string_view(buffer).substr(0, count));
    activity.Reach(done);
  }
  if (done < entry.size) fail("it is shorter than its header says");
}

}  // namespace mqgnn
