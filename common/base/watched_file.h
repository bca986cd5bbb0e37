#pragma once

#include <memory>

#include "common/base/files.h"

namespace mqgnn {

// A mapping that is read for long, and whose file nobody may write meanwhile. Replacing or removing
// the file does no harm. But after a write, no byte of it can be trusted and any read may crash, so
// the process then ends with an error that names the file. Writes from other hosts go unseen.
struct WatchedFile {
  explicit WatchedFile(const FileReader& file);

  std::shared_ptr<void> watch;
  MappedFile mapping;
};

// Ends the process if such a file has been written, without waiting for the watching thread. Call
// it between computing a result and handing it out.
void StopIfWatchedFileChanged();

}  // namespace mqgnn
